"""Expressions written out as source, since a report may have only the AIR."""

import json
from collections.abc import Callable, Iterable
from typing import assert_never

from touba.air import expressions as e
from touba.air.definitions import Constant, Program, Tool
from touba.air.refs import DATE, name_of, type_name
from touba.air.walk import parts_of


def condition_text(tool: Tool, program: Program) -> str | None:
    """A tool's `when`, with the value of each constant in it."""
    if tool.approval_when is None:
        return None
    values = [f"{name} = {it}" for name, it in _constants_in(tool.approval_when, program).items()]
    return f"when {source_text(tool.approval_when)}" + f" ({', '.join(values)})" * bool(values)


def source_text(node: e.Expression) -> str:
    def operand(part: e.Expression) -> str:
        is_tight = isinstance(node, e.Chain | e.Unary | e.FieldAccess)
        return f"({source_text(part)})" if is_tight and type(part) is e.Chain else source_text(part)

    return written(node, operand)


def _constants_in(node: e.Expression, program: Program) -> dict[str, str]:
    found, pending = {}, [node]
    while pending:
        part = pending.pop()
        pending += reversed(parts_of(part))
        constant = program.definitions.get(part.ref) if type(part) is e.ConstantUse else None
        if isinstance(constant, Constant):
            found[name_of(constant.ref)] = source_text(constant.value)
    return found


def written(node: e.Expression, part: Callable[[e.Expression], str]) -> str:
    """One node, with `part` writing each expression directly inside it."""

    def listed(nodes: Iterable[e.Expression]) -> str:
        return ", ".join(map(part, nodes))

    def fields(given: Iterable[e.Named]) -> str:
        return "{ " + ", ".join(f"{it.name} as {part(it.value)}" for it in given) + " }"

    match node:
        case e.Literal():
            text = json.dumps(node.value, ensure_ascii=False)
            return f"date({text})" if node.type is DATE else text
        case e.Local():
            return node.name
        case e.ConstantUse():
            return name_of(node.ref)
        case e.Member():
            return f"{type_name(node.enum)}.{node.name}"
        case e.Template():
            return 'f"' + "".join(f"{{{part(it)}}}" for it in node.parts) + '"'
        case e.Unary():
            return f"{node.operator}{' ' * (node.operator == 'not')}{part(node.operand)}"
        case e.Chain():
            links = (f"{link.operator} {part(link.operand)}" for link in node.links)
            return " ".join([part(node.first), *links])
        case e.FieldAccess():
            return f"{part(node.record)}.{node.name}"
        case e.Builtin():
            return f"{node.name}({listed(node.arguments)})"
        case e.Absent():
            return f"none({type_name(node.type)})"
        case e.ListOf():
            return f"[{listed(node.items)}]"
        case e.Comprehension():
            kept = f" if {part(node.condition)}" if node.condition else ""
            return f"[{part(node.item)} for {node.name} in {part(node.source)}{kept}]"
        case e.NewRecord():
            return f"record {type_name(node.type)} {fields(node.fields)}"
        case e.Copy():
            return f"copy {part(node.record)} {fields(node.fields)}"
        case e.Invalid():
            return "?"
        case _:
            assert_never(node)

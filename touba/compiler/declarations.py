"""Lowers every declaration of a project, and links those that the entry module needs."""

from collections.abc import Iterable
from typing import assert_never

from attrs import astuple, frozen

from touba.air.definitions import Definition, RunLimits
from touba.air.refs import Ref, kind_of, module_of
from touba.compiler.lower.callables import (
    lower_agent,
    lower_function,
    lower_skill,
    lower_strategy,
    lower_tool,
)
from touba.compiler.lower.clauses import Line
from touba.compiler.lower.data import lower_define, lower_enum, lower_memory, lower_record
from touba.compiler.lower.triggers import lower_run_limits, lower_trigger
from touba.compiler.names import CALLABLE_KINDS, Mention, Namespace
from touba.syntax import nodes as n


@frozen
class Declaration:
    definition: Definition
    node: n.Declaration
    names: Namespace
    mentions: list[Mention]

    def lines(self, kind: type[Line]) -> list[Line]:
        return [line for line in self.node.lines if isinstance(line, kind)]


Declarations = dict[Ref, Declaration]


def lower_all(namespaces: Iterable[Namespace]) -> Declarations:
    declarations: Declarations = {}
    for names in namespaces:
        for ref, node in names.declarations.items():
            start = len(names.mentions)
            definition = _lower(ref, node, names)
            declarations[ref] = Declaration(definition, node, names, names.mentions[start:])
    return declarations


def _lower(ref: Ref, node: n.Declaration, names: Namespace) -> Definition:
    match node:
        case n.Memory():
            return lower_memory(ref, node, names)
        case n.Enum():
            return lower_enum(ref, node, names)
        case n.Type():
            return lower_record(ref, node, names)
        case n.Define():
            return lower_define(ref, node, names)
        case n.Function():
            return lower_function(ref, node, names)
        case n.Tool():
            return lower_tool(ref, node, names)
        case n.Skill():
            return lower_skill(ref, node, names)
        case n.Agent():
            return lower_agent(ref, node, names)
        case n.Strategy():
            return lower_strategy(ref, node, names)
        case n.Trigger():
            return lower_trigger(ref, node, names)
        case _:
            assert_never(node)


def link(entries: Iterable[Namespace], declarations: Declarations) -> dict[Ref, Definition]:
    """The entry modules' declarations and imports, and whatever those name in turn."""
    visible = (symbol.ref for entry in entries for symbol in entry.visible.values())
    linked = {ref: declarations[ref].definition for ref in visible}
    pending = list(linked)
    for ref in pending:  # It grows as more is linked.
        for mention in declarations[ref].mentions:
            if mention.ref not in linked:
                linked[mention.ref] = declarations[mention.ref].definition
                pending.append(mention.ref)
    return linked


def run_limits(namespaces: dict[str, Namespace], entry: str, linked: Iterable[Ref]) -> RunLimits:
    """The lowest of each limit, over the entry module and the modules that add code."""
    with_code = {module_of(ref) for ref in linked if kind_of(ref) in CALLABLE_KINDS}
    every_limit = {
        name: lower_run_limits(names.module.run_limits, names.report)
        for name, names in namespaces.items()
        if names.module.run_limits
    }
    limits = [it for name, it in every_limit.items() if name in with_code or name == entry]
    columns = zip(*map(astuple, limits), strict=True)
    return RunLimits(*(min(set(column) - {None}, default=None) for column in columns))

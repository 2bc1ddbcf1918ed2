"""Memories, enums, record types and constants."""

from collections.abc import Sequence
from typing import Any, assert_never

from touba.air.definitions import Constant, Constraints, Enum, Field, Memory, Record
from touba.air.expressions import Expression, Invalid
from touba.air.refs import Ref
from touba.compiler.lower import literals
from touba.compiler.lower.expressions import lower_expression
from touba.compiler.lower.types import lower_type
from touba.compiler.names import Namespace
from touba.compiler.report import Report
from touba.syntax import nodes as n

_BAD_CONSTRAINT = "InvalidFieldConstraint"
_ONE_LITERAL = 'one literal, `date("...")`, `decimal("...")`'


def lower_memory(ref: Ref, node: n.Memory, names: Namespace) -> Memory:
    key = node.key
    if key and key.value == "untrusted":
        # Read as a key, the word would leave the memory trusted without anyone noticing.
        help = "Name the key first, as in `memory Notes per customer untrusted`."
        names.report.error("ParseError", "`per` has no key", key.span, help=help)
    return Memory(ref, node.name.span, key.value if key else None, node.untrusted is not None)


def lower_enum(ref: Ref, node: n.Enum, names: Namespace) -> Enum:
    members = tuple(line.name.value for line in node.lines)
    spellings = tuple(_spelling(line, names.report) for line in node.lines)
    return Enum(ref, members, node.name.span, () if spellings == members else spellings)


def _spelling(member: n.Member, report: Report) -> str:
    text = literals.string(member.spelling, report) if member.spelling else None
    return member.name.value if text is None else text


def lower_define(ref: Ref, node: n.Define, names: Namespace) -> Constant:
    value = node.value
    is_member = isinstance(value, n.Access) and isinstance(value.subject, n.Global)
    lowered: Expression = Invalid(value.span)
    if literals.is_scalar(value) or literals.is_converted_text(value) or is_member:
        lowered = lower_expression(value, names)
    else:
        names.report.error(
            "UnsupportedModuleConstantExpression",
            f"a constant must be {_ONE_LITERAL} or an enum member",
            value.span,
            help="Compute other values in a function.",
        )
    return Constant(ref, lower_type(node.type_use, names), lowered, node.name.span)


def lower_record(ref: Ref, node: n.Type, names: Namespace) -> Record:
    return Record(ref, tuple([_field(line, names) for line in node.lines]), node.name.span)


def _field(node: n.Field, names: Namespace) -> Field:
    default = _default(node.default.value, names) if node.default else None
    constraints = _constraints(node.constraints, names.report)
    description = literals.description(node.described, names.report)
    declared = lower_type(node.type_use, names)
    return Field(node.name.value, declared, constraints, default, node.name.span, description)


def _default(value: n.Expression, names: Namespace) -> Expression:
    is_empty = isinstance(value, n.Absent) or (isinstance(value, n.List) and not value.items)
    if literals.is_scalar(value) or literals.is_converted_text(value) or is_empty:
        return lower_expression(value, names)
    message = f"a default must be {_ONE_LITERAL}, `none(T)` or `[]`"
    names.report.error("InvalidFieldDefault", message, value.span)
    return Invalid(value.span)


def _constraints(nodes: Sequence[n.Constraint], report: Report) -> Constraints | None:
    seen: dict[str, n.Constraint] = {}
    settings: dict[str, Any] = {}
    for node in nodes:
        word = node.first.value
        if word in seen:
            report.repeated(_BAD_CONSTRAINT, f"`{word}`", node.span, seen[word].span)
        else:
            seen[word] = node
            settings |= _constraint(node, report)
    return Constraints(**settings) if settings else None


def _constraint(node: n.Constraint, report: Report) -> dict[str, Any]:
    match node:
        case n.Format():
            if literals.string(node.text, report) in ("digits", None):
                return {"digits": True}
            problem = 'the only format is "digits"'
        case n.Length():
            shortest, longest = literals.magnitude(node.shortest), literals.magnitude(node.longest)
            if shortest is not None and longest is not None:
                return {"min_length": shortest, "max_length": longest}
            problem = "this length is too large"
        case n.Bound():
            word, bound = node.first.value, literals.number(node.value)
            if bound is not None:
                return {word: bound}
            problem = f"`{word}` takes a number, written out"
            if literals.is_number(node.value):
                problem = "this bound is too large"
        case _:
            assert_never(node)
    report.error(_BAD_CONSTRAINT, problem, node.span)
    return {}

"""Memories, enums, record types and constants."""

from typing import Any

from touba.air.definitions import Constant, Constraints, Enum, Field, Memory, Record
from touba.air.expressions import Expression, Invalid
from touba.air.refs import Ref
from touba.compiler.lower import literals
from touba.compiler.lower.expressions import lower_expression, lower_type
from touba.compiler.names import Namespace
from touba.compiler.report import Report
from touba.syntax import Node

_BAD_CONSTRAINT = "InvalidFieldConstraint"


def lower_memory(ref: Ref, node: Node, names: Namespace) -> Memory:
    return Memory(ref, node.children[1].span)


def lower_enum(ref: Ref, node: Node, names: Namespace) -> Enum:
    return Enum(ref, tuple(line.children[0].value for line in node.lines), node.children[1].span)


def lower_define(ref: Ref, node: Node, names: Namespace) -> Constant:
    _, name, _, declared, _, value, _ = node.children
    is_member = value.type == "access" and value.children[0].type == "global"
    lowered: Expression = Invalid(value.span)
    if literals.is_scalar(value) or literals.is_date(value) or is_member:
        lowered = lower_expression(value, names)
    else:
        names.report.error(
            "UnsupportedModuleConstantExpression",
            'a constant must be one literal, `date("...")` or an enum member',
            value.span,
            help="Compute other values in a function.",
        )
    return Constant(ref, lower_type(declared, names), lowered, name.span)


def lower_record(ref: Ref, node: Node, names: Namespace) -> Record:
    return Record(ref, tuple([_field(line, names) for line in node.lines]), node.children[1].span)


def _field(node: Node, names: Namespace) -> Field:
    name = node.children[0]
    declared, *rest = node.nodes
    default = _default(rest.pop(), names) if rest and rest[-1].type == "default" else None
    constraints = _constraints(rest, names.report) if rest else None
    return Field(name.value, lower_type(declared, names), constraints, default, name.span)


def _default(node: Node, names: Namespace) -> Expression:
    value = node.children[1]
    is_empty = value.type == "none" or (value.type == "list" and not value.nodes)
    if literals.is_scalar(value) or literals.is_date(value) or is_empty:
        return lower_expression(value, names)
    message = 'a default must be one literal, `date("...")`, `none(T)` or `[]`'
    names.report.error("InvalidFieldDefault", message, value.span)
    return Invalid(value.span)


def _constraints(nodes: list[Node], report: Report) -> Constraints | None:
    seen: dict[str, Node] = {}
    settings: dict[str, Any] = {}
    for node in nodes:
        word = node.children[0].value
        if word in seen:
            report.repeated(_BAD_CONSTRAINT, f"`{word}`", node.span, seen[word].span)
        else:
            seen[word] = node
            settings |= _constraint(word, node, report)
    return Constraints(**settings) if settings else None


def _constraint(word: str, node: Node, report: Report) -> dict[str, Any]:
    value = node.children[1]
    if word == "format":
        text = literals.string(value, report)
        if text in ("digits", None):
            return {"digits": True}
        problem = 'the only format is "digits"'
    elif word == "length":
        shortest, longest = literals.magnitude(value), literals.magnitude(node.children[-1])
        if shortest is not None and longest is not None:
            return {"min_length": shortest, "max_length": longest}
        problem = "this length is too large"
    elif literals.is_number(value):
        bound = literals.magnitude([*value.tokens()][-1])
        if bound is not None:
            return {word: -bound if value.type == "prefix" else bound}
        problem = "this bound is too large"
    else:
        problem = f"`{word}` takes a number, written out"
    report.error(_BAD_CONSTRAINT, problem, node.span)
    return {}

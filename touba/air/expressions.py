"""Expression nodes."""

from __future__ import annotations

import typing

from attrs import field, frozen

from touba.air.node import Node
from touba.air.refs import Ref, TypeRef
from touba.diagnostics import Span

Operator = typing.Literal[
    "or", "and", "==", "!=", "<", "<=", ">", ">=", "+", "-", "++", "*", "/", "//", "%"
]
_TakesNone = typing.Literal["now"]
_TakesOne = typing.Literal[
    "text",
    "date",
    "decimal",
    "some",
    "length",
    "sum",
    "sort",
    "abs",
    "lower",
    "upper",
    "trim",
    "first",
    "keys",
]
_TakesTwo = typing.Literal[
    "concat",
    "join",
    "round",
    "min",
    "max",
    "contains",
    "starts_with",
    "ends_with",
    "split",
    "get",
    "add_days",
    "days_between",
]
_TakesThree = typing.Literal["replace"]
BuiltinName = typing.Literal[_TakesNone, _TakesOne, _TakesTwo, _TakesThree]
ARITY: dict[str, int] = {
    name: count
    for count, names in enumerate((_TakesNone, _TakesOne, _TakesTwo, _TakesThree))
    for name in typing.get_args(names)
}
ARITY_IN_WORDS = ("no values", "one value", "two values", "three values")


@frozen(repr=False)
class Literal(Node):
    type: TypeRef
    value: str | bool | int | float
    span: Span = field(eq=False)


@frozen(repr=False)
class Local(Node):
    name: str
    span: Span = field(eq=False)


@frozen(repr=False)
class ConstantUse(Node):
    ref: Ref
    span: Span = field(eq=False)


@frozen(repr=False)
class Member(Node):
    enum: TypeRef
    name: str
    span: Span = field(eq=False)


@frozen(repr=False)
class Template(Node):
    """An f-string. Its fixed parts are Text literals."""

    parts: tuple[Expression, ...]
    span: Span = field(eq=False)


@frozen(repr=False)
class Unary(Node):
    operator: typing.Literal["not", "-"]
    operand: Expression
    span: Span = field(eq=False)


@frozen(repr=False)
class Link(Node):
    operator: Operator
    operand: Expression


@frozen(repr=False)
class Chain(Node):
    """Operators of one precedence, applied left to right. Flat, so a long sum is not deep."""

    first: Expression
    links: tuple[Link, ...]
    span: Span = field(eq=False)


@frozen(repr=False)
class FieldAccess(Node):
    record: Expression
    name: str
    span: Span = field(eq=False)


@frozen(repr=False)
class Builtin(Node):
    name: BuiltinName
    arguments: tuple[Expression, ...]
    span: Span = field(eq=False)


@frozen(repr=False)
class Absent(Node):
    """`none(T)`; `type` is T."""

    type: TypeRef
    span: Span = field(eq=False)


@frozen(repr=False)
class ListOf(Node):
    items: tuple[Expression, ...]
    span: Span = field(eq=False)


@frozen(repr=False)
class Comprehension(Node):
    item: Expression
    name: str
    source: Expression
    condition: Expression | None
    span: Span = field(eq=False)


@frozen(repr=False)
class Named(Node):
    """`name as value`: an argument, or a field of a record."""

    name: str
    value: Expression
    span: Span = field(eq=False)


@frozen(repr=False)
class NewRecord(Node):
    type: TypeRef
    fields: tuple[Named, ...]
    span: Span = field(eq=False)


@frozen(repr=False)
class Copy(Node):
    record: Expression
    fields: tuple[Named, ...]
    span: Span = field(eq=False)


@frozen(repr=False)
class Invalid(Node):
    """Stands for an expression whose fault was already reported. It never reaches emitted AIR."""

    span: Span = field(eq=False)


Expression: typing.TypeAlias = (
    Literal
    | Local
    | ConstantUse
    | Member
    | Template
    | Unary
    | Chain
    | FieldAccess
    | Builtin
    | Absent
    | ListOf
    | Comprehension
    | NewRecord
    | Copy
    | Invalid
)

"""Expression nodes."""

from __future__ import annotations

import typing

from attrs import field, frozen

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


@frozen
class Literal:
    type: TypeRef
    value: str | bool | int | float
    span: Span = field(eq=False)


@frozen
class Local:
    name: str
    span: Span = field(eq=False)


@frozen
class ConstantUse:
    ref: Ref
    span: Span = field(eq=False)


@frozen
class Member:
    enum: TypeRef
    name: str
    span: Span = field(eq=False)


@frozen
class Template:
    """An f-string. Its fixed parts are Text literals."""

    parts: tuple[Expression, ...]
    span: Span = field(eq=False)


@frozen
class Unary:
    operator: typing.Literal["not", "-"]
    operand: Expression
    span: Span = field(eq=False)


@frozen
class Link:
    operator: Operator
    operand: Expression


@frozen
class Chain:
    """Operators of one precedence, applied left to right. Flat, so a long sum is not deep."""

    first: Expression
    links: tuple[Link, ...]
    span: Span = field(eq=False)


@frozen
class FieldAccess:
    record: Expression
    name: str
    span: Span = field(eq=False)


@frozen
class Builtin:
    name: BuiltinName
    arguments: tuple[Expression, ...]
    span: Span = field(eq=False)


@frozen
class Absent:
    """`none(T)`; `type` is T."""

    type: TypeRef
    span: Span = field(eq=False)


@frozen
class ListOf:
    items: tuple[Expression, ...]
    span: Span = field(eq=False)


@frozen
class Comprehension:
    item: Expression
    name: str
    source: Expression
    condition: Expression | None
    span: Span = field(eq=False)


@frozen
class Named:
    """`name as value`: an argument, or a field of a record."""

    name: str
    value: Expression
    span: Span = field(eq=False)


@frozen
class NewRecord:
    type: TypeRef
    fields: tuple[Named, ...]
    span: Span = field(eq=False)


@frozen
class Copy:
    record: Expression
    fields: tuple[Named, ...]
    span: Span = field(eq=False)


@frozen
class Invalid:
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

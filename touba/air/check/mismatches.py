"""Reports of a value that does not suit its place, with the way to convert it."""

from touba.air.check.context import Context, shown
from touba.air.expressions import Expression
from touba.air.refs import (
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    JSON,
    TEXT,
    UNRESOLVED_TYPE,
    OptionalType,
    TypeRef,
    is_unresolved,
    unwrapped,
)
from touba.air.type_text import type_text
from touba.air.types import SCALARS
from touba.diagnostics import Label

OPEN_IT = "Open it with `if present VALUE as NAME`."
NO_FLOATS = 'A Decimal never mixes with a Float. Write a fraction as `decimal("0.5")`.'


def mismatch(
    context: Context,
    expression: Expression,
    actual: TypeRef,
    expected: TypeRef,
    because: Label | None = None,
    code: str = "IncompatibleExpressionType",
) -> TypeRef:
    wanted, found = shown(expected), shown(actual)
    if wanted == found:  # Two modules declare the same name.
        wanted, found = f"`{type_text(expected)}`", f"`{type_text(actual)}`"
    return context.report(
        code,
        expression.span,
        f"expected {wanted}, found {found}",
        _conversion(actual, expected) or f"Use a value of type {wanted}.",
        *([because] if because else []),
        label=f"this is {found}",
    )


def _conversion(actual: TypeRef, expected: TypeRef) -> str | None:
    if expected == TEXT and actual in SCALARS:
        return "Convert it with `text(...)`."
    if (actual, expected) == (TEXT, DATE):
        return "Convert it with `date(...)`."
    if (actual, expected) == (FLOAT, INT):
        return "A Float never becomes an Int. To divide Ints to an Int, use `//`."
    if expected == OptionalType(actual):
        return "Wrap it in `some(...)`."
    if actual == OptionalType(expected):
        return OPEN_IT
    if (actual, expected) == (TEXT, DECIMAL):
        return "Convert it with `decimal(...)`."
    if {actual, expected} == {FLOAT, DECIMAL}:
        return NO_FLOATS
    if actual is JSON:
        return "Json can only be passed on or compared. Declare the type that it has."
    if expected is JSON:
        return "Only scalars, and Lists and Maps of them, become Json. Declare the type instead."
    if (actual, expected) == (TEXT, DATETIME):
        return "A DateTime comes from an input, a tool or `now()`. For a day, use `Date`."
    if (actual, expected) == (DATETIME, DATE):
        return "Take its day with `date(...)`."
    containers, item = unwrapped(actual)
    if item is INT and unwrapped(expected) == (containers, FLOAT):
        return "Int widens to Float only outside a List or Optional. Multiply each Int by `1.0`."
    if item is INT and unwrapped(expected) == (containers, DECIMAL):
        return "Int widens only outside a List or Optional. Convert each with `decimal(...)`."
    return None


def bad_operand(
    context: Context, form: str, operand: Expression, actual: TypeRef, help: str
) -> TypeRef:
    if is_unresolved(actual):
        return UNRESOLVED_TYPE
    message = f"{form} cannot take {shown(actual)}"
    return context.report("InvalidExpressionOperandType", operand.span, message, help)


def bad_date(context: Context, node: Expression) -> TypeRef:
    help = 'Write a real day as "YYYY-MM-DD", in the years 0001 to 9999.'
    return context.report("InvalidExpressionOperandType", node.span, "this is not a date", help)

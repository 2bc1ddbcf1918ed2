"""The types of operators, given the types of their operands."""

from touba.air.check.context import Context, shown
from touba.air.check.mismatches import NO_FLOATS
from touba.air.expressions import Builtin, BuiltinName, Chain, Expression, Literal, Unary
from touba.air.refs import (
    BOOLEAN,
    DECIMAL,
    FLOAT,
    INT,
    TEXT,
    UNRESOLVED_TYPE,
    OptionalType,
    TypeRef,
    is_unresolved,
)
from touba.air.types import MOMENTS, NUMBERS
from touba.diagnostics import Label

_ORDERINGS = ("<", "<=", ">", ">=")
_EQUALITIES = ("==", "!=")
_FLOAT_PAIRS = [(INT, INT), (INT, FLOAT), (FLOAT, INT), (FLOAT, FLOAT)]
_DECIMAL_PAIRS = [(DECIMAL, DECIMAL), (DECIMAL, INT), (INT, DECIMAL)]

_RESULTS: dict[tuple[str, TypeRef, TypeRef], TypeRef] = {
    **{(it, *pair): FLOAT for it in "+-*/" for pair in _FLOAT_PAIRS},
    **{(it, *pair): DECIMAL for it in "+-*/" for pair in _DECIMAL_PAIRS},
    **{(it, INT, INT): INT for it in ("+", "-", "*", "//", "%")},
    **{
        (it, *pair): BOOLEAN
        for it in _ORDERINGS + _EQUALITIES
        for pair in (*_FLOAT_PAIRS, *_DECIMAL_PAIRS)
    },
    **{(it, moment, moment): BOOLEAN for it in _ORDERINGS for moment in MOMENTS},
    **{(it, BOOLEAN, BOOLEAN): BOOLEAN for it in ("and", "or")},
    ("++", TEXT, TEXT): TEXT,
}
_WANTS = {
    **dict.fromkeys("+-*/", "two numbers"),
    **dict.fromkeys(("//", "%"), "two Ints"),
    **dict.fromkeys(_ORDERINGS, "two numbers, two Dates or two DateTimes"),
    **dict.fromkeys(_EQUALITIES, "two values of one type, which is not Optional"),
    **dict.fromkeys(("and", "or"), "two Booleans"),
    "++": "two Texts",
}


def literal_value(expression: Expression) -> str | bool | int | float | None:
    """The value of a scalar literal, a negated number included."""
    match expression:
        case Literal(value=value):
            return value
        case Unary("-", Literal(value=int() | float() as number)) if type(number) is not bool:
            return -number
    return None


def converted_text(expression: Expression, by: BuiltinName) -> str | None:
    """The literal text in `date("...")` or `decimal("...")`."""
    match expression:
        case Builtin(name, (Literal(value=str(text)),)) if name == by:
            return text
    return None


def binary_type(
    context: Context, chain: Chain, index: int, left: TypeRef, right: TypeRef
) -> TypeRef:
    """The type of a chain up to and including its link at `index`."""
    link = chain.links[index]
    operator, span = link.operator, link.operand.span
    result = _RESULTS.get((operator, left, right))
    if result is not None:
        if operator in ("/", "//", "%") and literal_value(link.operand) == 0:
            help = "Divide by something else."
            context.report("StaticExpressionDivisionByZero", span, "this divides by zero", help)
        return result
    if is_unresolved(left) or is_unresolved(right):
        return UNRESOLVED_TYPE
    if operator in _EQUALITIES and left == right and not isinstance(left, OptionalType):
        return BOOLEAN
    end = (chain.links[index - 1].operand if index else chain.first).span
    left_span = chain.first.span._replace(end_line=end.end_line, end_column=end.end_column)
    return context.report(
        "InvalidExpressionOperandType",
        span,
        f"`{operator}` cannot take {shown(left)} and {shown(right)}",
        f"It takes {_WANTS[operator]}.{_advice(operator, left, right)}",
        Label(left_span, f"this is {shown(left)}"),
        label=f"this is {shown(right)}",
    )


def _advice(operator: str, left: TypeRef, right: TypeRef) -> str:
    if isinstance(left, OptionalType) or isinstance(right, OptionalType):
        return " Open an Optional with `if present VALUE as NAME`."
    if {left, right} == {FLOAT, DECIMAL}:
        return f" {NO_FLOATS}"
    if {left, right} == MOMENTS:
        return " `date(...)` gives the day of a DateTime."
    if operator == "+" and TEXT in (left, right):
        return " Join Texts with `++`."
    if operator == "++":
        return " Convert a value with `text(...)`, or join Lists with `concat(...)`."
    return ""


def unary_type(context: Context, unary: Unary, operand: TypeRef) -> TypeRef:
    negates = unary.operator == "-"
    if is_unresolved(operand) or (operand in NUMBERS if negates else operand == BOOLEAN):
        return operand
    return context.report(
        "InvalidExpressionOperandType",
        unary.operand.span,
        f"`{unary.operator}` cannot take {shown(operand)}",
        "It takes a number." if negates else "It takes a Boolean. Write `not (a == b)` to compare.",
    )

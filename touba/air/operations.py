"""What the operators do to values of the right types, and the limits on their work."""

import operator
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from touba.air import dates, decimals
from touba.air.definitions import Program
from touba.air.refs import (
    DATETIME,
    DECIMAL,
    JSON,
    MAX_INT,
    BuiltinType,
    ListType,
    MapType,
    OptionalType,
    TypeRef,
)
from touba.air.types import record_of
from touba.air.values import TooLarge, measure
from touba.diagnostics import Span
from touba.diagnostics.faults import Fault

MAX_TEXT_LENGTH = 16 * 2**20
MAX_LIST_LENGTH = 1_000_000
MAX_WORK = 20_000_000
"""For one expression. A unit is about one operator, or a few dozen bytes of new values."""

CHARACTERS_PER_UNIT = 8
COMPARED_PER_UNIT = 256
DECIMAL_UNITS = 20
_MAX_FLOAT = sys.float_info.max
_JSON_CONTAINERS: dict[type, TypeRef] = {list: ListType(JSON), dict: MapType(JSON)}

Meter: TypeAlias = list[int]
"""The work left to one evaluation, in a list since that is the cheapest cell to make."""


def _too_large(message: str, span: Span) -> Fault:
    return Fault("ValueSizeLimitExceeded", message, span=span)


def spend(meter: Meter, units: int, span: Span) -> None:
    meter[0] -= units
    if meter[0] < 0:
        raise _too_large(f"one expression needs more than {MAX_WORK:,} units of work", span)


def in_range(number: float, span: Span) -> Any:
    if type(number) is int:
        if -MAX_INT <= number <= MAX_INT:
            return number
        raise Fault("RuntimeFailure", f"an Int result is beyond ±{MAX_INT}", span=span)
    if -_MAX_FLOAT <= number <= _MAX_FLOAT:
        return number
    raise Fault("RuntimeFailure", "a Float result is not finite", span=span)


def decimal_in_range(result: str | None, span: Span) -> str:
    if result is None:
        message = f"a Decimal result has more than {decimals.MAX_DIGITS} digits before the point"
        raise Fault("DecimalValueInvalid", message, span=span)
    return result


def _quotient(dividend: int, divisor: int) -> int:
    magnitude = abs(dividend) // abs(divisor)
    return magnitude if (dividend < 0) == (divisor < 0) else -magnitude


ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": _quotient,
    "%": lambda dividend, divisor: dividend - divisor * _quotient(dividend, divisor),
}
ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def order_key(*types: TypeRef | None) -> Callable[[Any], Any] | None:
    """What to compare values of these types by. None if they compare as they are."""
    if DECIMAL in types:
        return decimals.comparable
    return dates.comparable if DATETIME in types else None


def spend_on_comparing(value: Any, meter: Meter, span: Span) -> None:
    """Comparing takes no longer than walking one side, which may share structure."""
    try:
        size, items = measure(value)
    except TooLarge as error:
        raise _too_large(str(error), span) from None
    spend(meter, 4 + 3 * items + size // COMPARED_PER_UNIT, span)


def spend_on_equality(left: Any, right: Any, meter: Meter, span: Span) -> None:
    if type(left) is str:
        if len(left) > COMPARED_PER_UNIT:
            spend(meter, len(left) // COMPARED_PER_UNIT, span)
    elif type(left) is type(right) in (list, dict) and len(left) == len(right):
        spend_on_comparing(left, meter, span)


def equal(program: Program, type_ref: TypeRef | None, left: Any, right: Any) -> bool:
    """Python's `==` will not do where "1.0" is a Decimal, or where Json holds `true` and 1."""
    if type_ref is DECIMAL:
        return decimals.comparable(left) == decimals.comparable(right)
    if type_ref is JSON:
        if type(left) is not type(right):
            return bool not in (type(left), type(right)) and bool(left == right)
        type_ref = _JSON_CONTAINERS.get(type(left))
    match type_ref:
        case None | BuiltinType():
            pass
        case ListType(item):
            return len(left) == len(right) and all(
                equal(program, item, *pair) for pair in zip(left, right, strict=True)
            )
        case MapType(item):
            return left.keys() == right.keys() and all(
                equal(program, item, it, right[key]) for key, it in left.items()
            )
        case OptionalType(item):
            if left["present"] and right["present"]:
                return equal(program, item, left["value"], right["value"])
        case _:
            if record := record_of(program, type_ref):
                fields = record.fields
                return all(equal(program, it.type, left[it.name], right[it.name]) for it in fields)
    return bool(left == right)


def joined(texts: list[str], separator: str, meter: Meter, span: Span) -> str:
    length = sum(map(len, texts)) + len(separator) * (len(texts) - 1)
    check_text_length(length, span)
    if texts:
        spend(meter, len(texts) + length // CHARACTERS_PER_UNIT, span)
    return separator.join(texts)


def check_text_length(length: int, span: Span) -> None:
    if length > MAX_TEXT_LENGTH:
        raise _too_large(f"a Text is longer than {MAX_TEXT_LENGTH:,} characters", span)


def check_list_length(length: int, span: Span) -> None:
    if length > MAX_LIST_LENGTH:
        raise _too_large(f"a List has more than {MAX_LIST_LENGTH:,} items", span)

"""What the operators and built-ins do to values of the right types."""

import operator
import sys
from collections.abc import Callable
from typing import Any, TypeAlias

from touba.air.dates import is_date
from touba.air.refs import MAX_INT
from touba.air.values import TooLarge, measure
from touba.diagnostics import Span
from touba.diagnostics.faults import Fault

MAX_TEXT_LENGTH = 16 * 2**20
MAX_LIST_LENGTH = 1_000_000
MAX_WORK = 20_000_000
"""For one expression. A unit is about one operator, or a few dozen bytes of new values."""

CHARACTERS_PER_UNIT = 8
_COMPARED_PER_UNIT = 256
_MAX_FLOAT = sys.float_info.max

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


def equal(left: Any, right: Any, meter: Meter, span: Span) -> bool:
    if type(left) is str:
        if len(left) > _COMPARED_PER_UNIT:
            spend(meter, len(left) // _COMPARED_PER_UNIT, span)
    elif type(left) in (list, dict) and len(left) == len(right):
        try:  # Comparing takes no longer than walking one side, which may share structure.
            size, items = measure(left)
        except TooLarge as error:
            raise _too_large(str(error), span) from None
        spend(meter, 4 + 3 * items + size // _COMPARED_PER_UNIT, span)
    return bool(left == right)


def joined(texts: list[str], separator: str, meter: Meter, span: Span) -> str:
    length = sum(map(len, texts)) + len(separator) * (len(texts) - 1)
    if length > MAX_TEXT_LENGTH:
        raise _too_large(f"a Text is longer than {MAX_TEXT_LENGTH:,} characters", span)
    if texts:
        spend(meter, len(texts) + length // CHARACTERS_PER_UNIT, span)
    return separator.join(texts)


def check_list_length(length: int, span: Span) -> None:
    if length > MAX_LIST_LENGTH:
        raise _too_large(f"a List has more than {MAX_LIST_LENGTH:,} items", span)


def concatenated(first: list[Any], second: list[Any], meter: Meter, span: Span) -> list[Any]:
    length = len(first) + len(second)
    check_list_length(length, span)
    spend(meter, length // 4, span)
    return first + second


def total(numbers: list[Any], zero: float, meter: Meter, span: Span) -> Any:
    spend(meter, len(numbers), span)
    for number in numbers:  # Not `sum`, which rounds differently from one Python to the next.
        zero = in_range(zero + number, span)
    return zero


def ordered(items: list[Any], meter: Meter, span: Span) -> list[Any]:
    spend(meter, 4 * len(items), span)
    if not items or type(items[0]) is not str:
        return sorted(items)
    spend(meter, sum(map(len, items)) // CHARACTERS_PER_UNIT, span)
    return sorted(items, key=lambda text: text.encode("utf-16-be", "surrogatepass"))


def as_date(text: str, span: Span) -> str:
    if is_date(text):
        return text
    raise Fault("DateValueInvalid", 'the text is not a real day as "YYYY-MM-DD"', span=span)


def as_text(value: str | bool | float) -> str:
    if type(value) is bool:
        return "true" if value else "false"
    return _float_text(value) if type(value) is float else str(value)


def _float_text(number: float) -> str:
    """As ECMAScript prints it. Python picks the same digits, but turns to exponents sooner."""
    if number == 0:
        return "0"
    mantissa, _, power = repr(abs(number)).partition("e")
    sign = "-" if number < 0 else ""
    if not power:
        return sign + mantissa.removesuffix(".0")
    digits, exponent = mantissa.replace(".", ""), int(power)
    if 0 < exponent < 21:
        return sign + digits.ljust(exponent + 1, "0")
    if -7 < exponent < 0:
        return f"{sign}0.{'0' * (-exponent - 1)}{digits}"
    return f"{sign}{mantissa}e{exponent:+}"

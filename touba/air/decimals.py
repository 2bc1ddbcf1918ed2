"""Decimals. At run time one is its plain text, such as "12.50", with no exponent."""

import re
from collections.abc import Callable, Iterable
from decimal import ROUND_HALF_EVEN, Context, Decimal, Inexact
from functools import reduce

MAX_DIGITS = 100
"""On each side of the point."""
LIMITS = f"at most {MAX_DIGITS} digits on each side of the point"
DIVISION_DIGITS = 28
"""The significant digits of a quotient that is not exact."""

_TEXT = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_LONGEST_TEXT = 4 * MAX_DIGITS
_FLOAT_DIGITS = 15
"""A number of up to this many digits survives being read as a float."""

# Never the thread's own context, which the application may have changed.
_EXACT = Context(4 * MAX_DIGITS, ROUND_HALF_EVEN, -9999, 9999, traps=[])
_ONLY_EXACT = Context(2 * MAX_DIGITS, ROUND_HALF_EVEN, -9999, 9999, traps=[Inexact])
_ROUNDED = Context(DIVISION_DIGITS, ROUND_HALF_EVEN, -9999, 9999, traps=[])


def as_decimal(value: object) -> str | None:
    """The Decimal that a text or a number stands for, or None."""
    if isinstance(value, str):
        is_decimal = len(value) <= _LONGEST_TEXT and _TEXT.fullmatch(value)
        return plain(Decimal(value)) if is_decimal else None
    if isinstance(value, float):
        return _from_float(value)
    if isinstance(value, int) and type(value) is not bool:
        return str(int(value)) if abs(value) < 10**MAX_DIGITS else None
    return plain(value) if isinstance(value, Decimal) else None


def _from_float(value: float) -> str | None:
    number = Decimal(repr(float(value)))  # The shortest digits are the ones that were written.
    is_long = any(number.as_tuple().digits[_FLOAT_DIGITS:])
    may_have_lost_cents = is_long and abs(value) >= 10 ** (_FLOAT_DIGITS - 2)
    return None if may_have_lost_cents else plain(number)


def plain(number: Decimal) -> str | None:
    """None past the limits."""
    exponent = number.as_tuple().exponent
    if not isinstance(exponent, int) or exponent < -MAX_DIGITS:
        return None
    if not number:
        return f"{number.copy_abs():f}"
    return f"{number:f}" if number.adjusted() < MAX_DIGITS else None


def _divide(dividend: Decimal, divisor: Decimal) -> Decimal:
    if not divisor:
        raise ZeroDivisionError
    try:
        return _ONLY_EXACT.divide(dividend, divisor)
    except Inexact:
        return _ROUNDED.divide(dividend, divisor)


_OPERATORS: dict[str, Callable[[Decimal, Decimal], Decimal]] = {
    "+": _EXACT.add,
    "-": _EXACT.subtract,
    "*": _EXACT.multiply,
    "/": _divide,
}


def calculate(operator: str, left: str | int, right: str | int) -> str | None:
    """None, here and below, when the result has too many digits before the point."""
    result = _OPERATORS[operator](Decimal(left), Decimal(right))
    return plain(result) or rounded(result, MAX_DIGITS)


def total(numbers: Iterable[str]) -> str | None:
    return plain(reduce(_EXACT.add, map(Decimal, numbers), Decimal(0)))


def rounded(number: Decimal | str, places: int) -> str | None:
    return plain(_EXACT.quantize(Decimal(number), Decimal(f"1e{-places}")))


def negated(text: str) -> str:
    return text[1:] if text.startswith("-") else f"-{text}" if text.strip("0.") else text


def comparable(value: str | float) -> Decimal:
    """A Decimal, an Int or a written bound as an exact number, so that 0.1 is one tenth."""
    return Decimal(repr(value) if isinstance(value, float) else value)

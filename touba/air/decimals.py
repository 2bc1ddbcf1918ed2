"""Decimals. At run time one is its plain text, such as "12.50", with no exponent."""

import re
from decimal import Decimal

MAX_DIGITS = 100
"""On each side of the point."""
LIMITS = f"at most {MAX_DIGITS} digits on each side of the point"

_TEXT = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?")
_LONGEST_TEXT = 4 * MAX_DIGITS
_FLOAT_DIGITS = 15
"""A number of up to this many digits survives being read as a float."""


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

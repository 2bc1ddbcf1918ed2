"""What each built-in does to values of the right types."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, assert_never

from touba.air import dates, decimals, operations
from touba.air.check import Checked
from touba.air.definitions import Program
from touba.air.expressions import Builtin
from touba.air.operations import (
    CHARACTERS_PER_UNIT,
    COMPARED_PER_UNIT,
    DECIMAL_UNITS,
    Meter,
    check_list_length,
    check_text_length,
    decimal_in_range,
    in_range,
    order_key,
    spend,
)
from touba.air.refs import DATETIME, DECIMAL, FLOAT, ListType, TypeRef
from touba.air.types import inside
from touba.diagnostics import Span
from touba.diagnostics.faults import Fault

Implementation: TypeAlias = Callable[..., Any]
"""Takes the arguments, then the meter and the span."""

_DATE_UNITS = 10


def implementation(node: Builtin, checked: Checked) -> Implementation:
    """The one for the types that this use has. That of `now` takes the time."""
    result = checked.types.get(id(node))
    subject = checked.types.get(id(node.arguments[0])) if node.arguments else None
    item = inside(ListType, subject)
    match node.name:
        case "now":
            return lambda time, meter, span: time
        case "text":
            return lambda value, meter, span: as_text(value)
        case "date":
            return (lambda it, meter, span: dates.day_of(it)) if subject is DATETIME else _date
        case "decimal":
            return _decimal
        case "some":
            return lambda value, meter, span: {"present": True, "value": value}
        case "length":
            return lambda value, meter, span: len(value)
        case "concat":
            return _concat
        case "join":
            return operations.joined
        case "sum":
            return (
                _decimal_sum if result is DECIMAL else partial(_sum, 0.0 if result is FLOAT else 0)
            )
        case "sort":
            return partial(_sort, order_key(item))
        case "round":
            return _round
        case "abs":
            return lambda it, meter, span: it.removeprefix("-") if type(it) is str else abs(it)
        case "min" | "max":
            return partial(_extreme, min if node.name == "min" else max, result)
        case "contains":
            return partial(_has_item, checked.program, item) if item else _has_text
        case "starts_with" | "ends_with":
            return partial(_has_end, str.startswith if node.name == "starts_with" else str.endswith)
        case "lower" | "upper":
            return partial(_changed_text, str.lower if node.name == "lower" else str.upper)
        case "trim":
            return partial(_changed_text, str.strip)
        case "split":
            return _split
        case "replace":
            return _replace
        case "first":
            return lambda items, meter, span: _optional(items, 0, bool(items))
        case "get":
            return _get
        case "keys":
            return lambda entries, meter, span: _sort(None, list(entries), meter, span)
        case "add_days":
            return _add_days
        case "days_between":
            return _days_between
        case _:
            assert_never(node.name)


def _date(text: str, meter: Meter, span: Span) -> str:
    if dates.is_date(text):
        return text
    raise Fault("DateValueInvalid", 'the text is not a real day as "YYYY-MM-DD"', span=span)


def _add_days(moment: str, days: int, meter: Meter, span: Span) -> str:
    spend(meter, _DATE_UNITS, span)
    if later := dates.add_days(moment, days):
        return later
    raise Fault("DateValueInvalid", "`add_days` gives a day outside the years 1 to 9999", span=span)


def _days_between(start: str, end: str, meter: Meter, span: Span) -> int:
    spend(meter, _DATE_UNITS, span)
    return dates.days_between(start, end)


def _decimal(value: str | int, meter: Meter, span: Span) -> str:
    spend(meter, DECIMAL_UNITS, span)
    if number := decimals.as_decimal(value):
        return number
    message = f'the text is not a decimal such as "12.50", with {decimals.LIMITS}'
    raise Fault("DecimalValueInvalid", message, span=span)


def _sum(total: float, numbers: list[Any], meter: Meter, span: Span) -> Any:
    spend(meter, len(numbers), span)
    for number in numbers:  # Not `sum`, which rounds differently from one Python to the next.
        total = in_range(total + number, span)
    return total


def _decimal_sum(numbers: list[str], meter: Meter, span: Span) -> str:
    spend(meter, DECIMAL_UNITS + 4 * len(numbers), span)
    return decimal_in_range(decimals.total(numbers), span)


def _round(number: str | float, places: int, meter: Meter, span: Span) -> Any:
    if abs(places) > decimals.MAX_DIGITS:
        message = f"`round` takes -{decimals.MAX_DIGITS} to {decimals.MAX_DIGITS} places"
        raise Fault("RuntimeFailure", message, span=span)
    spend(meter, DECIMAL_UNITS, span)
    if isinstance(number, str):
        return decimal_in_range(decimals.rounded(number, places), span)
    return in_range(round(number, places), span)


def _extreme(
    choose: Callable[..., Any], result: TypeRef | None, a: Any, b: Any, meter: Meter, span: Span
) -> Any:
    chosen = choose(a, b, key=order_key(result))
    return float(chosen) if result is FLOAT else str(chosen) if result is DECIMAL else chosen


def _concat(first: list[Any], second: list[Any], meter: Meter, span: Span) -> list[Any]:
    length = len(first) + len(second)
    check_list_length(length, span)
    spend(meter, length // 4, span)
    return first + second


def _sort(key: Callable[[Any], Any] | None, items: list[Any], meter: Meter, span: Span) -> Any:
    spend(meter, 4 * len(items), span)
    if not items or type(items[0]) is not str:
        return sorted(items)
    spend(meter, sum(map(len, items)) // CHARACTERS_PER_UNIT, span)
    return sorted(items, key=key or _code_units)


def _code_units(text: str) -> bytes:
    return text.encode("utf-16-be", "surrogatepass")


def _optional(container: Any, key: str | int, is_present: bool) -> dict[str, Any]:
    return {"present": True, "value": container[key]} if is_present else {"present": False}


def _get(entries: dict[str, Any], key: str, meter: Meter, span: Span) -> dict[str, Any]:
    spend(meter, len(key) // COMPARED_PER_UNIT, span)
    return _optional(entries, key, key in entries)


def _has_item(
    program: Program, item: TypeRef, items: list[Any], wanted: Any, meter: Meter, span: Span
) -> bool:
    operations.spend_on_comparing(items, meter, span)
    return any(operations.equal(program, item, it, wanted) for it in items)


def _has_text(text: str, part: str, meter: Meter, span: Span) -> bool:
    spend(meter, len(text) // CHARACTERS_PER_UNIT, span)
    return part in text


def _has_end(
    has: Callable[[str, str], bool], text: str, end: str, meter: Meter, span: Span
) -> bool:
    spend(meter, len(end) // COMPARED_PER_UNIT, span)
    return has(text, end)


def _changed_text(change: Callable[[str], str], text: str, meter: Meter, span: Span) -> str:
    spend(meter, len(text) // CHARACTERS_PER_UNIT, span)
    changed = change(text)
    check_text_length(len(changed), span)  # The capital of "ß" is "SS".
    return changed


def _split(text: str, separator: str, meter: Meter, span: Span) -> list[str]:
    count = text.count(separator) + 1 if separator else len(text)
    check_list_length(count, span)
    spend(meter, 2 * count + len(text) // CHARACTERS_PER_UNIT, span)
    return text.split(separator) if separator else list(text)


def _replace(text: str, old: str, new: str, meter: Meter, span: Span) -> str:
    length = len(text) + text.count(old) * (len(new) - len(old))
    check_text_length(length, span)
    spend(meter, (len(text) + length) // CHARACTERS_PER_UNIT, span)
    return text.replace(old, new)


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

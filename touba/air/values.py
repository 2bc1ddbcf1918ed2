"""Run-time values: exactly their JSON forms, never mutated. Here they are validated and weighed."""

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from typing import Any, Protocol

from touba.air import decimals
from touba.air.dates import as_datetime, is_date
from touba.air.definitions import Callee, Constraints, Field, Parameter, Program
from touba.air.refs import (
    APPROVAL,
    BOOLEAN,
    DATE,
    DATETIME,
    DECIMAL,
    FLOAT,
    INT,
    JSON,
    MAX_INT,
    TEXT,
    ListType,
    MapType,
    OptionalType,
    Ref,
    TypeRef,
    type_name,
)
from touba.air.types import DECISIONS, enum_of, inside, record_of, unmet_constraint
from touba.diagnostics import nearest

MAX_VALUE_BYTES = 64 * 2**20
MAX_VALUE_ITEMS = 2_000_000
MAX_VALUE_DEPTH = 100

_MIN_INT = -MAX_INT
_JSON_INTS = range(-(2**63), 2**64)
_MAX_FLOAT = sys.float_info.max
_CHOICES_LISTED = 12


class Mismatch(Exception):
    """A value is not of its type. Neither `path` nor `expected` holds any part of the value."""

    def __init__(self, expected: str) -> None:
        super().__init__(expected)
        self.expected = expected
        self._steps_outward: list[str] = []

    @property
    def path(self) -> str:
        """Such as `query.tags[2]`. Empty when the value as a whole is at fault."""
        return "".join(reversed(self._steps_outward)).removeprefix(".")

    def under(self, step: str) -> "Mismatch":
        self._steps_outward.append(step)
        return self

    def __str__(self) -> str:
        return f"{self.path}{': ' if self.path else ''}expected {self.expected}"


class TooLarge(Exception):
    """A value is past a limit. The message names the limit."""


class Validator(Protocol):
    def __call__(self, value: Any, depth: int = 0, /) -> Any: ...


class Validators:
    """Builds, once for each type, a function that gives a normalised copy or raises Mismatch.

    A copy takes time in proportion to a value's JSON, so `weigh` one that may share structure.
    """

    def __init__(self, program: Program) -> None:
        self._program = program
        self._by_type: dict[TypeRef, Validator] = dict(_SCALARS)
        self._by_callee: dict[Ref, Callable[[Any], dict[str, Any]]] = {}

    def for_type(self, type_ref: TypeRef) -> Validator:
        if type_ref not in self._by_type:
            self._by_type[type_ref] = self._build(type_ref)
        return self._by_type[type_ref]

    def for_callee(self, callee: Callee) -> Callable[[Any], dict[str, Any]]:
        if callee.ref not in self._by_callee:
            self._by_callee[callee.ref] = self.for_parameters(callee.takes)
        return self._by_callee[callee.ref]

    def for_parameters(self, takes: Sequence[Parameter]) -> Callable[[Any], dict[str, Any]]:
        return _object(
            "an object of named values",
            lambda: {it.name: self.for_type(it.type) for it in takes},
            levels=0,
        )

    def _build(self, type_ref: TypeRef) -> Validator:
        if item := inside(ListType, type_ref):
            return _list(f"a {type_name(type_ref)}", self.for_type(item))
        if item := inside(OptionalType, type_ref):
            return _optional(self.for_type(item))
        if item := inside(MapType, type_ref):
            return _map(f"an object that is a {type_name(type_ref)}", self.for_type(item))
        if record := record_of(self._program, type_ref):
            special = {"decision": _choice(DECISIONS)} if type_ref == APPROVAL else {}
            return _object(
                f"an object of type {type_name(type_ref)}",
                lambda: {it.name: self._for_field(it) for it in record.fields} | special,
            )
        enum = enum_of(self._program, type_ref)
        assert enum is not None
        return _choice(enum.values)

    def _for_field(self, field: Field) -> Validator:
        validate = self.for_type(field.type)
        return _constrained(validate, field.constraints) if field.constraints else validate


def _text(value: Any, depth: int = 0) -> str:
    if type(value) is str and value.isascii():
        return value
    if not isinstance(value, str):
        raise Mismatch("Text (a string)")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise Mismatch("Text without half a surrogate pair") from None
    # A Python handler may give a subclass, such as a StrEnum.
    return value if type(value) is str else str.__str__(value)


def _int(value: Any, depth: int = 0) -> int:
    if type(value) is int and _MIN_INT <= value <= MAX_INT:
        return value
    is_number = isinstance(value, (int, float)) and type(value) is not bool
    if is_number and _MIN_INT <= value <= MAX_INT and not value % 1:
        return int(value)
    raise Mismatch(f"an Int (a whole number from -{MAX_INT} to {MAX_INT})")


def _float(value: Any, depth: int = 0) -> float:
    is_number = isinstance(value, (float, int)) and type(value) is not bool
    if is_number and -_MAX_FLOAT <= value <= _MAX_FLOAT:
        return float(value)
    raise Mismatch("a Float (a finite number)")


def _boolean(value: Any, depth: int = 0) -> bool:
    if type(value) is bool:
        return value
    raise Mismatch("a Boolean (true or false)")


def _date(value: Any, depth: int = 0) -> str:
    value = value.isoformat() if isinstance(value, date) else value
    if isinstance(value, str) and is_date(value):
        return _text(value)
    raise Mismatch('a Date (a real day as "YYYY-MM-DD")')


def _decimal(value: Any, depth: int = 0) -> str:
    if text := decimals.as_decimal(value):
        return text
    raise Mismatch(f'a Decimal (a string such as "12.50", with {decimals.LIMITS})')


def _datetime(value: Any, depth: int = 0) -> str:
    if text := as_datetime(value):
        return text
    raise Mismatch('a DateTime (RFC 3339 with an offset, such as "2026-03-02T09:30:00Z")')


def _json(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return _text(value)
    if value is None or type(value) is bool:
        return value
    if isinstance(value, dict):
        return _JSON_OBJECT(value, depth)
    if isinstance(value, (list, tuple)):
        return _JSON_ARRAY(value, depth)
    if isinstance(value, int) and int(value) in _JSON_INTS:
        return int(value)
    if isinstance(value, float) and -_MAX_FLOAT <= value <= _MAX_FLOAT:
        return float(value)
    raise Mismatch("Json, whose numbers are finite and whose integers fit in 64 bits")


_SCALARS: dict[TypeRef, Validator] = {
    DECIMAL: _decimal,
    DATETIME: _datetime,
    JSON: _json,
    TEXT: _text,
    INT: _int,
    FLOAT: _float,
    BOOLEAN: _boolean,
    DATE: _date,
}


def _too_deep() -> Mismatch:
    return Mismatch(f"a value nested at most {MAX_VALUE_DEPTH} deep")


def _names(names: Sequence[str]) -> str:
    more = ", ..." if len(names) > _CHOICES_LISTED else ""
    return ", ".join(f'"{name}"' for name in names[:_CHOICES_LISTED]) + more


def _choice(members: Sequence[str]) -> Validator:
    known = {member: member for member in members}

    def validate(value: Any, depth: int = 0) -> str:
        if isinstance(value, str) and value in known:
            return known[value]
        raise Mismatch(f"one of {_names(members)}")

    return validate


def _constrained(inner: Validator, constraints: Constraints) -> Validator:
    def validate(value: Any, depth: int = 0) -> Any:
        value = inner(value, depth)
        if unmet := unmet_constraint(constraints, value):
            raise Mismatch(unmet)
        return value

    return validate


def _list(expected: str, item: Validator) -> Validator:
    def validate(value: Any, depth: int = 0) -> list[Any]:
        if not isinstance(value, (list, tuple)):
            raise Mismatch(expected)
        if depth >= MAX_VALUE_DEPTH:
            raise _too_deep()
        copy, depth = [], depth + 1
        try:
            for it in value:
                copy.append(item(it, depth))
        except Mismatch as mismatch:
            raise mismatch.under(f"[{len(copy)}]") from None
        return copy

    return validate


def _map(expected: str, item: Validator) -> Validator:
    def validate(value: Any, depth: int = 0) -> dict[str, Any]:
        if not (isinstance(value, dict) and all(isinstance(key, str) for key in value)):
            raise Mismatch(expected)
        if depth >= MAX_VALUE_DEPTH:
            raise _too_deep()
        copy, depth = {}, depth + 1
        try:
            for key, it in value.items():
                copy[_text(key)] = item(it, depth)
        except Mismatch as mismatch:
            raise mismatch.under(".*") from None  # A key is part of the value, so it is not named.
        return copy

    return validate


_JSON_ARRAY = _list("an array", _json)
_JSON_OBJECT = _map("an object whose keys are strings", _json)


def _optional(inner: Validator) -> Validator:
    def validate(value: Any, depth: int = 0) -> dict[str, Any]:
        if depth >= MAX_VALUE_DEPTH:
            raise _too_deep()
        if isinstance(value, dict):
            present = value.get("present")
            if present is False and len(value) == 1:
                return {"present": False}
            if present is True and len(value) == 2 and "value" in value:
                try:
                    return {"present": True, "value": inner(value["value"], depth + 1)}
                except Mismatch as mismatch:
                    raise mismatch.under(".value") from None
        raise Mismatch('an Optional: {"present": false} or {"present": true, "value": ...}')

    return validate


def _object(
    expected: str, build: Callable[[], Mapping[str, Validator]], levels: int = 1
) -> Validator:
    fields: Mapping[str, Validator] | None = None

    def validate(value: Any, depth: int = 0) -> dict[str, Any]:
        nonlocal fields
        if fields is None:  # Built late, since records may be recursive or form long chains.
            fields = build()
        if not isinstance(value, dict):
            raise Mismatch(expected)
        if value.keys() != fields.keys():
            raise _wrong_keys(value, list(fields))
        if depth >= MAX_VALUE_DEPTH:
            raise _too_deep()
        copy, depth = {}, depth + levels
        try:
            for name, field in fields.items():
                copy[name] = field(value[name], depth)
        except Mismatch as mismatch:
            raise mismatch.under(f".{name}") from None
        return copy

    return validate


def _wrong_keys(value: dict[Any, Any], declared: list[str]) -> Mismatch:
    missing = [name for name in declared if name not in value]
    if not missing:
        allowed = f"only the keys {_names(declared)}" if declared else "no keys"
        return Mismatch(f"{allowed}, but it has another")
    known = set(declared)
    stray = next((key for key in value if isinstance(key, str) and key not in known), "")
    if meant := nearest(stray, missing):
        return Mismatch("a value under this key, which seems to be misspelt").under(f".{meant}")
    return Mismatch("a value, but the key is missing").under(f".{missing[0]}")


def weigh(value: Any) -> int:
    """About how many bytes a value's JSON takes. Raises TooLarge past any limit."""
    if type(value) is str and value.isascii() and len(value) + 2 <= MAX_VALUE_BYTES:
        return len(value) + 2
    return measure(value)[0]


def measure(value: Any) -> tuple[int, int]:
    """A value's weight, and how many items it holds at every depth."""
    # Level by level, counting before each step down: shared structure cannot outrun the limits.
    size = items = depth = 0
    level = [value]
    while level:
        below: list[Any] = []
        for it in level:
            if isinstance(it, str):
                size += 2 + (len(it) if it.isascii() else len(it.encode(errors="replace")))
                if size > MAX_VALUE_BYTES:
                    break
            elif isinstance(it, (dict, list, tuple)):
                items += len(it)
                if items > MAX_VALUE_ITEMS:
                    raise TooLarge(f"a value holds more than {MAX_VALUE_ITEMS:,} items")
                if depth >= MAX_VALUE_DEPTH:
                    raise TooLarge(f"a value nests more than {MAX_VALUE_DEPTH} deep")
                size += 2 + len(it)
                below += it
                if isinstance(it, dict):
                    below += it.values()
            else:
                size += 8 if type(it) is float else 4
        if size > MAX_VALUE_BYTES:
            raise TooLarge(f"a value is larger than {MAX_VALUE_BYTES // 2**20} MiB")
        level, depth = below, depth + 1
    return size, items

"""From what a function returns to the JSON form of the type that its tool gives."""

from collections import deque
from collections.abc import Collection, Mapping, Set
from contextlib import suppress
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import cache, lru_cache
from math import isfinite
from numbers import Integral, Real
from pathlib import PurePath
from typing import Any, NoReturn

import orjson

from touba.air.definitions import Enum as DeclaredEnum
from touba.air.definitions import Program, Record
from touba.air.refs import (
    FLOAT,
    INT,
    JSON,
    DeclaredType,
    ListType,
    MapType,
    OptionalType,
    TypeRef,
)
from touba.air.types import enum_of, record_of
from touba.handlers.functions.annotations import (
    admits_none,
    fields_of,
    has_attributes,
    is_pydantic_type,
    is_root_model,
)
from touba.handlers.functions.arguments import Convert, enum_pairs, unchanged

_ONLY_JSON = orjson.OPT_PASSTHROUGH_DATACLASS | orjson.OPT_PASSTHROUGH_DATETIME
_ABSENT = {"present": False}
_ALWAYS_FINITE = {str, int, bool, type(None)}


class NotJson(TypeError):
    """Says what kind of value it was, and holds no data."""


def types_within(program: Program, *types: TypeRef) -> set[TypeRef]:
    """The types, and every type inside them."""
    found: set[TypeRef] = set()
    pending = list(types)
    while pending:
        if (type_ref := pending.pop()) not in found:
            found.add(type_ref)
            if isinstance(type_ref, ListType | OptionalType | MapType):
                pending.append(type_ref.item)
            elif record := record_of(program, type_ref):
                pending += (it.type for it in record.fields)
    return found


class ReplyEncoder:
    """What does not fit the type is left as it is, for the guard to name."""

    def __init__(self, program: Program, gives: TypeRef, annotation: Any) -> None:
        self._program = program
        self._declared: dict[DeclaredType, Convert] = {}
        self._convert = self._of(gives, says_none=admits_none(annotation))
        types = types_within(program, gives)
        # orjson would write None and a Python enum without complaint, but not in Touba's form.
        self._always_converts = any(
            type(it) is OptionalType or enum_of(program, it) for it in types
        )
        self._holds_json = JSON in types

    def encode(self, reply: dict[str, Any]) -> bytes:
        """Raises NotJson."""
        line = self._encode(reply)
        # orjson writes NaN as null, which the guard refuses in every type but Json.
        if self._holds_json and b"null" in line and not _is_finite(self._converted(reply)):
            raise NotJson("NaN or an infinity")
        return line

    def _converted(self, reply: dict[str, Any]) -> dict[str, Any]:
        return {**reply, "value": self._convert(reply["value"])} if reply["ok"] else reply

    def _encode(self, reply: dict[str, Any]) -> bytes:
        if not self._always_converts:
            try:
                return orjson.dumps(reply, _refuse, _ONLY_JSON)
            except orjson.JSONEncodeError:
                self._always_converts = True  # A function tends to return the same classes.
        try:
            return orjson.dumps(self._converted(reply), _plain, _ONLY_JSON)
        except Exception as error:
            if isinstance(error.__cause__, NotJson):
                raise error.__cause__ from None
            what = "a key that is not a str, a huge int, a lone surrogate or endless nesting"
            raise NotJson(what) from None

    def _of(self, type_ref: TypeRef, says_none: bool = False) -> Convert:
        if isinstance(type_ref, OptionalType):
            could_be_data = type_ref.item is JSON or type(type_ref.item) is MapType
            return _optional(self._of(type_ref.item), is_bare=says_none and could_be_data)
        if isinstance(type_ref, ListType):
            return _list(self._of(type_ref.item))
        if isinstance(type_ref, MapType):
            return _map(self._of(type_ref.item))
        if not isinstance(type_ref, DeclaredType):
            return _float if type_ref is FLOAT else _int if type_ref is INT else unchanged
        if type_ref not in self._declared:
            enum, record = enum_of(self._program, type_ref), record_of(self._program, type_ref)
            self._declared[type_ref] = (
                _enum(enum) if enum else self._record(record) if record else unchanged
            )
        return self._declared[type_ref]

    def _record(self, record: Record) -> Convert:
        @cache  # Worked out late, since records may be recursive or form long chains.
        def fields() -> dict[str, Convert]:
            return {it.name: self._of(it.type) for it in record.fields}

        @lru_cache
        def attributes(cls: Any) -> list[tuple[str, str, Convert]] | None:
            if issubclass(cls, Mapping) or is_root_model(cls) or not has_attributes(cls):
                return None
            theirs = fields_of(cls)
            names = {it.key: name for name, it in theirs.items()} | {it: it for it in theirs}
            return [(key, names.get(key, key), item) for key, item in fields().items()]

        left_out = {
            it.name: _ABSENT
            for it in record.fields
            if type(it.type) is OptionalType and it.default is None
        }

        def convert(value: Any) -> Any:
            cls: Any = type(value)
            if (steps := attributes(cls)) is not None:
                found = {
                    key: item(getattr(value, it)) for key, it, item in steps if hasattr(value, it)
                }
            elif isinstance(value, Mapping):
                converters = fields()
                found = {key: converters.get(key, unchanged)(it) for key, it in value.items()}
            else:
                return value
            return left_out | found

        return convert


def _optional(item: Convert, is_bare: bool) -> Convert:
    def convert(value: Any) -> Any:
        if value is None:
            return _ABSENT
        if type(value) is dict and not is_bare and value.keys() <= {"present", "value"}:
            if value.get("present") is False:
                return value
            if value.get("present") is True and "value" in value:
                value = value["value"]
        return {"present": True, "value": item(value)}

    return convert


def _list(item: Convert) -> Convert:
    def convert(value: Any) -> Any:
        if not isinstance(value, Collection) or isinstance(value, str | bytes | Mapping):
            return value
        items = [item(it) for it in value]
        return _sorted(items) if isinstance(value, Set) else items

    return convert


def _map(item: Convert) -> Convert:
    def convert(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        return {_key(key): item(it) for key, it in value.items()}

    return convert


def _key(key: Any) -> str:
    return str(
        key.value if isinstance(key, Enum) else _plain(key) if isinstance(key, date) else key
    )


def _enum(declared: DeclaredEnum) -> Convert:
    @cache
    def forms(cls: type[Enum]) -> dict[Enum, str]:
        # Where two forms reach one member, the one that is its value comes last, and wins.
        pairs = sorted(enum_pairs(declared, cls), key=lambda it: it[0] == it[1].value)
        return {member: form for form, member in pairs}

    return lambda it: forms(type(it)).get(it, it) if isinstance(it, Enum) else it


def _float(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else value


def _int(value: Any) -> Any:
    is_small = isinstance(value, Decimal) and value.is_finite() and value.adjusted() < 20
    return int(value) if is_small and value == int(value) else value


def _is_finite(value: Any) -> bool:
    """Whether each number in it is. It has been encoded, so it does not hold itself."""
    pending = [value]
    while pending:
        if type(it := pending.pop()) in _ALWAYS_FINITE:
            continue
        if isinstance(it, float):
            if not isfinite(it):
                return False
        elif isinstance(it, dict | list | tuple):
            pending += it.values() if isinstance(it, dict) else it
        else:
            with suppress(NotJson):  # orjson wrote it unaided, as it does a UUID.
                pending.append(it.value if isinstance(it, Enum) else _plain(it))
    return True


def _sorted(items: list[Any]) -> list[Any]:
    """A set's own order would differ from one process to the next."""
    with suppress(TypeError):
        return sorted(items)
    return items


def _plain(value: Any) -> Any:
    cls = type(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if is_root_model(cls):
        return value.root
    if isinstance(value, Real):  # NumPy's numbers, among others.
        return int(value) if isinstance(value, Integral) else float(value)
    if has_attributes(cls):
        return {name: getattr(value, name) for name in fields_of(cls)}
    if isinstance(value, Decimal | PurePath) or is_pydantic_type(cls):
        return str(value)
    if isinstance(value, Set):
        return _sorted(list(value))
    if isinstance(value, deque):
        return list(value)
    return dict(value) if isinstance(value, Mapping) else _refuse(value)


def _refuse(value: object) -> NoReturn:
    raise NotJson(f"a value of type `{type(value).__name__}`")

"""From an argument's JSON form to what its parameter's annotation asks for.

The first step undoes what is particular to Touba: Optionals, enum spellings and decimal texts.
The second, only where the annotation names a class, is cattrs'.
"""

from collections import deque
from collections.abc import Callable, Iterable, Set
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import cache
from pathlib import PurePath
from types import NoneType
from typing import Any, Literal, get_args, get_origin
from uuid import UUID

from touba.air.definitions import Enum as DeclaredEnum
from touba.air.definitions import Program, Record
from touba.air.refs import DECIMAL, JSON, ListType, MapType, OptionalType, TypeRef
from touba.air.types import enum_of, record_of
from touba.handlers.functions.annotations import (
    ClassField,
    admits_none,
    class_of,
    fields_of,
    has_attributes,
    is_plain_mapping,
    is_pydantic_type,
    is_typed_dict,
    members,
)

Convert = Callable[[Any], Any]

_BUILT_CLASSES = (date, time, Decimal, UUID, PurePath, Enum, tuple, Set, deque)


def unchanged(value: Any) -> Any:
    return value


def argument_converter(program: Program, type_ref: TypeRef, annotation: Any) -> Convert:
    """An absent Optional becomes None, unless the annotation `keeps_optional_form`."""
    prepare = _Preparers(program).of(type_ref, annotation)
    if not _names_a_class(annotation):
        return prepare
    from touba.handlers.functions.structuring import builder

    try:
        build = builder(annotation)
    except Exception:
        return unchanged
    return lambda value: None if (plain := prepare(value)) is None else build(plain)


def keeps_optional_form(annotation: Any, holds_object: bool) -> bool:
    """Whether `{"present": ...}` meets the annotation, rather than the value inside it."""
    classes = [class_of(it) for it in members(annotation)]
    if any(is_typed_dict(it) and _is_optional_form(it) for it in classes):
        return True
    if NoneType in classes:
        return not holds_object and any(map(is_plain_mapping, classes))
    return any(map(is_plain_mapping, classes)) or any(
        it in (Any, object) for it in members(annotation)
    )


def is_object(program: Program, type_ref: TypeRef) -> bool:
    return type_ref is JSON or type(type_ref) is MapType or bool(record_of(program, type_ref))


def enum_pairs(declared: DeclaredEnum, cls: type[Enum]) -> Iterable[tuple[str, Enum]]:
    """Each JSON form with its Python member: by value or, failing that, by name in any case."""
    by_value = {it.value: it for it in cls if isinstance(it.value, str)}
    by_name = {name.casefold(): it for name, it in cls.__members__.items()} | {**cls.__members__}
    for name, form in zip(declared.members, declared.values, strict=True):
        found = (by_value.get(form), by_name.get(form), by_name.get(name.casefold()))
        if (member := next((it for it in found if it is not None), None)) is not None:
            yield form, member


def _whole(text: str) -> int:
    if (number := Decimal(text)) != int(number):
        raise ValueError("it has a fraction")
    return int(number)


def _is_optional_form(cls: type) -> bool:
    return "present" in fields_of(cls) and fields_of(cls).keys() <= {"present", "value"}


def _names_a_class(annotation: Any) -> bool:
    pending: list[Any] = [annotation]
    seen: list[Any] = []
    while pending:
        for member in members(pending.pop()):
            cls = class_of(member)
            if member in seen or isinstance(member, str):
                continue
            seen.append(member)
            is_built = issubclass(cls, _BUILT_CLASSES) or isinstance(member, Enum)
            if is_built or has_attributes(cls) or is_pydantic_type(cls):
                return True
            if is_typed_dict(cls):
                pending += (*get_args(member), *(it.annotation for it in fields_of(cls).values()))
            elif issubclass(cls, Iterable) or get_origin(member) is Literal:
                pending += get_args(member)
    return False


class _Preparers:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._records: dict[tuple[str, Any], Convert] = {}

    def of(self, type_ref: TypeRef, annotation: Any) -> Convert:
        if isinstance(type_ref, OptionalType):
            if keeps_optional_form(annotation, is_object(self._program, type_ref.item)):
                return unchanged
            item = self.of(type_ref.item, annotation)
            return lambda value: item(value["value"]) if value["present"] else None
        options = members(annotation)
        if type_ref is DECIMAL and str not in options and Decimal not in options:
            return float if float in options else _whole if int in options else unchanged
        prepared = (self._of_member(type_ref, it) for it in options)
        return next((it for it in prepared if it is not unchanged), unchanged)

    def _of_member(self, type_ref: TypeRef, member: Any) -> Convert:
        cls, parts = class_of(member), get_args(member)
        if isinstance(type_ref, ListType) and parts and issubclass(cls, Iterable):
            item = self.of(type_ref.item, parts[0])
            return item if item is unchanged else lambda value: [item(it) for it in value]
        if isinstance(type_ref, MapType) and len(parts) == 2 and is_plain_mapping(cls):
            item = self.of(type_ref.item, parts[1])
            as_key: Convert = int if parts[0] is int else unchanged
            if item is not unchanged or as_key is not unchanged:
                return lambda value: {as_key(key): item(it) for key, it in value.items()}
        if (enum := enum_of(self._program, type_ref)) and issubclass(cls, Enum):
            return dict(enum_pairs(enum, cls)).__getitem__
        record = record_of(self._program, type_ref)
        if record and (has_attributes(cls) or is_typed_dict(cls)):
            if (record.ref, member) not in self._records:
                self._records[record.ref, member] = self._of_record(record, member)
            return self._records[record.ref, member]
        return unchanged

    def _of_record(self, record: Record, member: Any) -> Convert:
        @cache  # Worked out late, since records may be recursive or form long chains.
        def converter() -> Convert:
            theirs = {it.key: it for it in fields_of(member).values()} | fields_of(member)
            steps = []
            for ours in record.fields:
                field = theirs.get(ours.name, ClassField(Any, False, ours.name))
                takes_none = admits_none(field.annotation) or not field.has_default
                keeps_none = takes_none or not isinstance(ours.type, OptionalType)
                steps.append(
                    (ours.name, field.key, self.of(ours.type, field.annotation), keeps_none)
                )
            if all(name == key and convert is unchanged for name, key, convert, _ in steps):
                return unchanged
            return lambda value: {
                key: item
                for name, key, convert, keeps_none in steps
                if (item := convert(value[name])) is not None or keeps_none
            }

        return lambda value: converter()(value)

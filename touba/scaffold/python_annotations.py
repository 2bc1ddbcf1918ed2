"""Touba types for Python annotations: the reverse of `python_types`."""

import re
from collections import deque
from collections.abc import Set
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum, Flag
from pathlib import PurePath
from types import NoneType
from typing import Any, Literal, TypeVar, get_args, get_origin
from uuid import UUID

from touba.handlers.functions.annotations import (
    LIST_CLASSES,
    ClassField,
    class_of,
    fields_of,
    has_attributes,
    is_plain_mapping,
    is_pydantic_type,
    is_root_model,
    is_typed_dict,
    members,
)
from touba.handlers.functions.arguments import keeps_optional_form
from touba.scaffold.declarations import Declaration, Member, Module, enum_of

_SCALARS: dict[type | tuple[type, ...], str] = {
    bool: "Boolean",
    int: "Int",
    float: "Float",
    Decimal: "Decimal",
    datetime: "DateTime",
    date: "Date",
    (str, time, UUID, PurePath): "Text",
}
"""A subclass comes before its base."""
_NAME = re.compile(r"[a-z_]\w*", re.ASCII)
_MODULE = re.compile(r"\w+\.(?=\w)")


class Inexpressible(Exception):
    """Its text says what has no Touba form."""


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise Inexpressible(f"the name `{name}` is not ASCII with a lower-case start")
    return name


def or_absent(written: str, annotation: Any) -> str | None:
    """The Optional of a type, or None if Python would then be handed `{"present": ...}`."""
    if written.startswith("Optional of "):
        return written
    return None if keeps_optional_form(annotation, holds_object=True) else f"Optional of {written}"


def _pydantic_text(cls: type) -> str | None:
    """The type for one of pydantic's own classes, such as `HttpUrl`, if its JSON is a string."""
    from pydantic import TypeAdapter

    with suppress(Exception):
        schema = TypeAdapter(cls).json_schema()
        if schema["type"] == "string":
            return {"date": "Date", "date-time": "DateTime"}.get(schema.get("format", ""), "Text")
    return None


class ToubaTypes:
    """Declares each record and enum in the module when it is first met."""

    def __init__(self, module: Module) -> None:
        self._module = module
        self._records: dict[Any, str] = {}

    def written(self, annotation: Any, hint: str) -> str:
        """`hint` names an enum that has no name of its own. Raises Inexpressible."""
        options = members(annotation)
        types = {self._of_member(it, hint) for it in options if it is not NoneType}
        single = types.pop() if len(types) == 1 else "Json"
        is_optional = NoneType in options and len(options) > 1
        return f"Optional of {single}" if is_optional else single

    def _of_member(self, member: Any, hint: str) -> str:
        cls, parts = class_of(member), get_args(member)
        if member in (Any, object) or isinstance(member, TypeVar):
            return "Json"
        if get_origin(member) is Literal:
            return self._of_literal(parts, hint)
        if issubclass(cls, Flag):  # Its members combine, which an enum's cannot.
            return "Int"
        if issubclass(cls, Enum):
            is_texts = all(isinstance(it.value, str) for it in cls)
            return self._enum([it.value if is_texts else it.name for it in cls], cls.__name__)
        if is_root_model(cls):
            return "Json"
        if has_attributes(cls) or is_typed_dict(cls):
            return self._records.get(member) or self._of_record(member)
        if scalar := next((it for base, it in _SCALARS.items() if issubclass(cls, base)), None):
            return scalar
        if is_pydantic_type(cls) and (text := _pydantic_text(cls)):
            return text
        if is_plain_mapping(cls):
            key, item = parts if len(parts) == 2 else (str, Any)
            if self.written(key, hint) in ("Text", "Json"):
                return f"Map of {self.written(item, hint)}"
        elif cls is tuple and parts and parts[-1] is not Ellipsis:
            for part in parts:
                self.written(part, hint)
            return "List of Json"
        elif cls in (*LIST_CLASSES, tuple, deque) or issubclass(cls, Set):
            return f"List of {self.written(parts[0] if parts else Any, hint)}"
        shown = member.__name__ if isinstance(member, type) else _MODULE.sub("", str(member))
        raise Inexpressible(f"`{shown}` has no Touba type")

    def _of_literal(self, values: tuple[Any, ...], hint: str) -> str:
        if all(type(it) is str for it in values):
            return self._enum(list(values), hint)
        kinds = {self.written(type(it), hint) for it in values}
        return kinds.pop() if len(kinds) == 1 else "Json"

    def _enum(self, forms: list[str], hint: str) -> str:
        if not forms:
            raise Inexpressible(f"`{hint}` has no members")
        return self._module.declare(enum_of(forms), hint)

    def _of_record(self, member: Any) -> str:
        cls, theirs = class_of(member), fields_of(member)
        if not theirs:
            return "Json"
        before = dict(self._records)
        hint = "_".join(class_of(it).__name__ for it in (*get_args(member), member))
        name = self._records[member] = self._module.claim(hint)
        try:
            fields = tuple(self._of_field(cls, key, it) for key, it in theirs.items())
        except Inexpressible as why:
            self._records = before  # Those that were met since may hold this one.
            raise Inexpressible(f"{why}, in `{cls.__name__}`") from None
        self._records[member] = self._module.declare(Declaration("type", fields), name, name)
        return self._records[member]

    def _of_field(self, cls: type, name: str, field: ClassField) -> Member:
        written = self.written(field.annotation, name)
        if is_typed_dict(cls) and field.has_default:
            written = or_absent(written, field.annotation) or written
        return Member(checked_name(name), written, field.description)

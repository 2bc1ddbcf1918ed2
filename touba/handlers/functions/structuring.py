"""Building a function's own classes from plain values. Imported only if a function has any."""

import inspect
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from enum import Enum
from functools import cache
from pathlib import PurePath
from types import NoneType
from typing import Any, get_args
from uuid import UUID

import attrs
from cattrs import Converter
from cattrs.cols import list_structure_factory
from cattrs.gen import make_dict_structure_fn_from_attrs

from touba.handlers.functions.annotations import (
    ClassField,
    class_of,
    fields_of,
    has_attributes,
    is_pydantic_type,
    is_typed_dict,
    members,
)

_Hook = Callable[[Any, Any], Any]
_JSON_CLASSES = (str, int, float, bool, NoneType, list, dict)


def builder(annotation: Any) -> Callable[[Any], Any]:
    """Raises if cattrs cannot read the annotation."""
    converter = Converter(detailed_validation=False, structure_fallback_factory=lambda _: _same)
    converter.register_structure_hook(Enum, _member)
    # The guard has checked these, and cattrs would turn any value at all into a str or a bool.
    for scalar in (str, int, float, bool):
        converter.register_structure_hook(scalar, _same)
    for calendar in (date, datetime, time):
        converter.register_structure_hook(calendar, lambda it, cls: cls.fromisoformat(it))
    converter.register_structure_hook(Decimal, lambda it, _: Decimal(str(it)))
    for called in (UUID, PurePath):
        converter.register_structure_hook(called, lambda it, cls: cls(it))
    converter.register_structure_hook_factory(
        lambda it: has_attributes(class_of(it)), lambda it: _class_hook(it, converter)
    )
    converter.register_structure_hook_factory(
        lambda it: is_pydantic_type(class_of(it)), _pydantic_hook
    )
    converter.register_structure_hook_factory(
        lambda it: class_of(it) in (Iterable, Collection),
        lambda it: list_structure_factory(it, converter),
    )
    converter.register_structure_hook_func(
        lambda it: len(members(it)) > 1,
        lambda it, union: _first_that_fits(converter, it, members(union)),
    )
    hook = converter.get_structure_hook(annotation)
    return lambda value: hook(value, annotation)


def _pydantic_hook(annotation: Any) -> _Hook:
    from pydantic import TypeAdapter  # The function's own module has imported it already.

    validate = TypeAdapter(annotation).validate_python
    return lambda value, _: validate(value, strict=False)


def _class_hook(annotation: Any, converter: Converter) -> _Hook:
    cls: Any = class_of(annotation)

    @cache  # Made late, since classes may hold each other.
    def hook() -> _Hook:
        bound = {it.__name__: Any for it in getattr(cls, "__parameters__", ())}
        return make_dict_structure_fn_from_attrs(
            _attributes(cls, fields_of(annotation)), cls, converter, bound, _cattrs_use_alias=True
        )

    return lambda value, _: hook()(value, cls)


def _attributes(cls: Any, fields: dict[str, ClassField]) -> list["attrs.Attribute[Any]"]:
    """cattrs' own reading misses a quoted name in `list["Tree"]`, and fails on an unknown one."""
    if attrs.has(cls):
        return [it.evolve(type=fields[it.name].annotation) for it in attrs.fields(cls)]
    alike = {
        name: attrs.field(
            type=it.annotation, default=None if it.has_default else attrs.NOTHING, alias=name
        )
        for name, it in fields.items()
        if name in inspect.signature(cls).parameters
    }
    return list(attrs.fields(attrs.make_class("Alike", alike, kw_only=True)))


def _same(value: Any, annotation: Any) -> Any:
    # cattrs finds this hook for an enum that is also a str or an int.
    is_enum = isinstance(annotation, type) and issubclass(annotation, Enum)
    return _member(value, annotation) if is_enum else value


def _member(value: Any, cls: type[Enum]) -> Enum:
    try:
        return cls(value)
    except ValueError:
        return cls[value]


def _first_that_fits(converter: Converter, value: Any, options: list[Any]) -> Any:
    if type(value) in options or (type(value) is int and float in options):
        return value
    options = [it for it in options if it is not NoneType]
    if len(options) == 1:
        return converter.structure(value, options[0])
    for option in sorted(options, key=lambda it: _keys_lost(value, class_of(it))):
        if _could_hold(option, value):
            with suppress(Exception):
                return converter.structure(value, option)
    raise ValueError("no member of the union fits")


def _could_hold(option: Any, value: Any) -> bool:
    cls = class_of(option)
    if cls in _JSON_CLASSES:
        return isinstance(value, cls)
    # A text is iterable, but is no collection of its letters.
    return not (get_args(option) and issubclass(cls, Iterable) and isinstance(value, str))


def _keys_lost(value: Any, cls: type) -> int:
    if not isinstance(value, dict) or not (has_attributes(cls) or is_typed_dict(cls)):
        return 0
    return len(value.keys() - {it.key for it in fields_of(cls).values()})

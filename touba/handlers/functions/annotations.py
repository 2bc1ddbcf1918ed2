"""Reading the annotations of users' functions and classes."""

import dataclasses
import inspect
import sys
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, MutableSequence, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Annotated, Any, NamedTuple, TypeVar, get_args, get_origin

import attrs

LIST_CLASSES = (list, Sequence, MutableSequence, Collection, Iterable)
"""The annotations that a list meets."""


class ClassField(NamedTuple):
    annotation: Any
    has_default: bool
    key: str
    """Its name in the dict from which the class is built."""
    description: str = ""


def resolved(annotation: Any, names: dict[str, Any]) -> Any:
    """Without forward references. One that is absent or cannot be resolved is `Any`."""
    if annotation is inspect.Parameter.empty:
        return Any
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    try:
        return typing.get_type_hints(holder, names, {}, include_extras=True)["it"]
    except Exception:
        return Any


def names_seen_by(function: Callable[..., Any]) -> dict[str, Any]:
    """The names that its annotations may use, whatever kind of callable it is."""
    target: Any = function
    while isinstance(target := inspect.unwrap(target), partial):
        target = target.func
    if not inspect.isroutine(target):
        target = getattr(target, "__init__" if isinstance(target, type) else "__call__")
    names = dict(getattr(inspect.unwrap(target), "__globals__", {}))
    with suppress(TypeError, ValueError):  # It is built in, or a variable has no value yet.
        names |= inspect.getclosurevars(target).nonlocals
    return names


def members(annotation: Any) -> list[Any]:
    """The members of a union, or else the one type, with aliases and qualifiers taken off."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return [member for part in parts for member in members(part)]
    if origin in (Annotated, typing.Required, typing.NotRequired, typing.Final):
        return members(parts[0])
    if isinstance(annotation, typing.NewType):
        return members(annotation.__supertype__)
    if type(annotation).__name__ == "TypeAliasType":
        return members(annotation.__value__)
    return [types.NoneType if annotation is None else annotation]


def admits_none(annotation: Any) -> bool:
    return types.NoneType in members(annotation)


def class_of(member: Any) -> type:
    """`list` for `list[int]`, and `object` for what is no class."""
    origin = get_origin(member) or member
    return origin if isinstance(origin, type) and origin is not Any else object


def is_typed_dict(cls: type) -> bool:
    return hasattr(cls, "__required_keys__")  # True of `typing_extensions`' own, too.


def is_plain_mapping(cls: type) -> bool:
    return issubclass(cls, Mapping) and not is_typed_dict(cls)


def is_model(cls: type) -> bool:
    """Whether it is a pydantic model, without importing pydantic."""
    return hasattr(cls, "model_validate") and hasattr(cls, "model_fields")


def is_root_model(cls: type) -> bool:
    return is_model(cls) and getattr(cls, "__pydantic_root_model__", False)


def is_pydantic_type(cls: type) -> bool:
    """A model, or a class such as `HttpUrl` that pydantic knows how to build."""
    has_schema = hasattr(cls, "__get_pydantic_core_schema__")
    return is_model(cls) or (has_schema and not has_attributes(cls))


def is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def has_attributes(cls: type) -> bool:
    """Whether its instances are records."""
    return dataclasses.is_dataclass(cls) or attrs.has(cls) or is_model(cls) or is_named_tuple(cls)


def fields_of(member: Any) -> dict[str, ClassField]:
    """By attribute, for a TypedDict or a class that `has_attributes`. It may be generic."""
    cls: Any = class_of(member)
    fields = _fields_of(cls)
    if not (variables := getattr(cls, "__parameters__", ())):
        return fields
    bound = dict(zip(variables, get_args(member), strict=False))
    return {
        name: it._replace(annotation=_filled(it.annotation, bound)) for name, it in fields.items()
    }


def _filled(annotation: Any, bound: Mapping[Any, Any]) -> Any:
    if isinstance(annotation, TypeVar):
        return bound.get(annotation, Any)
    variables = getattr(annotation, "__parameters__", ()) if get_origin(annotation) else ()
    return annotation[tuple(bound.get(it, Any) for it in variables)] if variables else annotation


@lru_cache(maxsize=1024)
def _fields_of(cls: Any) -> dict[str, ClassField]:
    if is_model(cls):
        return {name: _model_field(name, it) for name, it in cls.model_fields.items()}
    hints = {
        name: resolved(annotation, _names_of_class(owner))
        for owner in reversed(cls.__mro__)
        for name, annotation in inspect.get_annotations(owner).items()
    }
    if is_typed_dict(cls):
        return {
            name: ClassField(hint, _may_be_left_out(cls, name, hint), name)
            for name, hint in hints.items()
        }
    if is_named_tuple(cls):
        defaults = {name: name in cls._field_defaults for name in cls._fields}
    elif attrs.has(cls):
        return {
            it.name: ClassField(hints.get(it.name, Any), it.default is not attrs.NOTHING, it.alias)
            for it in attrs.fields(cls)
        }
    else:
        defaults = {
            it.name: not (it.default is it.default_factory is dataclasses.MISSING)
            for it in dataclasses.fields(cls)
        }
    return {name: ClassField(hints.get(name, Any), it, name) for name, it in defaults.items()}


def _names_of_class(cls: type) -> dict[str, Any]:
    module = sys.modules.get(cls.__module__)
    nested = {name: it for name, it in vars(cls).items() if isinstance(it, type)}
    return {**(vars(module) if module else {}), **nested, cls.__name__: cls}


def _may_be_left_out(cls: Any, name: str, hint: Any) -> bool:
    # The class itself misjudges a qualifier that was written inside a string.
    qualifier = get_origin(hint)
    return qualifier is typing.NotRequired or (
        qualifier is not typing.Required and name not in cls.__required_keys__
    )


def _model_field(name: str, field: Any) -> ClassField:
    key = field.validation_alias if isinstance(field.validation_alias, str) else name
    return ClassField(field.annotation, not field.is_required(), key, field.description or "")

"""Strict decoding of JSON into attrs classes: no coercion, and every fault with its path.

A shape is an attrs class, a scalar type, `Literal`, `tuple[X, ...]`, `dict[K, X]`, `Any`, a union,
or one of those `Annotated` with `Rule`s. Classes in a union are told apart by a `kind` key.
"""

import re
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import attrs

from touba.diagnostics import did_you_mean, nearest
from touba.documents.json_text import JsonPath

T = TypeVar("T")

MAX_FAULTS = 100
_SCALARS: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    types.NoneType: "null",
}


class Rule(NamedTuple):
    """A further condition on a decoded value."""

    expected: str
    holds: Callable[[Any], object]
    schema: Mapping[str, Any] = {}
    """The same condition as JSON Schema keywords, where it can be said."""

    def __hash__(self) -> int:
        # `Annotated[X, rule] | None` hashes the rule, and a schema is a dict.
        return hash(self.expected)


class Fault(NamedTuple):
    path: JsonPath
    message: str
    help: str | None = None
    tolerated: bool = False


class _GiveUp(Exception):
    """So many faults that listing more would help nobody."""


class Faults(list[Fault]):
    refused = 0

    def add(self, path: JsonPath, message: str, help: str | None = None) -> None:
        self.append(Fault(path, message, help))
        self.refused += 1
        if self.refused >= MAX_FAULTS:
            raise _GiveUp


Decoder = Callable[[Any, JsonPath, Faults], Any]


def kind_tag(cls: type) -> str:
    """A class's `kind` in JSON: its own `kind` attribute, or else its name in snake case."""
    return getattr(cls, "kind", None) or re.sub(r"(?<!^)(?=[A-Z])", "_", cls.__name__).lower()


class Shapes:
    """Builds each shape's decoder on first use.

    `custom` supplies decoders of its own. `stricter` replaces the annotations of fields, keyed by
    `(class, field name)` or by the name alone.
    """

    def __init__(
        self, custom: Mapping[Any, Decoder] | None = None, stricter: Mapping[Any, Any] | None = None
    ) -> None:
        self._decoders: dict[Any, Decoder] = dict(custom or {})
        self._stricter = stricter or {}

    def decode(self, shape: type[T], value: Any) -> tuple[T | None, list[Fault]]:
        """The decoded value, or None when a fault is not tolerated, with every fault."""
        faults = Faults()
        try:
            decoded = self._decoder(shape)(value, (), faults)
        except _GiveUp:
            decoded = None
        return (None if faults.refused else decoded), faults

    def _decoder(self, shape: Any) -> Decoder:
        origin, parts = typing.get_origin(shape), typing.get_args(shape)
        if origin is Annotated:
            return _ruled(self._decoder(parts[0]), parts[1:])
        if shape in self._decoders:
            return self._decoders[shape]
        if shape is Any:
            return lambda value, path, faults: value
        if origin is Literal:
            return _choice(parts)
        if origin is tuple:
            return _sequence(self._decoder(parts[0]))
        if origin is dict:
            return _mapping(self._decoder(parts[0]), self._decoder(parts[1]))
        if origin in (typing.Union, types.UnionType):
            return self._union(parts)
        if shape in _SCALARS:
            return _scalar((shape,))
        return self._decoders.setdefault(shape, self._object(shape))

    def _union(self, members: tuple[Any, ...]) -> Decoder:
        if all(isinstance(member, type) and member in _SCALARS for member in members):
            return _scalar(members)
        present = [member for member in members if member is not types.NoneType]
        decoder = self._decoder(present[0]) if len(present) == 1 else self.tagged(present)
        if len(present) == len(members):
            return decoder
        return lambda value, path, faults: None if value is None else decoder(value, path, faults)

    def tagged(self, classes: Iterable[type]) -> Decoder:
        by_kind = {kind_tag(cls): self._decoder(cls) for cls in classes}
        check_kind = _choice(tuple(by_kind))

        def decode(value: Any, path: JsonPath, faults: Faults) -> Any:
            if type(value) is not dict:
                return faults.add(path, "expected an object")
            rest = dict(value)
            kind = check_kind(rest.pop("kind", None), (*path, "kind"), faults)
            return kind and by_kind[kind](rest, path, faults)

        return decode

    def _object(self, cls: Any) -> Decoder:
        fields: dict[str, Decoder] = {}
        required = [it.name for it in attrs.fields(cls) if it.default is attrs.NOTHING]
        tolerant = getattr(cls, "tolerates_unknown_keys", False)

        def decode(value: Any, path: JsonPath, faults: Faults) -> Any:
            if type(value) is not dict:
                return faults.add(path, "expected an object")
            if not fields:  # Built late, since shapes may be recursive.
                fields.update(self._fields(cls))
            before, decoded = faults.refused, {}
            for key, item in value.items():
                if key in fields:
                    decoded[key] = fields[key](item, (*path, key), faults)
                elif path or key != "$schema":
                    _unknown_key(
                        key, [it for it in fields if it not in value], path, faults, tolerant
                    )
            for key in required:
                if key not in value:
                    faults.add(path, f'the key "{key}" is missing', "Add it.")
            return cls(**decoded) if faults.refused == before else None

        return decode

    def _fields(self, cls: Any) -> dict[str, Decoder]:
        stricter = self._stricter.get
        return {
            name: self._decoder(stricter((cls, name)) or stricter(name) or annotation)
            for name, annotation in _annotations(cls).items()
        }


@cache
def _annotations(cls: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {field.name: hints[field.name] for field in attrs.fields(cls)}


def _unknown_key(
    key: str, unused: list[str], path: JsonPath, faults: Faults, tolerant: bool
) -> None:
    # Even a tolerant shape refuses a near miss: a misspelt key could silently remove a gate.
    if not tolerant or nearest(key, unused):
        others = f"Remove it, or use one of: {', '.join(unused)}." if unused else "Remove it."
        faults.add((*path, key), "unknown key", did_you_mean(key, unused) or others)
    elif len(faults) < MAX_FAULTS:
        faults.append(Fault((*path, key), "unknown key, ignored", "Remove it.", tolerated=True))


def _scalar(kinds: tuple[type, ...]) -> Decoder:
    accepted = {*kinds, int} if float in kinds else set(kinds)
    named = [kind for kind in kinds if kind is not int or float not in kinds]
    expected = " or ".join(_SCALARS[kind] for kind in named)

    def decode(value: Any, path: JsonPath, faults: Faults) -> Any:
        if type(value) in accepted:
            return value
        if int in accepted and type(value) is float and value.is_integer():
            return int(value)
        return faults.add(path, f"expected {expected}")

    return decode


def _choice(options: tuple[str, ...]) -> Decoder:
    expected = ", ".join(f'"{option}"' for option in options)

    def decode(value: Any, path: JsonPath, faults: Faults) -> Any:
        if value in options:
            return value
        help = did_you_mean(value, options) if type(value) is str else None
        return faults.add(path, f"expected {'one of ' * (len(options) > 1)}{expected}", help)

    return decode


def _sequence(item: Decoder) -> Decoder:
    def decode(value: Any, path: JsonPath, faults: Faults) -> Any:
        if type(value) is not list:
            return faults.add(path, "expected a list")
        items = []  # A comprehension would cost deep documents a stack frame at each level.
        for index, it in enumerate(value):
            items.append(item(it, (*path, index), faults))
        return tuple(items)

    return decode


def _mapping(key: Decoder, item: Decoder) -> Decoder:
    def decode(value: Any, path: JsonPath, faults: Faults) -> Any:
        if type(value) is not dict:
            return faults.add(path, "expected an object")
        return {
            key(name, (*path, name), faults): item(it, (*path, name), faults)
            for name, it in value.items()
        }

    return decode


def _ruled(inner: Decoder, rules: tuple[Rule, ...]) -> Decoder:
    def decode(value: Any, path: JsonPath, faults: Faults) -> Any:
        before = faults.refused
        decoded = inner(value, path, faults)
        for rule in rules:
            if faults.refused == before and not rule.holds(decoded):
                faults.add(path, f"expected {rule.expected}")
        return decoded

    return decode

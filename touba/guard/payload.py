"""A manifest's payload constraints."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import attrs

from touba.air.decimals import as_decimal, comparable
from touba.air.definitions import Program, Tool
from touba.air.refs import APPROVAL, BOOLEAN, DECIMAL, JSON, MapType, OptionalType, TypeRef, name_of
from touba.air.types import is_within, record_of
from touba.diagnostics import did_you_mean
from touba.host.manifest import PayloadConstraints, PayloadRule

_MISSING = object()

Shape = Tool | TypeRef
"""A tool stands for the object of its arguments."""


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _is_filled(value: Any) -> bool:
    return type(value) is str and bool(value.strip())


def _is_among(value: Any, allowed: tuple[Any, ...]) -> bool:
    # In Python, True == 1.
    return any(value == it and (type(value) is bool) == (type(it) is bool) for it in allowed)


CONSTRAINTS: dict[str, Callable[[Any, Any], bool]] = {
    "non_empty": lambda value, wanted: not wanted or _is_filled(value),
    "max_length": lambda value, most: (
        type(value) is str and len(value.encode("utf-16-le")) // 2 <= most
    ),
    "min": lambda value, least: _is_number(value) and value >= least,
    "max": lambda value, most: _is_number(value) and value <= most,
    "allowed_values": _is_among,
    "min_items": lambda value, least: type(value) is list and len(value) >= least,
    "max_items": lambda value, most: type(value) is list and len(value) <= most,
}


_DECIMAL_CONSTRAINTS = CONSTRAINTS | {
    "min": lambda value, least: is_within(value, least, None),
    "max": lambda value, most: is_within(value, None, most),
    "allowed_values": lambda value, allowed: any(
        it is not None and comparable(it) == comparable(value) for it in map(as_decimal, allowed)
    ),
}


def violation(
    rules: Mapping[str, PayloadRule], root: Any, shape: Shape, program: Program
) -> str | None:
    """The first constraint that a value breaks, in words that do not repeat the value."""
    for path, rule in rules.items():
        value = root
        reached: Shape | None = shape
        for name in _names(path):
            value = value.get(name, _MISSING) if type(value) is dict else _MISSING
            reached = _member(reached, name, program)
        if value is _MISSING:
            return f"there is nothing at `{path}`"
        if isinstance(reached, MapType):
            value = list(value)
        constraints = _DECIMAL_CONSTRAINTS if reached == DECIMAL else CONSTRAINTS
        for name, bound in attrs.asdict(rule, recurse=False).items():
            if bound is not None and not constraints[name](value, bound):
                return f"`{path}` breaks `{name}`"
    return None


def _member(parent: Shape | None, name: str, program: Program) -> TypeRef | None:
    if isinstance(parent, Tool):
        return next((it.type for it in parent.takes if it.name == name), None)
    if isinstance(parent, MapType):
        return parent.item
    return ((parent and _members(parent, program)) or {}).get(name)


def impossible_paths(
    constraints: PayloadConstraints, tool: Tool, program: Program
) -> Iterator[tuple[str, str | None]]:
    """Each path that no value of the tool's types has, with a guess at the name that was meant."""
    sides = (
        ("arguments", constraints.input, {it.name: it.type for it in tool.takes}),
        ("result", constraints.output, _members(tool.gives, program)),
    )
    for side, rules, root in sides:
        for path in rules:
            members = root
            for name in _names(path):
                if members is not None and name not in members:
                    problem = f"there is never a `{path}` in the {side} of tool {name_of(tool.ref)}"
                    yield problem, did_you_mean(name, members)
                    break
                members = members and _members(members[name], program)


def _members(type_ref: TypeRef, program: Program) -> dict[str, TypeRef] | None:
    """The types under each key of a value, or None where any key may be there."""
    if isinstance(type_ref, OptionalType):
        return {"present": BOOLEAN, "value": type_ref.item}
    if type_ref in (APPROVAL, JSON) or isinstance(type_ref, MapType):
        return None
    record = record_of(program, type_ref)
    return {it.name: it.type for it in record.fields} if record else {}


def _names(path: str) -> list[str]:
    return [] if path == "$" else path.split(".")

"""A manifest's payload constraints."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from touba.host.manifest import PayloadRule

_MISSING = object()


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


def violation(rules: Mapping[str, PayloadRule], root: Any) -> str | None:
    """The first constraint that a value breaks, in words that do not repeat the value."""
    for path, rule in rules.items():
        value = root
        for name in path.split(".") if path != "$" else ():
            value = value.get(name, _MISSING) if type(value) is dict else _MISSING
        if value is _MISSING:
            return f"there is nothing at `{path}`"
        for name, bound in attrs.asdict(rule, recurse=False).items():
            if bound is not None and not CONSTRAINTS[name](value, bound):
                return f"`{path}` breaks `{name}`"
    return None

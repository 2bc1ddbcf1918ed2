"""The base of AIR's classes."""

from typing import Any

from attrs import fields


class Node:
    """One `repr` serves all. Generating one for each class slows the start of every command."""

    __slots__ = ()

    def __repr__(self: Any) -> str:
        parts = (f"{it.name}={getattr(self, it.name)!r}" for it in fields(type(self)))
        return f"{type(self).__name__}({', '.join(parts)})"

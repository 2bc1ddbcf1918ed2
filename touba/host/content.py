"""A manifest's `content` path: where in a call the stored or recalled Text is."""

from collections.abc import Iterator
from typing import Any

from attrs import frozen

from touba.air.definitions import Program, Tool
from touba.air.refs import (
    TEXT,
    Container,
    DeclaredType,
    ListType,
    MapType,
    MemoryAccess,
    OptionalType,
    TypeRef,
    type_name,
)
from touba.air.types import record_of
from touba.diagnostics import did_you_mean
from touba.host.manifest import Binding


class BadContentPath(Exception):
    """Holds a message and a help line."""


@frozen
class ContentPath:
    in_arguments: bool
    steps: tuple[str | Container, ...]
    """Field names, and a container where the path passes through one."""

    def texts(self, root: Any) -> Iterator[str]:
        values = [root]
        for step in self.steps:
            if isinstance(step, ListType):
                values = [item for items in values for item in items]
            elif isinstance(step, MapType):
                values = [item for items in values for item in items.values()]
            elif isinstance(step, OptionalType):
                values = [it["value"] for it in values if it["present"]]
            else:
                values = [it[step] for it in values]
        return iter(values)


def content_paths(
    tool: Tool, binding: Binding, need: MemoryAccess, program: Program
) -> list[ContentPath]:
    """Where one access of a tool carries the content whose digests are recorded."""
    grants = (it for it in binding.memories if (it.ref, it.access) == (need.ref, need.access))
    return [content_path(it.content, tool, program) for it in grants if it.content]


def content_path(written: str, tool: Tool, program: Program) -> ContentPath:
    root, *names = written.split(".")
    steps: list[str | Container] = []
    reached = None if root == "arguments" else _open(tool.gives, steps)
    for name in names:
        record = record_of(program, reached) if isinstance(reached, DeclaredType) else None
        members = record.fields if record else ()
        types = {it.name: it.type for it in (tool.takes if reached is None else members)}
        if name not in types:
            raise BadContentPath(f"there is no `{name}` on this path", did_you_mean(name, types))
        steps.append(name)
        reached = _open(types[name], steps)
    if reached != TEXT:
        ending = "the arguments" if reached is None else type_name(reached)
        raise BadContentPath(f"this path ends at {ending}", "Continue it to a Text field.")
    return ContentPath(root == "arguments", tuple(steps))


def _open(type_ref: TypeRef, steps: list[str | Container]) -> TypeRef:
    while isinstance(type_ref, Container):
        steps.append(type_ref)
        type_ref = type_ref.item
    return type_ref

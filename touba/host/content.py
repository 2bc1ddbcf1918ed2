"""Where in a call the stored or recalled content is: by a `content` path, or as the store knows."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import orjson
from attrs import frozen

from touba.air.definitions import Program, Tool
from touba.air.refs import (
    JSON,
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
from touba.host.handler_specs import StoreSpec
from touba.host.manifest import Binding


class BadContentPath(Exception):
    """Holds a message and a help line."""


@frozen
class ContentPath:
    in_arguments: bool
    steps: tuple[str | Container, ...]
    """Field names, and a container where the path passes through one."""
    texts_of: Callable[[Any], Iterable[str]] | None = None
    """For a path that ends at a whole value, and not at Text."""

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
        if self.texts_of:
            return (text for it in values for text in self.texts_of(it))
        return iter(values)


def content_paths(
    tool: Tool, binding: Binding, need: MemoryAccess, program: Program
) -> list[ContentPath]:
    """Where one access of a tool carries the content whose digests are recorded."""
    grants = (it for it in binding.memories if (it.ref, it.access) == (need.ref, need.access))
    paths = [content_path(it.content, tool, program) for it in grants if it.content]
    if isinstance(binding.handler, StoreSpec):
        paths.append(_stored_content(tool, need, program))
    return paths


def _stored_content(tool: Tool, need: MemoryAccess, program: Program) -> ContentPath:
    if need.access == "read" and isinstance(tool.gives, Container):
        return ContentPath(False, (tool.gives,), partial(_texts, tool.gives.item, program))
    for parameter in tool.takes:
        if parameter.name == "value":
            return ContentPath(True, ("value",), partial(_texts, parameter.type, program))
    return ContentPath(True, (), lambda _: ())  # A deletion is known to carry nothing.


def _texts(value_type: TypeRef, program: Program, value: Any) -> Iterator[str]:
    """The whole value links a write to its reads, and each Text in it can be asked for alone."""
    yield whole_text(value)
    if type(value) is not str:
        leaves = leaves_of(value, value_type, program)
        yield from (it for leaf_type, it in leaves if leaf_type is TEXT and it)


def whole_text(value: Any) -> str:
    """What a stored value's digest is taken of: a string itself, or else its sorted JSON."""
    return (
        value if type(value) is str else orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
    )


def leaves_of(value: Any, value_type: TypeRef, program: Program) -> Iterator[tuple[TypeRef, Any]]:
    """Each scalar of a valid value. Inside Json, a string is Text; a key of data is only Json."""
    pending = [(value_type, value)]
    while pending:
        part_type, part = pending.pop()
        inner = part_type.item if isinstance(part_type, Container) else JSON
        if isinstance(part_type, OptionalType):
            pending += [(inner, part["value"])] if part["present"] else []
        elif record := record_of(program, part_type):
            pending += ((it.type, part[it.name]) for it in record.fields)
        elif type(part) is list:
            pending += ((inner, item) for item in part)
        elif type(part) is dict:
            yield from ((JSON, key) for key in part)
            pending += ((inner, item) for item in part.values())
        else:
            yield TEXT if part_type is JSON and type(part) is str else part_type, part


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

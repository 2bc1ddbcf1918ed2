"""A manifest's `content` path: where in a call the stored or recalled Text is."""

from collections.abc import Iterator
from typing import Any

from attrs import frozen

from touba.air.definitions import Program, Record, Tool
from touba.air.refs import LIST, OPTIONAL, TEXT, MemoryAccess, type_name
from touba.diagnostics import did_you_mean
from touba.host.manifest import Binding


class BadContentPath(Exception):
    """Holds a message and a help line."""


@frozen
class ContentPath:
    in_arguments: bool
    steps: tuple[str, ...]
    """Field names, and LIST or OPTIONAL where the path passes through one."""

    def texts(self, root: Any) -> Iterator[str]:
        values = [root]
        for step in self.steps:
            if step == LIST:
                values = [item for items in values for item in items]
            elif step == OPTIONAL:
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
    steps: list[str] = []
    reached = "arguments" if root == "arguments" else _open(tool.gives, steps)
    for name in names:
        record = program.definitions.get(reached)
        members = record.fields if isinstance(record, Record) else ()
        types = {it.name: it.type for it in (tool.takes if reached == "arguments" else members)}
        if name not in types:
            raise BadContentPath(f"there is no `{name}` on this path", did_you_mean(name, types))
        steps.append(name)
        reached = _open(types[name], steps)
    if reached != TEXT:
        ending = "the arguments" if reached == "arguments" else type_name(reached)
        raise BadContentPath(f"this path ends at {ending}", "Continue it to a Text field.")
    return ContentPath(root == "arguments", tuple(steps))


def _open(type_ref: str, steps: list[str]) -> str:
    while type_ref.startswith((LIST, OPTIONAL)):
        steps.append(LIST if type_ref.startswith(LIST) else OPTIONAL)
        type_ref = type_ref.removeprefix(steps[-1])
    return type_ref

"""The `handler` of a manifest binding: what runs when a tool is called."""

from typing import Annotated, ClassVar

from attrs import frozen

from touba.host.scalars import NO_NUL, Text, pattern

Argument = Annotated[str, NO_NUL]


@frozen
class ProcessSpec:
    kind: ClassVar[str] = "process"
    command: Text
    args: tuple[Argument, ...]
    cwd: Text | None = None


@frozen
class WorkerSpec:
    kind: ClassVar[str] = "worker"
    command: Text
    args: tuple[Argument, ...]
    cwd: Text | None = None


@frozen
class PythonSpec:
    kind: ClassVar[str] = "python"
    function: Annotated[str, pattern("`module:function`", r"\w+(?:\.\w+)*:\w+")]


@frozen
class McpSpec:
    kind: ClassVar[str] = "mcp"
    command: Text
    args: tuple[Argument, ...]
    tool: Text
    cwd: Text | None = None


HandlerSpec = ProcessSpec | WorkerSpec | PythonSpec | McpSpec

"""The `handler` of a manifest binding: what runs when a tool is called."""

from typing import Annotated, ClassVar, Literal

from attrs import Factory, frozen

from touba.documents.leaks import looks_secret, names_a_secret
from touba.documents.shapes import Rule
from touba.host.scalars import NO_NUL, Text, pattern

Argument = Annotated[str, NO_NUL]

_NO_SECRET = "no secret here; grant it through `secrets` instead"
Environment = dict[
    Annotated[
        str,
        pattern("the name of an environment variable", "[A-Za-z_][A-Za-z0-9_]*"),
        Rule(_NO_SECRET, lambda name: not names_a_secret(name)),
    ],
    Annotated[str, NO_NUL, Rule(_NO_SECRET, lambda value: not looks_secret(value))],
]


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
    env: Environment = Factory(dict)
    names: dict[Text, str] = Factory(dict)
    """The server's spelling of each parameter, field or enum member that it spells differently."""


@frozen
class SuppliedSpec:
    """The application passes the function, with `tools=`."""

    kind: ClassVar[str] = "supplied"


StoreOperation = Literal["get", "list", "search", "put", "append", "delete"]


@frozen
class StoreSpec:
    kind: ClassVar[str] = "store"
    operation: StoreOperation


HandlerSpec = ProcessSpec | WorkerSpec | PythonSpec | McpSpec | SuppliedSpec | StoreSpec

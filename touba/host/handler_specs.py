"""The `handler` of a manifest binding: what runs when a tool is called."""

from typing import Annotated, ClassVar, Literal

from attrs import Factory, frozen

from touba.documents.leaks import looks_secret, names_a_secret
from touba.documents.shapes import Rule
from touba.host.scalars import NO_NUL, Handle, Text, pattern

OWN_PYTHON = ("python", "python3")
"""The commands that stand for the interpreter that runs Touba."""

Argument = Annotated[str, NO_NUL]
FunctionPath = Annotated[str, pattern("`module:function`", r"\w+(?:\.\w+)*:\w+")]

_NO_SECRET = "no secret here; grant it through `secrets` instead"
Environment = dict[
    Annotated[
        str,
        pattern("the name of an environment variable", "[A-Za-z_][A-Za-z0-9_]*"),
        Rule(_NO_SECRET, lambda name: not names_a_secret(name)),
    ],
    Annotated[str, NO_NUL, Rule(_NO_SECRET, lambda value: not looks_secret(value))],
]
Url = Annotated[
    str,
    pattern("an http or https URL with no user or password", r"https?://[^\s/@?#]+(?:[/?]\S*)?"),
    NO_NUL,
    Rule("no secret here; name its handle in `bearer` instead", lambda url: not looks_secret(url)),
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
    command: Text | None = None
    args: tuple[Argument, ...] = ()
    cwd: Text | None = None
    function: FunctionPath | None = None


@frozen
class PythonSpec:
    kind: ClassVar[str] = "python"
    function: FunctionPath


@frozen
class McpSpec:
    kind: ClassVar[str] = "mcp"
    tool: Text
    command: Text | None = None
    args: tuple[Argument, ...] = ()
    cwd: Text | None = None
    env: Environment = Factory(dict)
    url: Url | None = None
    bearer: Handle | None = None
    on_error: Literal["unknown"] | None = None
    """With `unknown`, an error from a tool that can write is an uncertain write."""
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


def _given(key: str) -> dict[str, object]:
    return {"required": [key], "properties": {key: {"type": "string"}}}


def _exactly_one(first: str, second: str) -> Rule:
    return Rule(
        f"exactly one of `{first}` and `{second}`",
        lambda spec: (getattr(spec, first) is None) != (getattr(spec, second) is None),
        {"oneOf": [_given(first), _given(second)]},
    )


def _only_with(needed: str, *keys: str) -> Rule:
    listed = ", ".join(f"`{key}`" for key in keys)
    return Rule(
        f"{listed} only beside `{needed}`",
        lambda spec: getattr(spec, needed) or not any(getattr(spec, key) for key in keys),
        {"dependencies": {key: [needed] for key in keys}},
    )


CheckedWorkerSpec = Annotated[
    WorkerSpec, _exactly_one("command", "function"), _only_with("command", "args")
]
CheckedMcpSpec = Annotated[
    McpSpec,
    _exactly_one("command", "url"),
    _only_with("command", "args", "cwd", "env"),
    _only_with("url", "bearer"),
]
CommandSpec = ProcessSpec | WorkerSpec | McpSpec
HandlerSpec = (
    ProcessSpec | CheckedWorkerSpec | PythonSpec | CheckedMcpSpec | SuppliedSpec | StoreSpec
)

"""Which tools fit which operation of the store."""

from collections.abc import Callable
from typing import NamedTuple

from touba.air.definitions import Tool
from touba.air.refs import BOOLEAN, INT, TEXT, Access, ListType, OptionalType, TypeRef, type_name
from touba.host.handler_specs import StoreOperation


class Signature(NamedTuple):
    mode: Access
    required: tuple[str, ...]
    optional: tuple[str, ...]
    gives: str
    accepts_result: Callable[[TypeRef], bool]


def _is_list(gives: TypeRef) -> bool:
    return isinstance(gives, ListType)


SIGNATURES: dict[StoreOperation, Signature] = {
    "get": Signature("read", ("key",), (), "Optional of T", lambda it: type(it) is OptionalType),
    "list": Signature("read", (), ("prefix", "limit"), "List of T", _is_list),
    "search": Signature("read", ("query",), ("limit",), "List of T", _is_list),
    "put": Signature("write", ("key", "value"), (), "Int", lambda it: it == INT),
    "append": Signature("append", ("value",), (), "Text", lambda it: it == TEXT),
    "delete": Signature("write", ("key",), (), "Boolean", lambda it: it == BOOLEAN),
}
_PARAMETER_TYPES = {"key": TEXT, "prefix": TEXT, "query": TEXT, "limit": INT}
"""A `value` may have any type."""


def misfit(tool: Tool, operation: StoreOperation) -> str | None:
    """Why the operation cannot serve the tool, as words that follow "it"."""
    signature, takes = SIGNATURES[operation], {it.name: it.type for it in tool.takes}
    if len(set(tool.memory_accesses)) != 1:
        return "must use one memory, in one mode"
    if (mode := tool.memory_accesses[0].access) != signature.mode:
        return f"uses its memory to `{mode}`"
    for name in signature.required:
        if name not in takes:
            return f"has no parameter `{name}`"
    for name, actual in takes.items():
        if name not in signature.required + signature.optional:
            return f"takes `{name}`, which the operation has no use for"
        expected = _PARAMETER_TYPES.get(name, actual)
        if actual != expected and (name in signature.required or actual != OptionalType(expected)):
            return f"takes `{name}` as {type_name(actual)}"
    return None if signature.accepts_result(tool.gives) else f"gives {type_name(tool.gives)}"


def fitting_operation(tool: Tool) -> StoreOperation | None:
    return next((it for it in SIGNATURES if misfit(tool, it) is None), None)


def described(operation: StoreOperation) -> str:
    def parameter(name: str) -> str:
        expected = _PARAMETER_TYPES.get(name)
        return f"`{name} as {type_name(expected) if expected else 'T'}`"

    signature = SIGNATURES[operation]
    takes = [*map(parameter, signature.required)]
    takes += (f"optionally {parameter(name)}" for name in signature.optional)
    return (
        f"A tool for `{operation}` uses one memory to `{signature.mode}`, "
        f"takes {' and '.join(takes)}, and gives `{signature.gives}`."
    )

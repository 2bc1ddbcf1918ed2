"""Translating values between their Touba form and an MCP server's, guided by their types."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import orjson

from touba.air.definitions import Enum, Field, Parameter, Program, Tool
from touba.air.refs import (
    DECIMAL,
    FLOAT,
    JSON,
    MAX_INT,
    TEXT,
    ListType,
    MapType,
    OptionalType,
    TypeRef,
    type_name,
)
from touba.air.types import enum_of, inside, record_of
from touba.dispatch.ports import HandlerFault

OTHER_KEYS = "*"
"""In `names`, this makes a Map stand for the arguments that have no parameter of their own."""

_NOT_JSON = object()


class McpResult(NamedTuple):
    structured: Any
    text: str | None
    """None when some of the content is not text."""
    schema: dict[str, Any] | None = None
    """The output schema that the server lists for the tool."""


def wrapped_schema(schema: dict[str, Any] | None) -> Any:
    """Structured content is an object, so servers put any other value under the key `result`."""
    match schema:
        case {"properties": {"result": inner, **others}, "required": ["result"]} if not others:
            return inner
    return None


class Translator:
    """What does not fit its type is passed on as it is, for the guard to refuse."""

    def __init__(self, program: Program, names: Mapping[str, str]) -> None:
        self._program = program
        self._names = names

    def arguments(self, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        written = self._members_out(tool.takes, arguments)
        if type(written.get(OTHER_KEYS)) is not dict:
            return written
        # Or a key of the Map could stand in for a pinned or a protected argument.
        declared = {self._their(it.name) for it in tool.takes}
        others = written.pop(OTHER_KEYS)
        return written | {key: it for key, it in others.items() if key not in declared}

    def result(self, tool: Tool, result: McpResult) -> Any:
        if result.structured is not None:
            if tool.gives is TEXT:
                return _as_text(result)
            return self._inward(tool.gives, self._unwrapped(tool.gives, result))
        if result.text is not None:
            return self._inward(tool.gives, self._read(tool.gives, result.text))
        raise HandlerFault(
            "ToolHandlerInvalidResponse",
            f"the MCP tool gave content other than text, which is no {type_name(tool.gives)}",
            help="Touba values are JSON: images, audio and binary resources have no form in them.",
        )

    def _unwrapped(self, gives: TypeRef, result: McpResult) -> Any:
        value, item = result.structured, inside(OptionalType, gives) or gives
        if type(value) is not dict or len(value) != 1 or record_of(self._program, gives):
            return value
        if (item is JSON or inside(MapType, item)) and wrapped_schema(result.schema) is None:
            return value
        return next(iter(value.values()))

    def _read(self, gives: TypeRef, text: str) -> Any:
        value = _NOT_JSON if gives is TEXT else _parsed(text)
        item = inside(OptionalType, gives) or gives
        # As a number, `12.50` would lose a digit, and `1` would be no enum's spelling.
        is_written = item is DECIMAL or enum_of(self._program, item)
        if value is _NOT_JSON or (is_written and isinstance(value, int | float)):
            return text
        return value

    def _their(self, name: str) -> str:
        return self._names.get(name, name)

    def _their_member(self, enum: Enum, value: str) -> str:
        return value if enum.spellings else self._their(value)

    def _members_out(
        self, members: Iterable[Field | Parameter], values: dict[str, Any]
    ) -> dict[str, Any]:
        return {
            self._their(it.name): self._outward(it.type, values[it.name])
            for it in members
            if not _is_absent(it.type, values[it.name])
        }

    def _outward(self, type_ref: TypeRef, value: Any) -> Any:
        match type_ref:
            case OptionalType(item):
                return self._outward(item, value["value"]) if value["present"] else None
            case ListType(item):
                return [self._outward(item, it) for it in value]
            case MapType(item):
                return {key: self._outward(item, it) for key, it in value.items()}
        if record := record_of(self._program, type_ref):
            return self._members_out(record.fields, value)
        if enum := enum_of(self._program, type_ref):
            return self._their_member(enum, value)
        # A server in a typed language may refuse `7.0` for a number that it reads as whole.
        is_whole = type_ref is FLOAT and not value % 1 and abs(value) <= MAX_INT
        return int(value) if is_whole else value

    def _inward(self, type_ref: TypeRef, value: Any) -> Any:
        match type_ref:
            case OptionalType() if value is None:
                return {"present": False}
            case OptionalType(item):
                return {"present": True, "value": self._inward(item, value)}
            case ListType(item) if type(value) is list:
                return [self._inward(item, it) for it in value]
            case MapType(item) if type(value) is dict:
                return {key: self._inward(item, it) for key, it in value.items()}
        if (record := record_of(self._program, type_ref)) and type(value) is dict:
            return {
                it.name: self._inward(it.type, value.get(self._their(it.name)))
                for it in record.fields
            }
        if enum := enum_of(self._program, type_ref):
            return next((it for it in enum.values if self._their_member(enum, it) == value), None)
        return value


def _is_absent(type_ref: TypeRef, value: Any) -> bool:
    while isinstance(type_ref, OptionalType):
        if not value["present"]:
            return True
        type_ref, value = type_ref.item, value["value"]
    return False


def _as_text(result: McpResult) -> str:
    """The text and the structured content need not agree, and the text is what was asked for."""
    structured, text, schema = result
    only = structured
    if type(structured) is dict and len(structured) == 1:
        [only] = structured.values()
    is_promised = wrapped_schema(schema) is not None or type(structured) is str
    if type(only) is str and (not text or is_promised or (schema and _parsed(text) == structured)):
        return only
    return text or orjson.dumps(structured).decode()


def _parsed(text: str) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return _NOT_JSON

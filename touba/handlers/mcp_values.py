"""Translating values between their Touba form and an MCP server's, guided by their types."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import orjson

from touba.air.definitions import Field, Parameter, Program, Tool
from touba.air.refs import TEXT, ListType, OptionalType, TypeRef, type_name
from touba.air.types import enum_of, inside, record_of
from touba.dispatch.ports import HandlerFault


class Translator:
    """What does not fit its type is passed on as it is, for the guard to refuse."""

    def __init__(self, program: Program, names: Mapping[str, str]) -> None:
        self._program = program
        self._names = names

    def arguments(self, tool: Tool, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._members_out(tool.takes, arguments)

    def result(self, tool: Tool, structured: Any, text: str | None) -> Any:
        # Structured content is an object, so servers wrap any other value in one of one key.
        wrapped = type(structured) is dict and len(structured) == 1
        if wrapped and not record_of(self._program, tool.gives):
            [structured] = structured.values()
        if structured is not None or wrapped:
            if tool.gives != TEXT or type(structured) is str:
                return self._inward(tool.gives, structured)
            return text or orjson.dumps(structured).decode()
        if text is not None:
            if tool.gives != TEXT:
                with suppress(orjson.JSONDecodeError):
                    return self._inward(tool.gives, orjson.loads(text))
            return self._inward(tool.gives, text)
        raise HandlerFault(
            "ToolHandlerInvalidResponse",
            f"the MCP tool gave content other than text, which is no {type_name(tool.gives)}",
            help="Touba values are JSON: images, audio and resources have no form in them.",
        )

    def _their(self, name: str) -> str:
        return self._names.get(name, name)

    def _members_out(
        self, members: Iterable[Field | Parameter], values: dict[str, Any]
    ) -> dict[str, Any]:
        pairs = ((it.name, self._outward(it.type, values[it.name])) for it in members)
        return {self._their(name): value for name, value in pairs if value is not None}

    def _outward(self, type_ref: TypeRef, value: Any) -> Any:
        if item := inside(OptionalType, type_ref):
            return self._outward(item, value["value"]) if value["present"] else None
        if item := inside(ListType, type_ref):
            return [self._outward(item, it) for it in value]
        if record := record_of(self._program, type_ref):
            return self._members_out(record.fields, value)
        return self._their(value) if enum_of(self._program, type_ref) else value

    def _inward(self, type_ref: TypeRef, value: Any) -> Any:
        if item := inside(OptionalType, type_ref):
            if value is None:
                return {"present": False}
            return {"present": True, "value": self._inward(item, value)}
        if (item := inside(ListType, type_ref)) and type(value) is list:
            return [self._inward(item, it) for it in value]
        if (record := record_of(self._program, type_ref)) and type(value) is dict:
            return {
                it.name: self._inward(it.type, value.get(self._their(it.name)))
                for it in record.fields
            }
        if enum := enum_of(self._program, type_ref):
            return next((it for it in enum.members if self._their(it) == value), None)
        return value

"""An agent's capabilities as tools for a model, and the model's choices as actions."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

from touba.air.capabilities import catalogue
from touba.air.definitions import Agent, Callee, Parameter, Program
from touba.air.optionals import from_model, object_from_model
from touba.air.principals import open_parameters
from touba.air.refs import TEXT, ListType, MapType, OptionalType, Ref, TypeRef, module_of, name_of
from touba.air.types import inside, record_of
from touba.dispatch.effects import Action
from touba.providers.replies import malformed, parse, storable
from touba.providers.schemas import Schema, SchemaWriter, closed, result_parameter

_LONGEST_NAME = 64
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_ANSWER = "give_answer"


class Tool(NamedTuple):
    name: str
    description: str
    takes: tuple[Parameter, ...]
    schema: Schema
    is_strict: bool
    """Whether a server can hold the model to this schema."""
    ref: Ref | None = None


class ToolCatalogue:
    def __init__(self, program: Program, agent: Agent) -> None:
        self.program = program
        self.answer_type = agent.gives or TEXT
        capabilities = catalogue(program, agent)
        *names, answer_name = _names(list(capabilities))
        self.tools = {
            name: self._tool(name, it.description, open_parameters(it), it.ref)
            for name, it in zip(names, capabilities.values(), strict=True)
        }
        takes = (result_parameter(self.answer_type),)
        self.answer = self._tool(answer_name, "Give your final answer.", takes, None)

    def offered(self, *, as_json: bool) -> list[Tool]:
        """A plain reply is an answer too, so one in Text needs no tool."""
        tools = list(self.tools.values())
        return [*tools, self.answer] if as_json or self.answer_type is not TEXT else tools

    def decision(self, tools: list[Tool]) -> Tool:
        """A choice of one of them. Strict servers want an object at the root, so it has a key."""
        writer = SchemaWriter(self.program, nulls=True)
        choices = [
            closed(
                {
                    "tool": {"type": "string", "enum": [it.name]},
                    "arguments": writer.object(it.takes),
                }
            )
            for it in tools
        ]
        schema = writer.finished(closed({"call": {"anyOf": choices}}))
        return Tool("decision", "", (), schema, writer.is_strict)

    def action(self, name: str, arguments: dict[str, Any]) -> Action:
        if name == self.answer.name:
            if arguments.keys() != {"result"}:
                return malformed(f'{name} takes only the key "result"')
            return self.answered(self._unquoted(arguments["result"], self.answer_type))
        return self.call(name, arguments)

    def call(self, name: str, written: dict[str, Any]) -> Action:
        """In Touba's form. Whatever does not fit is left for the type check to refuse."""
        if (tool := self.tools.get(name)) is None:
            return Action("call", self._declared(name), written)
        types = {it.name: it.type for it in tool.takes}
        unquoted = {key: self._unquoted(it, types.get(key)) for key, it in written.items()}
        return Action("call", tool.ref, object_from_model(self.program, unquoted, types))

    def answered(self, value: Any) -> Action:
        return Action("answer", value=from_model(self.program, value, self.answer_type))

    def _unquoted(self, value: Any, type_ref: TypeRef | None) -> Any:
        """Some models write an object or a list as its JSON text, which has no other meaning."""
        item = inside(OptionalType, type_ref) or type_ref
        is_compound = isinstance(item, ListType | MapType) or record_of(self.program, item)
        if type(value) is str and is_compound and type(inner := parse(value)) in (dict, list):
            with suppress(ValueError):
                return storable(inner)
        return value

    def _declared(self, name: str) -> Ref | None:
        """What a name that was not offered stands for, so that the trace of its refusal can say."""
        offered = {it.ref for it in self.tools.values()}
        refs = [
            ref
            for ref, it in self.program.definitions.items()
            if isinstance(it, Callee) and name_of(ref) == name
        ]
        return refs[0] if len(refs) == 1 and refs[0] not in offered else None

    def _tool(
        self, name: str, description: str | None, takes: tuple[Parameter, ...], ref: Ref | None
    ) -> Tool:
        writer = SchemaWriter(self.program, nulls=True)
        schema = writer.finished(writer.object(takes))
        return Tool(name, description or "", takes, schema, writer.is_strict, ref)


def _names(refs: list[Ref]) -> list[str]:
    """One for each ref, and a last one for the answer."""
    uses = Counter(map(name_of, refs))
    wanted = [
        name_of(ref) if uses[name_of(ref)] == 1 else f"{module_of(ref)}_{name_of(ref)}"
        for ref in refs
    ]
    names: dict[str, None] = {}
    for whole in [*wanted, _ANSWER]:
        name = stem = _NOT_IN_A_NAME.sub("_", whole)[:_LONGEST_NAME]
        number = len(names)
        while name in names:
            number += 1
            name = f"{stem[: _LONGEST_NAME - len(str(number)) - 1]}_{number}"
        names[name] = None
    return list(names)

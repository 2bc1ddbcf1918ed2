"""An agent's capabilities as tools for a model, and the model's choices as actions."""

import re
from collections import Counter
from typing import Any, NamedTuple

from touba.air.capabilities import catalogue
from touba.air.definitions import Agent, Callee, Program
from touba.air.refs import TEXT, Ref, TypeRef, module_of, name_of
from touba.dispatch.effects import Action
from touba.providers.optionals import from_model, object_from_model
from touba.providers.replies import malformed
from touba.providers.schemas import Schema, SchemaWriter, closed, object_schema

_LONGEST_NAME = 64
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]")
_ANSWER = "give_answer"


class Tool(NamedTuple):
    name: str
    description: str
    takes: dict[str, TypeRef]
    schema: Schema
    ref: Ref | None = None


class ToolCatalogue:
    def __init__(self, program: Program, agent: Agent) -> None:
        self.program = program
        self.answer_type = agent.gives or TEXT
        capabilities = catalogue(program, agent)
        *names, answer_name = _names(list(capabilities))
        self._tools = {
            name: self._tool(name, it.description, {p.name: p.type for p in it.takes}, it.ref)
            for name, it in zip(names, capabilities.values(), strict=True)
        }
        takes = {"result": self.answer_type}
        self.answer = self._tool(answer_name, "Give your final answer.", takes, None)

    def offered(self, *, final: bool, as_json: bool) -> list[Tool]:
        """A plain reply is an answer too, so one in Text needs no tool while others are offered."""
        if final:
            return [self.answer]
        tools = list(self._tools.values())
        return [*tools, self.answer] if as_json or self.answer_type != TEXT else tools

    def decision_schema(self, tools: list[Tool]) -> Schema:
        """Strict servers want an object at the root, so the choice stands under a key."""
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
        return writer.finished(closed({"call": {"anyOf": choices}}))

    def action(self, name: str, arguments: dict[str, Any]) -> Action:
        if name == self.answer.name:
            if arguments.keys() != {"result"}:
                return malformed(f'{name} takes only the key "result"')
            return self.answered(arguments["result"])
        if tool := self._tools.get(name):
            return Action("call", tool.ref, object_from_model(self.program, arguments, tool.takes))
        return Action("call", self._declared(name), arguments)

    def answered(self, value: Any) -> Action:
        return Action("answer", value=from_model(self.program, value, self.answer_type))

    def _declared(self, name: str) -> Ref | None:
        """What a name that was not offered stands for, so that the trace of its refusal can say."""
        offered = {it.ref for it in self._tools.values()}
        refs = [
            ref
            for ref, it in self.program.definitions.items()
            if isinstance(it, Callee) and name_of(ref) == name
        ]
        return refs[0] if len(refs) == 1 and refs[0] not in offered else None

    def _tool(
        self, name: str, description: str | None, takes: dict[str, TypeRef], ref: Ref | None
    ) -> Tool:
        schema = object_schema(self.program, takes, nulls=True)
        return Tool(name, description or "", takes, schema, ref)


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

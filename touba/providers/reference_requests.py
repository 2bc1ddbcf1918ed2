"""The further keys that the reference implementation gives a decision provider."""

from collections.abc import Callable
from typing import Any

from touba.air.capabilities import catalogue
from touba.air.definitions import Agent, Callee, Field, Function, Parameter, Program, Tool
from touba.air.principals import open_parameters
from touba.air.refs import kind_of
from touba.air.type_text import type_text
from touba.air.types import enum_of, record_of

Decide = Callable[[dict[str, Any]], Any]

_RESULT_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array"}


def with_reference_keys(decide: Decide, program: Program) -> Decide:
    def extended(request: dict[str, Any]) -> Any:
        agent = program.definitions[request["agent_ref"]]
        assert isinstance(agent, Agent)
        targets = catalogue(program, agent)
        for capability in request["capabilities"]:
            capability |= _capability(program, targets[capability["target_ref"]])
        for observation in request["observations"]:
            if "value" in observation and "result_type" not in observation:
                observation |= _observation(observation)
        more = {
            "agent_signature": _signature(program, agent),
            "input_keys": list(request["inputs"]),
            "content_mode": "inline",
            "content_refs": [],
            "capability_refs": list(targets),
            "capability_count": len(targets),
        }
        return decide(request | more)

    return extended


def _capability(program: Program, target: Callee) -> dict[str, Any]:
    tool = target if isinstance(target, Tool) else None
    accesses = tool.memory_accesses if tool else ()
    return {
        "signature": _signature(program, target),
        "uses": [] if isinstance(target, Tool | Function) else list(target.uses),
        "required_capabilities": list(tool.requires if tool else ()),
        "required_secret_handles": list(tool.secrets if tool else ()),
        "memory_accesses": [{"ref": it.ref, "access": it.access} for it in accesses],
    }


def _signature(program: Program, target: Callee) -> dict[str, Any]:
    signature = {
        "inputs": [_input(program, it) for it in open_parameters(target)],
        "output_type": target.gives and type_text(target.gives),
    }
    record = record_of(program, target.gives)
    return signature | ({"output_fields": list(map(_member, record.fields))} if record else {})


def _input(program: Program, parameter: Parameter) -> dict[str, Any]:
    if record := record_of(program, parameter.type):
        return _member(parameter) | {"fields": list(map(_member, record.fields))}
    enum = enum_of(program, parameter.type)
    return _member(parameter) | ({"enum_values": list(enum.values)} if enum else {})


def _member(member: Field | Parameter) -> dict[str, Any]:
    return {"name": member.name, "type_ref": type_text(member.type)}


def _observation(observation: dict[str, Any]) -> dict[str, Any]:
    if "target_ref" not in observation:
        return {"result_type": "human_review_decision"}
    result_type = _RESULT_TYPES.get(type(observation["value"]), "object")
    return {"kind": kind_of(observation["target_ref"]), "result_type": result_type}

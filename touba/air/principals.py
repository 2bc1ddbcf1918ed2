"""What a program needs to know about whom a run is for."""

from collections.abc import Mapping
from typing import Any

from touba.air.definitions import Callee, Memory, Parameter, Program, Tool
from touba.air.refs import Ref
from touba.air.walk import reachable

Principal = dict[str, str]
"""Such as `{"customer": "c-1"}`."""


def partition_keys(tool: Tool, program: Program) -> dict[Ref, str]:
    """The key of each `per` memory that a tool uses."""
    memories = (program.definitions.get(need.ref) for need in tool.memory_accesses)
    return {it.ref: it.per for it in memories if isinstance(it, Memory) and it.per}


def partitions_of(keys: Mapping[Ref, str], principal: Principal) -> dict[Ref, str]:
    return {ref: principal[key] for ref, key in keys.items() if key in principal}


def with_pins(callee: Callee, arguments: dict[str, Any], principal: Principal) -> dict[str, Any]:
    """Fills what was left out. The guard refuses a value that was given and differs."""
    if not isinstance(callee, Tool) or not callee.pins:
        return arguments
    return {
        it.parameter: principal[it.key] for it in callee.pins if it.key in principal
    } | arguments


def keys_of(tool: Tool, program: Program) -> list[str]:
    return sorted({*partition_keys(tool, program).values(), *(pin.key for pin in tool.pins)})


def declared_keys(program: Program) -> set[str]:
    definitions = program.definitions.values()
    pinned = {pin.key for it in definitions if isinstance(it, Tool) for pin in it.pins}
    return pinned | {it.per for it in definitions if isinstance(it, Memory) and it.per}


def needed_keys(entry: Callee, program: Program) -> dict[str, Ref]:
    """Each key that a run of `entry` may need, with a tool that needs it."""
    tools = (it for it in reachable(entry, program) if isinstance(it, Tool))
    return {key: tool.ref for tool in tools for key in keys_of(tool, program)}


def open_parameters(callee: Callee) -> tuple[Parameter, ...]:
    """Those that a caller or a model supplies: all but the pinned ones."""
    if not isinstance(callee, Tool) or not callee.pins:
        return callee.takes
    pinned = {pin.parameter for pin in callee.pins}
    return tuple(it for it in callee.takes if it.name not in pinned)

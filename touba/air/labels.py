"""What a program declares about untrusted data. The compiler, the runtime and the guard agree here.

A label is the set of refs through which untrusted data came in: tools, memories, and the
declarations that take an `untrusted` parameter or hold an `ask`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from touba.air.definitions import Callee, Memory, Program, Tool
from touba.air.refs import Ref

UNTRUSTED = "untrusted"
"""The Boolean that a tool's `when` may read."""


class Protected(NamedTuple):
    parameters: tuple[str, ...] = ()
    """Pinned ones are always clean, so they are left out."""
    known: frozenset[str] = frozenset()
    """Those of them that also take a value which the run knows."""
    decision: bool = False


def has_labels(program: Program) -> bool:
    return any(
        (isinstance(it, Memory | Tool) and it.untrusted)
        or (isinstance(it, Callee) and any(parameter.untrusted for parameter in it.takes))
        for it in program.definitions.values()
    )


def result_label(tool: Tool, program: Program) -> tuple[Ref, ...]:
    """What makes a tool's reply untrusted whatever its arguments, before `endorses` counts."""
    read = {it.ref for it in _memories(tool, program, reads=True) if it.untrusted}
    return (*([tool.ref] if tool.untrusted else []), *sorted(read))


def clean_memories_written(tool: Tool, program: Program) -> list[Ref]:
    return sorted({it.ref for it in _memories(tool, program, reads=False) if not it.untrusted})


def taints_a_clean_memory(tool: Tool, program: Program) -> bool:
    """It could store what it fetched, which no check of its arguments would see."""
    is_source = bool(result_label(tool, program)) and not tool.endorses
    return is_source and bool(clean_memories_written(tool, program))


def protected(tool: Tool, program: Program) -> Protected:
    """A tool that writes a clean memory has a bare `protects`, unless it states its own."""
    pinned = {pin.parameter for pin in tool.pins}
    names = [it.name for it in tool.takes if it.name not in pinned]
    if not tool.protects:
        is_bare = bool(clean_memories_written(tool, program))
        return Protected(tuple(names), decision=True) if is_bare else Protected()
    strict = {name for it in tool.protects if not it.known for name in it.parameters or names}
    known = {name for it in tool.protects if it.known for name in it.parameters} - strict
    covered = tuple(name for name in names if name in strict or name in known)
    return Protected(covered, frozenset(known), any(not it.parameters for it in tool.protects))


def _memories(tool: Tool, program: Program, *, reads: bool) -> Iterator[Memory]:
    for need in tool.memory_accesses:
        memory = program.definitions.get(need.ref)
        if isinstance(memory, Memory) and (need.access == "read") == reads:
            yield memory

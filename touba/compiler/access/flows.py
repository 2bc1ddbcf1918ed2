"""How data may cross a boundary: out of a partition, or from untrusted into clean."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from touba.air.definitions import Memory, Program
from touba.air.labels import clean_memories_written, protected
from touba.air.principals import open_parameters
from touba.air.refs import Ref
from touba.compiler.access.reach import Report


class Crossing(NamedTuple):
    """Someone who could copy one principal's data to where others read it."""

    who: Ref
    reads: Ref
    writes: Ref


class Opening(NamedTuple):
    """What a tool's own `protects` lets into a clean memory."""

    tool: Ref
    memory: Ref
    unprotected: tuple[str, ...]
    known: tuple[str, ...]
    decision: bool
    """Untrusted data may decide whether the write is made."""


def memory_of(ref: Ref, program: Program) -> Memory:
    memory = program.definitions[ref]
    assert isinstance(memory, Memory)
    return memory


def crossings(report: Report) -> list[Crossing]:
    reads: dict[Ref, dict[Ref, str]] = defaultdict(dict)
    writes: dict[Ref, dict[Ref, str | None]] = defaultdict(dict)
    for reach in report.reaches:
        per = memory_of(reach.memory, report.program).per
        if reach.access != "read":
            writes[reach.who][reach.memory] = per
        elif per:
            reads[reach.who][reach.memory] = per
    return sorted(
        Crossing(who, read, written)
        for who, partitioned in reads.items()
        for read, key in partitioned.items()
        for written, other_key in writes[who].items()
        if other_key != key
    )


def openings(report: Report) -> Iterator[Opening]:
    for tool in sorted((it for it in report.tools if it.protects), key=lambda it: it.ref):
        covered = protected(tool, report.program)
        names = [it.name for it in open_parameters(tool)]
        unprotected = tuple(name for name in names if name not in covered.parameters)
        known = tuple(name for name in names if name in covered.known)
        if unprotected or known or not covered.decision:
            for memory in clean_memories_written(tool, report.program):
                yield Opening(tool.ref, memory, unprotected, known, not covered.decision)


def endorsers(program: Program) -> list[Ref]:
    return sorted(ref for ref, it in program.definitions.items() if getattr(it, "endorses", False))

"""Everyone who can reach each memory and tool, found by walking the calls backwards."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from attrs import frozen

from touba.air.definitions import Owner, Program, Tool
from touba.air.refs import ACCESSES, Access, Ref, kind_of
from touba.compiler.access.calls import OPEN, Calls, Gate, call_graph, own_gate

_KIND_ORDER = ("agent", "trigger", "strategy", "skill")
_PATH_ENDS = 6

Need = tuple[Ref, Access]


class Path(NamedTuple):
    """The calls down to a tool. Whole paths along a long chain would take quadratic space."""

    refs: tuple[Ref, ...]
    omitted: int = 0
    """How many refs are left out, from the very middle of `refs`."""

    def called_by(self, caller: Ref) -> "Path":
        refs = (caller, *self.refs)
        if len(refs) <= 2 * _PATH_ENDS:
            return Path(refs)
        return Path(refs[:_PATH_ENDS] + refs[-_PATH_ENDS:], self.omitted + 1)


@frozen
class Reach:
    """All the paths from one agent or entry to one memory and mode, by one route."""

    memory: Ref
    access: Access
    who: Ref
    delegated: bool
    """These paths go through another agent, whose scope is the one that counts."""
    approved: bool
    """Every one of these paths passes an approval."""
    path: Path
    """A shortest one; one without an approval, if there is any."""


class ToolReach(NamedTuple):
    """All the paths from one agent or entry to one tool, by one route. See `Reach`."""

    tool: Ref
    who: Ref
    delegated: bool
    approved: bool
    path: Path


class Scope(NamedTuple):
    owner: Ref
    memory: Ref
    access: Access


class FirstCall(NamedTuple):
    """How some paths from `who` to a memory start."""

    who: Ref
    callee: Ref
    memory: Ref
    access: Access


@frozen
class Report:
    module: Ref
    memories: tuple[Ref, ...]
    reaches: tuple[Reach, ...]
    scopes: dict[Scope, bool]
    """Every declared scope, and whether any call needs it."""
    first_calls: dict[FirstCall, bool]
    """Whether every path that starts so passes an approval."""
    calls: dict[Ref, Calls]
    tools: tuple[Tool, ...]
    program: Program

    @cached_property
    def tool_reaches(self) -> tuple[ToolReach, ...]:
        callers = _callers(self.calls)
        return tuple(
            ToolReach(tool.ref, *state, path)
            for tool in sorted(self.tools, key=lambda it: it.ref)
            for state, path in _worst(_walk_back([tool], callers))
        )

    @property
    def unused_scopes(self) -> list[Scope]:
        return [scope for scope, is_used in self.scopes.items() if not is_used]

    def gates(self) -> dict[FirstCall, Gate]:
        """What each first call passes: approvals in the caller's body, and a tool's own."""
        own = {tool.ref: own_gate(tool) for tool in self.tools}
        return {
            it: self.calls[it.who][it.callee] | own.get(it.callee, OPEN) for it in self.first_calls
        }


class _State(NamedTuple):
    ref: Ref
    delegated: bool
    approved: bool


def report(program: Program) -> Report:
    """What the calls can reach, whether or not the guard would then permit it."""
    calls = call_graph(program)
    callers = _callers(calls)
    tools = tuple(it for it in program.definitions.values() if isinstance(it, Tool))
    tools_of: dict[Need, list[Tool]] = defaultdict(list)
    for tool in tools:
        for access in tool.memory_accesses:
            tools_of[access.ref, access.access].append(tool)
    reaches: list[Reach] = []
    first_calls: dict[FirstCall, bool] = {}
    for need in sorted(tools_of, key=lambda need: (need[0], ACCESSES.index(need[1]))):
        paths = _walk_back(tools_of[need], callers)
        reaches += (
            Reach(*need, it.ref, it.delegated, it.approved, path) for it, path in _worst(paths)
        )
        for state in paths:
            for caller, gate in callers[state.ref].items():
                first = FirstCall(caller, state.ref, *need)
                first_calls[first] = (bool(gate) or state.approved) and first_calls.get(first, True)
    memories = tuple(sorted(ref for ref in program.definitions if kind_of(ref) == "memory"))
    scopes = _scopes(program, reaches, first_calls)
    return Report(
        program.module, memories, tuple(reaches), scopes, first_calls, calls, tools, program
    )


def _callers(calls: dict[Ref, Calls]) -> dict[Ref, Calls]:
    callers: dict[Ref, Calls] = defaultdict(dict)
    for caller, callees in calls.items():
        for callee, gate in callees.items():
            callers[callee][caller] = gate
    return callers


def _walk_back(tools: list[Tool], callers: dict[Ref, Calls]) -> dict[_State, Path]:
    """Breadth first. A declaration has four states at most, so cycles cost nothing."""
    paths = {_State(it.ref, False, bool(own_gate(it))): Path((it.ref,)) for it in tools}
    pending = deque(paths)
    while pending:
        state = pending.popleft()
        delegated = state.delegated or kind_of(state.ref) == "agent"
        for caller, gate in callers[state.ref].items():
            before = _State(caller, delegated, bool(gate) or state.approved)
            if before not in paths:
                paths[before] = paths[state].called_by(caller)
                pending.append(before)
    return paths


def _worst(paths: dict[_State, Path]) -> Iterator[tuple[_State, Path]]:
    """For each caller and route, a path without an approval if there is one."""
    worst = [
        state
        for state in paths
        if kind_of(state.ref) != "tool"
        and not (state.approved and (state.ref, state.delegated, False) in paths)
    ]
    for state in sorted(worst, key=lambda it: (_KIND_ORDER.index(kind_of(it.ref)), it)):
        yield state, paths[state]


def _scopes(
    program: Program, reaches: list[Reach], first_calls: dict[FirstCall, bool]
) -> dict[Scope, bool]:
    # A tool's direct caller needs the scope, and so does the innermost agent above it.
    needed = {(it.who, it.memory, it.access) for it in first_calls if kind_of(it.callee) == "tool"}
    needed |= {
        (it.who, it.memory, it.access)
        for it in reaches
        if kind_of(it.who) == "agent" and not it.delegated
    }
    declared = (
        Scope(owner.ref, scope.ref, scope.access)
        for owner in program.definitions.values()
        if isinstance(owner, Owner)
        for scope in owner.memory_scopes
    )
    return {scope: scope in needed for scope in declared}

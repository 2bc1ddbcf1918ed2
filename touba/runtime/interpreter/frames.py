"""The interpreter's state: the run, each branch of it, and each active call."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from attrs import Factory, define

from touba.air.capabilities import Catalogue
from touba.air.definitions import Agent, Callee, Program, Routine
from touba.air.refs import Ref
from touba.air.values import Validators
from touba.dispatch.branch import Branch
from touba.dispatch.budget import Budget
from touba.dispatch.dispatcher import Dispatcher
from touba.runtime.interpreter.known import KnownValues
from touba.runtime.interpreter.sites import Site
from touba.runtime.interpreter.sources import NOTHING, Sources, TrackedValue, calls_in, labels_in
from touba.runtime.requests import RunRequest
from touba.trace.events import EventKind

_MOST_SOURCES = 16

Step = Callable[["Frame"], Awaitable[TrackedValue | None]]
"""Runs a statement or a block. It returns what was given, or None to go on."""


class Body(NamedTuple):
    run: Step
    nesting: int


class Code(Protocol):
    """A program made ready to run."""

    program: Program
    validators: Validators
    has_labels: bool

    def body(self, routine: Routine, max_loop_iterations: int | None) -> Body: ...

    def site(self, caller: Callee, target: Callee) -> Site: ...

    def catalogue(self, agent: Agent) -> Catalogue: ...

    def has_gate(self, ref: Ref) -> bool:
        """Whether a call of it can wait for an approval, or end the run on purpose."""

    def run_agent(self, frame: "Frame", caller: "Frame") -> Awaitable[TrackedValue]: ...


@define(eq=False)
class Run:
    code: Code
    request: RunRequest
    dispatcher: Dispatcher
    budget: Budget
    cursors: Counter[Ref]
    """How many model calls each agent has begun."""
    has_labels: bool
    shown_characters: int = 0
    open_branches: int = 0


@define(eq=False)
class BranchState(Branch):
    """The entry's own line of execution, or that of one item of a `parallel`."""

    gate: Sources = NOTHING
    """What could have ended the run before now: approvals, and what decided that one was met."""
    known: KnownValues | None = None
    joins: int = 0
    clock_reads: int = 0
    messages: list[dict[str, str]] = Factory(list)


class Owner(NamedTuple):
    """The call of an agent, which alone owns each tool call below it."""

    ref: Ref
    position: str


@define(eq=False)
class Frame:
    run: Run
    branch: BranchState
    callee: Callee
    position: str
    """The position of the call that made this frame. Empty for the entry."""
    prefix: str
    """What the position of each statement starts with, loop iterations included."""
    values: dict[str, Any]
    sources: dict[str, Sources]
    control: Sources = NOTHING
    """What fed the conditions that led here. Its labels are of this routine's own conditions."""
    agent: Owner | None = None
    depth: int = 1
    python_stack: int = 0
    risks: set[str] | None = None
    """Under `on failure`: all that was used, since any of it may decide that the fallback runs."""
    latest: TrackedValue | None = None
    outer_control: Sources = NOTHING
    """The labels of the callers' conditions. They decide calls, and are in no result."""
    handlers: tuple[set[str], ...] = ()
    """For each enclosing skill or agent that outlives a failure, the labels that may cause one."""
    fallback: set[str] | None = None
    """The outermost skill's of those. A failure skips later calls, so its labels decide them."""

    @property
    def agent_ref(self) -> Ref | None:
        return self.agent.ref if self.agent else None

    def for_branch(self, branch: BranchState, group_position: str, control: Sources) -> "Frame":
        """This frame as one branch of a `parallel` sees it."""
        return Frame(
            self.run,
            branch,
            self.callee,
            group_position,
            self.prefix,
            self.values,
            self.sources,
            control,
            self.agent,
            self.depth,
            risks=self.risks,
            outer_control=self.outer_control,
            handlers=self.handlers,
            fallback=self.fallback,
        )

    def emit(self, kind: EventKind, shared: Mapping[str, Any], own: Mapping[str, Any]) -> None:
        self.branch.emit(kind, shared, own)

    def sources_of(self, names: Iterable[str]) -> Sources:
        found = NOTHING
        for name in names:
            if sources := self.sources.get(name):
                found = found | sources if found else sources
        if found and self.risks is not None:
            self.risks |= found
        if found and self.handlers:
            self.may_fail_by(labels_in(found))
        return self.joined(found) if len(found) > _MOST_SOURCES else found

    def may_fail_by(self, labels: Sources) -> None:
        for seen in self.handlers:
            seen |= labels

    def pass_gate(self, sources: Sources) -> None:
        """All that follows in this branch depends on `sources` having let the run go on."""
        if not sources <= self.branch.gate:
            self.branch.gate = self.joined(self.branch.gate | sources)

    def joined(self, sources: Sources) -> Sources:
        """Stand one id in for many, so that events stay small however much fed them."""
        if len(sources) <= _MOST_SOURCES:
            return sources
        calls = calls_in(sources) if self.run.has_labels else sources
        if len(calls) <= _MOST_SOURCES:
            return sources
        self.branch.joins += 1
        join = f"{self.branch.position}~{self.branch.joins}"
        self.emit("influence_joined", {}, {"call_id": join, "fed_by": sorted(calls)})
        return (sources - calls) | {join}

    def opening(self, position: str, sources: Collection[Sources]) -> dict[str, Any]:
        """The payload that places a call in the tree, and says what fed it."""
        own: dict[str, Any] = {"call_id": position}
        if self.position:
            own["parent_call_id"] = self.position
        if self.control or self.branch.gate or any(sources):
            fed_by = self.control.union(self.branch.gate, *sources)
            if fed_by := calls_in(fed_by) if self.run.has_labels else fed_by:
                own["fed_by"] = sorted(fed_by)
        return own

    def bind(self, name: str, given: TrackedValue) -> None:
        self.values[name], self.sources[name] = given

    def produce(self, name: str | None, given: TrackedValue) -> None:
        """A routine that ends without `give` returns the last value produced."""
        self.latest = given
        if name:
            self.values[name], self.sources[name] = given

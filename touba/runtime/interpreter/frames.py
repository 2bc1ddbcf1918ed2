"""The interpreter's state: the run, each sequential branch of it, and each active call."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import Factory, define

from touba.air.definitions import Callee
from touba.air.refs import Ref
from touba.diagnostics.faults import Fault
from touba.dispatch.budget import Budget
from touba.dispatch.faults import Halted, Stopped
from touba.dispatch.journal import Journal
from touba.runtime.requests import RunRequest
from touba.trace.events import Event

if TYPE_CHECKING:
    from touba.runtime.entry import Interpreter

Sources = frozenset[str]
"""The ids of the calls that may have influenced a value."""

NOTHING: Sources = frozenset()
_MOST_SOURCES = 16


class TrackedValue(NamedTuple):
    """A value on its way out of a call."""

    value: Any
    sources: Sources


class Arguments(NamedTuple):
    values: dict[str, Any]
    sources: dict[str, Sources]


@define(eq=False)
class Run:
    interpreter: "Interpreter"
    request: RunRequest
    journal: Journal
    budget: Budget
    events: list[Event]
    cursors: Counter[Ref]
    shown_characters: int = 0
    open_branches: int = 0


@define(eq=False)
class Group:
    """The branches of one `parallel`."""

    outer: "Group | None"
    ending: Fault | Stopped | None = None


@define(eq=False)
class BranchState:
    """The entry's own thread of control, or one branch's."""

    position: str
    now: float
    """The end of its last effect. A replay dates its events by this, so they keep their times."""
    gate: Sources = NOTHING
    """What could have stopped the run before now: approvals, and conditions on a `stop`."""
    group: Group | None = None
    joins: int = 0
    messages: list[dict[str, str]] = Factory(list)

    def is_halted(self) -> bool:
        group = self.group
        while group and group.ending is None:
            group = group.outer
        return group is not None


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
    """What fed the conditions that led here."""
    agent: "Frame | None" = None
    depth: int = 1
    python_stack: int = 0
    risks: set[str] | None = None
    """Under `on failure`: all that was used, since any of it may decide that the fallback runs."""
    latest: TrackedValue | None = None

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
        )

    def now(self) -> float:
        journal = self.run.journal
        return self.branch.now if journal.is_replay else journal.effects.now()

    def emit(self, kind: str, shared: Mapping[str, Any], own: Mapping[str, Any]) -> None:
        self.run.events.append((self.now(), kind, shared, own))

    def reach(self, moment: float) -> None:
        if moment > self.branch.now:
            self.branch.now = moment

    def must_not_dispatch(self) -> bool:
        """Asked of a call that has had to wait its turn."""
        return self.branch.is_halted() or self.run.budget.is_out_of_time()

    def before_effect(self, kind: str, position: str) -> None:
        """A halted branch goes exactly as far as it went before, whatever the timing now."""
        if self.branch.is_halted() and not self.run.journal.has(kind, position):
            raise Halted

    def sources_of(self, names: Iterable[str]) -> Sources:
        found = NOTHING
        for name in names:
            if sources := self.sources.get(name):
                found = found | sources if found else sources
        if found and self.risks is not None:
            self.risks |= found
        return self.joined(found) if len(found) > _MOST_SOURCES else found

    def joined(self, sources: Sources) -> Sources:
        """Stand one id in for many, so that events stay small however much fed them."""
        if len(sources) <= _MOST_SOURCES:
            return sources
        self.branch.joins += 1
        join = f"{self.branch.position}~{self.branch.joins}"
        self.emit("influence_joined", {}, {"call_id": join, "fed_by": sorted(sources)})
        return frozenset((join,))

    def opening(self, position: str, sources: Collection[Sources]) -> dict[str, Any]:
        """The payload that places a call in the tree, and says what fed it."""
        own: dict[str, Any] = {"call_id": position}
        if self.position:
            own["parent_call_id"] = self.position
        if self.control or self.branch.gate or any(sources):
            own["fed_by"] = sorted(self.control.union(self.branch.gate, *sources))
        return own

    def bind(self, name: str, given: TrackedValue) -> None:
        self.values[name], self.sources[name] = given

    def produce(self, name: str | None, given: TrackedValue) -> None:
        """A routine that ends without `give` returns the last value produced."""
        self.latest = given
        if name:
            self.values[name], self.sources[name] = given

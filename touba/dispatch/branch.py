"""One sequential part of a run, as its effects see it: its clock, and whether it may go on."""

from collections.abc import Mapping
from typing import Any

from attrs import define

from touba.diagnostics.faults import Fault
from touba.dispatch.faults import Halted, Stopped
from touba.dispatch.journal import Journal
from touba.trace.events import EventKind


@define(eq=False)
class Group:
    """The branches of one `parallel`."""

    outer: "Group | None"
    ending: Fault | Stopped | None = None


@define(eq=False)
class Branch:
    journal: Journal
    position: str
    now: float
    """The end of its last effect. A replay dates its events by this, so they keep their times."""
    is_replaying: bool
    """It has yet to reach anything that an earlier start of the run did not."""
    group: Group | None = None

    def time(self) -> float:
        return self.now if self.journal.is_replay else self.journal.effects.now()

    def emit(self, kind: EventKind, shared: Mapping[str, Any], own: Mapping[str, Any]) -> None:
        self.journal.sink.emit((self.time(), kind, shared, own), self.is_replaying)

    def reach(self, moment: float) -> None:
        if moment > self.now:
            self.now = moment
            if self.is_replaying and moment > self.journal.opened_at:
                self.is_replaying = False

    def is_halted(self) -> bool:
        group = self.group
        while group and group.ending is None:
            group = group.outer
        return group is not None

    def approach(self, kind: str, position: str) -> None:
        if self.is_replaying and not self.journal.has(kind, position) and not self.is_halted():
            self.is_replaying = False

    def before_effect(self, kind: str, position: str) -> None:
        """A halted branch goes exactly as far as it went before, whatever the timing now."""
        if self.group and self.is_halted() and not self.journal.has(kind, position):
            raise Halted
        if self.is_replaying:
            self.approach(kind, position)

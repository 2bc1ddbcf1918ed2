"""What the commands ask of whatever keeps runs: a state file, or Temporal."""

from collections.abc import Callable
from typing import Literal, Protocol

from attrs import asdict, evolve, frozen

from touba.air.check import Checked
from touba.air.refs import Ref
from touba.diagnostics import ToubaError
from touba.dispatch.effects import Decision, PersonRequest, Resolution
from touba.dispatch.journal import open_intents
from touba.dispatch.limits import DEFAULTS, MAX_WHILE_ITERATIONS, Limits, lowest
from touba.runtime.requests import RunOutcome, RunRequest
from touba.trace.events import Event

RunState = Literal[
    "running",
    "interrupted",
    "waiting",
    "in_doubt",
    "refused",
    "cancelled",
    "success",
    "failure",
    "stopped",
]
FINISHED: tuple[RunState, ...] = ("success", "failure", "stopped")
# These end a start of the run, and say nothing of the run itself.
_JOURNAL_FAULTS = ("StateUnavailable", "StateInvalid", "JournalInvalid", "ReplayDiverged")


@frozen
class RunSummary:
    run_id: str
    entry_ref: Ref
    state: RunState
    started_at: float
    reason: str | None = None
    """The reason of its latest outcome."""


@frozen
class Question:
    """A request to a person, and what became of it."""

    request: PersonRequest
    decision: Decision | None = None


@frozen
class UncertainWrite:
    """A write that was dispatched, and whose outcome is not recorded."""

    call_id: str
    tool_ref: Ref
    attempt: int = 1
    effect_id: str | None = None
    resolution: Resolution | None = None


@frozen
class RunDetails:
    summary: RunSummary
    initiator: str | None = None
    questions: tuple[Question, ...] = ()
    """In the order in which they were asked."""
    doubts: tuple[UncertainWrite, ...] = ()


class RunService(Protocol):
    """Used on one event loop. Whatever it refuses is a ToubaError.

    `start` and `resume` return when the run ends or can only wait for people. They may append to
    `events` for a progress display. Cancelling them gives a `cancelled` outcome, whose reason is
    `timeout` if that was the cancel message.
    """

    async def start(self, checked: Checked, request: RunRequest, events: list[Event]) -> RunOutcome:
        """If the id is taken, resume that run, or refuse (`RunConflict`) if it is another."""

    async def resume(self, run_id: str, limits: Limits, events: list[Event]) -> RunOutcome:
        """`limits` can only lower the run's own. A finished run gives its outcome again."""

    async def runs(self) -> list[RunSummary]:
        """Newest first."""

    async def show(self, run_id: str) -> RunDetails: ...

    async def delete(self, run_id: str) -> None: ...

    async def decide(self, run_id: str, request_id: str | None, decision: Decision) -> Question:
        """Record a decision that `decisions.accept` allows. It does not drive the run."""

    async def resolve(
        self, run_id: str, call_id: str | None, resolution: Resolution
    ) -> UncertainWrite:
        """Record what happened to the write that `decisions.doubt_meant` picks."""

    async def close(self) -> None: ...


def state_after(outcome: RunOutcome, entries: Callable[[], dict[str, bytes]]) -> RunState:
    if outcome.reason in _JOURNAL_FAULTS:
        return "interrupted"
    if outcome.pending:
        return "waiting"
    # The journal decides, since a sibling's `stop` may end the run while a write is in doubt.
    if outcome.status in ("failure", "stopped") and doubts_in(entries()):
        return "in_doubt"
    return outcome.status


def no_higher(old: Limits, new: Limits) -> Limits:
    """A limit that was left to its default cannot be raised either."""
    defaults = DEFAULTS | {"max_loop_iterations": MAX_WHILE_ITERATIONS}
    raised = {
        name: None
        for name, value in asdict(new).items()
        if value is not None and getattr(old, name) is None and value >= defaults.get(name, 2**53)
    }
    return lowest(old, evolve(new, **raised))


def doubts_in(entries: dict[str, bytes]) -> tuple[UncertainWrite, ...]:
    intents = ((position, entry.intent) for position, entry in open_intents(entries))
    return tuple(
        UncertainWrite(position, it.tool_ref, it.attempt, it.effect_id, it.resolution)
        for position, it in intents
    )


def run_not_found(run_id: str, place: str) -> ToubaError:
    help = "`touba runs` lists the runs. Pass the --state or --temporal that started it."
    return ToubaError("RunNotFound", f"there is no run `{run_id}` in {place}", help=help)


def run_conflict(run_id: str, difference: str) -> ToubaError:
    """`difference` is such as "another program"."""
    help = f"Choose a new id, or go on with the stored run: `touba resume {run_id}`."
    return ToubaError("RunConflict", f"run `{run_id}` was started with {difference}", help=help)

"""What an outcome means for a stored run, wherever it is stored."""

from attrs import evolve

from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure
from touba.dispatch.entries import open_intents
from touba.runs.memory_store import MemoryStore
from touba.runs.records import RunState, UncertainWrite
from touba.runtime.outcome import RunOutcome
from touba.trace.writing import Trace

# These end a start of the run, and say nothing of the run itself.
_JOURNAL_FAULTS = ("StateUnavailable", "StateInvalid", "JournalInvalid", "ReplayDiverged")


def state_after(outcome: RunOutcome, store: MemoryStore) -> RunState:
    if outcome.reason in _JOURNAL_FAULTS:
        return "interrupted"
    if outcome.pending:
        return "waiting"
    # The journal decides, since a sibling's `stop` may end the run while a write is in doubt.
    if outcome.status in ("failure", "stopped") and doubts_in(store.entries()):
        return "in_doubt"
    return "refused" if outcome.is_resumable else outcome.status


def doubts_in(entries: dict[str, bytes]) -> tuple[UncertainWrite, ...]:
    intents = ((position, entry.intent) for position, entry in open_intents(entries))
    return tuple(
        UncertainWrite(position, it.tool_ref, it.attempt, it.effect_id, it.resolution)
        for position, it in intents
    )


def failed_with(outcome: RunOutcome, error: ToubaError) -> RunOutcome:
    """The trace of what did happen matters all the more when the outcome cannot be kept."""
    *events, (at, kind, _, own) = outcome.trace.events
    events.append((at, kind, {"status": "failure", "reason": error.code}, own))
    return evolve(
        outcome,
        status="failure",
        reason=error.code,
        trace=Trace(outcome.trace.run, events),
        result=None,
        pending=(),
        failure=Failure(error.code, error.message, error.help),
    )

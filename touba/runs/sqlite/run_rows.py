"""Adding, reading, settling and deleting one run's rows."""

import time
from hashlib import sha256
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import frozen

from touba.air.refs import name_of
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import to_json
from touba.dispatch.entries import parse_entry, restored_events
from touba.runs.engines import Storable
from touba.runs.errors import run_not_found
from touba.runs.records import FINISHED, RunState
from touba.runs.setup import Setup
from touba.runs.sqlite import question_rows
from touba.runs.sqlite.schema import id_range
from touba.runtime.outcome import RunOutcome, Status
from touba.runtime.requests import RunRequest
from touba.trace.writing import Trace

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database

_EVENTS_PER_ROW = 1000
_SECONDS_PER_DAY = 86_400
_ANY: Any = Any


class StoredRun(NamedTuple):
    number: int
    state: RunState
    reason: str | None
    active_ms: float
    program: int
    air_digest: str
    due_at: float | None
    is_session: bool
    setup: Setup
    request: RunRequest


@frozen
class _Ending:
    """How an outcome is stored, less its events and its open requests."""

    status: Status
    reason: str
    result: Any
    messages: tuple[dict[str, str], ...]
    failure: Failure | None
    trace_run: dict[str, Any]
    steps: int = 0


def add(
    database: "Database",
    request: RunRequest,
    kept: Storable,
    state: RunState = "running",
    *,
    is_session: bool = False,
) -> int | None:
    """The new run's number, or None if its id is taken."""
    if columns(database, "1", request.run_id):
        return None
    refuse_if_erased(database, request.run_id)
    now, trigger = time.time(), request.trigger
    if trigger:
        _count_against_quota(database, trigger.ref, trigger.max_runs_per_day, now)
    [(number,)] = database.execute(
        "INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, NULL, 0, ?, ?, ?, ?, NULL, ?, ?, ?, ?, ?) "
        "RETURNING number",
        *(request.run_id, request.entry_ref, now, state, _program_id(database, kept)),
        *(kept.air_digest, kept.setup, to_json(request), None if is_session else 0),
        to_json(request.principal) if request.principal else None,
        *(request.initiator, trigger and trigger.ref, is_session),
    )
    for key, value in request.principal.items():
        database.execute("INSERT INTO principals VALUES (?, ?, ?)", key, value, number)
    return int(number)


def columns(database: "Database", names: str, run_id: str) -> Any:
    """Of the run with this id, or None."""
    query = f"SELECT {names} FROM runs WHERE run_id = ?"
    return next(iter(database.execute(query, run_id) if run_id.isascii() else ()), None)


def required(database: "Database", names: str, run_id: str) -> Any:
    if row := columns(database, names, run_id):
        return row
    raise run_not_found(run_id, str(database.path))


def find(database: "Database", run_id: str) -> StoredRun | None:
    if row := columns(database, ", ".join(StoredRun._fields), run_id):
        *plain, setup, request = row
        return StoredRun._make(
            [*plain, parse_entry(Setup, setup), parse_entry(RunRequest, request)]
        )
    return None


def refuse_if_erased(database: "Database", run_id: str) -> None:
    if database.execute("SELECT 1 FROM erased_runs WHERE sha256 = ?", _id_digest(run_id)):
        message = f"run `{run_id}` was erased with its principal, so it does not run again"
        raise ToubaError("RunErased", message, help="If this is new work, give it a new id.")


def air_of(database: "Database", run: StoredRun) -> bytes:
    query = "SELECT air FROM programs WHERE id = ?"
    return b"".join(air for (air,) in database.execute(query, run.program))


def reopen(database: "Database", run: StoredRun, request: RunRequest, setup: bytes) -> None:
    database.execute(
        "UPDATE runs SET state = 'running', reason = NULL, due_at = 0, setup = ?, request = ? "
        "WHERE number = ?",
        *(setup, to_json(request), run.number),
    )
    if run.state in FINISHED:
        question_rows.set_open(database, run.number, True)


def settle(database: "Database", number: int, state: RunState, outcome: RunOutcome) -> None:
    """A run keeps its whole outcome, so that showing it again needs no host."""
    events, (first, last) = outcome.trace.events, id_range(number)
    database.execute("DELETE FROM traces WHERE id BETWEEN ? AND ?", first, last)
    for start in range(0, len(events), _EVENTS_PER_ROW):
        part = to_json(events[start : start + _EVENTS_PER_ROW])
        database.execute("INSERT INTO traces VALUES (?, ?)", first + start, part)
    due_at = None
    if state == "waiting":
        due_at = question_rows.keep_only(database, number, outcome.pending)
    elif state in FINISHED:
        question_rows.set_open(database, number, False)
    it, header = outcome, dict(outcome.trace.run)
    ending = _Ending(it.status, it.reason, it.result, it.messages, it.failure, header, it.steps)
    database.execute(
        "UPDATE runs SET state = ?, reason = ?, active_ms = ?, ending = ?, due_at = ? "
        "WHERE number = ?",
        *(state, outcome.reason, outcome.elapsed_ms, to_json(ending), due_at, number),
    )


def make_due(database: "Database", number: int, state: RunState) -> None:
    """If the run is in that state."""
    database.execute(
        "UPDATE runs SET due_at = 0 "
        "WHERE number = ? AND state = ? AND due_at IS NOT 0 AND NOT is_session",
        *(number, state),
    )


def outcome(database: "Database", run: StoredRun) -> RunOutcome:
    """Of a run whose latest start has ended."""
    run_id = run.request.run_id
    query = "SELECT events FROM traces WHERE id BETWEEN ? AND ? ORDER BY id"
    parts = database.execute(query, *id_range(run.number))
    events = [event for (part,) in parts for event in restored_events(parse_entry(_ANY, part))]
    (stored,) = required(database, "ending", run_id)
    it = parse_entry(_Ending, stored) if stored else _ending_of_version_1(run)
    pending = question_rows.undecided(database, run.number) if run.state == "waiting" else ()
    return RunOutcome(
        *(run_id, it.status, it.reason, Trace(it.trace_run, events)),
        result=it.result,
        messages=it.messages,
        pending=tuple(pending),
        failure=it.failure,
        elapsed_ms=run.active_ms,
        steps=it.steps,
    )


def delete(database: "Database", number: int) -> None:
    for table in ("journal", "traces"):
        database.execute(f"DELETE FROM {table} WHERE id BETWEEN ? AND ?", *id_range(number))
    database.execute("DELETE FROM questions WHERE run = ?", number)
    deleted = database.execute("DELETE FROM runs WHERE number = ? RETURNING principal", number)
    for (principal,) in deleted:
        for key, value in parse_entry(_ANY, principal or b"{}").items():
            where = "key = ? AND value = ? AND run = ?"
            database.execute(f"DELETE FROM principals WHERE {where}", key, value, number)


def delete_unused_programs(database: "Database") -> None:
    database.execute("DELETE FROM programs WHERE id NOT IN (SELECT program FROM runs)")


def remember_as_erased(database: "Database", run_id: str) -> None:
    database.execute("INSERT OR IGNORE INTO erased_runs VALUES (?)", _id_digest(run_id))


def _program_id(database: "Database", kept: Storable) -> int:
    found = database.execute("SELECT id FROM programs WHERE sha256 = ?", kept.air_sha256)
    insert = "INSERT INTO programs VALUES (NULL, ?, ?, ?) RETURNING id"
    [(number,)] = found or database.execute(insert, kept.air_sha256, kept.air, kept.module)
    return int(number)


def _count_against_quota(database: "Database", trigger_ref: str, most: int, now: float) -> None:
    [(count,)] = database.execute(
        "INSERT INTO trigger_days VALUES (?, ?, 1) ON CONFLICT (trigger_ref) DO UPDATE "
        "SET runs = iif(day = excluded.day, runs + 1, 1), day = excluded.day RETURNING runs",
        *(trigger_ref, int(now // _SECONDS_PER_DAY)),
    )
    if count > most:
        message = f"trigger {name_of(trigger_ref)} has started its {most:,} runs for today"
        raise ToubaError("TriggerRateLimited", message, help="Try again after midnight, UTC.")


def _ending_of_version_1(run: StoredRun) -> _Ending:
    """It kept an outcome only once a run had finished. A resume gives the rest."""
    statuses: dict[RunState, Status] = {"waiting": "stopped", "cancelled": "cancelled"}
    request = run.request
    header = {"run_id": request.run_id, "air_digest": run.air_digest}
    header["entry_ref"] = request.entry_ref
    return _Ending(statuses.get(run.state, "failure"), run.reason or "", None, (), None, header)


def _id_digest(run_id: str) -> bytes:
    return sha256(run_id.encode(errors="replace")).digest()

"""The runs in one state file."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import frozen

from touba.air import codec
from touba.air.check import Checked
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import Decision, PersonRequest, to_json
from touba.dispatch.journal import parse_entry, restored_events
from touba.documents.json_text import parse_document
from touba.runs.decisions import accept, refuse_secrets
from touba.runs.service import FINISHED, Question, RunState, RunSummary, run_not_found
from touba.runs.setup import Setup
from touba.runs.sqlite.stores import id_range
from touba.runtime.requests import RunOutcome, RunRequest, Status
from touba.trace.writing import Trace

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database

DEFAULT_PATH = Path(".touba", "state.db")
_EVENTS_PER_ROW = 1000
_SUMMARY = "number, run_id, entry_ref, state, started_at, reason"
_ANY: Any = Any


class StoredRun(NamedTuple):
    number: int
    state: RunState
    active_ms: float
    air_digest: str
    setup: Setup
    request: RunRequest


@frozen
class _Ending:
    """How a finished run's outcome is stored, less its events."""

    status: Status
    reason: str
    result: Any
    messages: tuple[dict[str, str], ...]
    failure: Failure | None
    trace_run: dict[str, Any]


class State:
    """Touches neither the disk nor SQLite until it must. For one thread at a time."""

    def __init__(self, path: Path | None) -> None:
        self.is_named = path is not None
        self.path = (path or DEFAULT_PATH).absolute()
        self._database: Database | None = None

    @property
    def is_open(self) -> bool:
        return self._database is not None

    @property
    def exists(self) -> bool:
        return self.is_open or os.path.exists(self.path)

    @property
    def database(self) -> "Database":
        if self._database is None:
            from touba.runs.sqlite.database import Database

            is_new = not self.exists
            self._database = Database(self.path)
            if is_new and not self.is_named:
                _keep_out_of_git(self.path.parent)
        return self._database

    def close(self) -> None:
        if self._database:
            self._database.close()

    def add(self, request: RunRequest, setup: Setup, air: bytes, air_digest: str) -> int | None:
        """The new run's number, or None if its id is taken."""
        database, air_hash = self.database, sha256(air).hexdigest()
        with database.transaction(sync=False):
            if database.execute("SELECT 1 FROM runs WHERE run_id = ?", request.run_id):
                return None
            database.execute("INSERT OR IGNORE INTO programs VALUES (NULL, ?, ?)", air_hash, air)
            [(number,)] = database.execute(
                "INSERT INTO runs SELECT NULL, ?, ?, ?, 'running', NULL, 0, id, ?, ?, ?, NULL "
                "FROM programs WHERE sha256 = ? RETURNING number",
                *(request.run_id, request.entry_ref, time.time(), air_digest),
                *(to_json(setup), to_json(request), air_hash),
            )
        return int(number)

    def find(self, run_id: str) -> StoredRun | None:
        columns = "number, state, active_ms, air_digest, setup, request"
        for number, state, active_ms, digest, setup, request in self._rows(columns, run_id):
            stored = parse_entry(Setup, setup), parse_entry(RunRequest, request)
            return StoredRun(number, state, active_ms, digest, *stored)
        return None

    def get(self, run_id: str) -> StoredRun:
        if run := self.find(run_id):
            return run
        raise run_not_found(run_id, str(self.path))

    @contextmanager
    def driving(self, run_id: str) -> Iterator[StoredRun]:
        """The run, which nobody else can drive, resolve or delete meanwhile."""
        number = self._row("number", run_id)[0]
        with self.database.driving(number, run_id):
            run = self.get(run_id)  # Only now is it certain not to change.
            if run.number != number:
                raise run_not_found(run_id, str(self.path))
            yield run

    def program(self, run: StoredRun) -> Checked:
        query = "SELECT air FROM programs JOIN runs ON program = id WHERE number = ?"
        air = b"".join(it for (it,) in self.database.execute(query, run.number))
        name = f"the program in {self.path}"
        return codec.decode(parse_document(air.decode(errors="replace"), name, code="AirInvalid"))

    def reopen(self, run: StoredRun) -> None:
        self.database.execute(
            "UPDATE runs SET state = 'running', reason = NULL, setup = ?, request = ? "
            "WHERE number = ?",
            *(to_json(run.setup), to_json(run.request), run.number),
        )

    def settle(self, number: int, state: RunState, outcome: RunOutcome) -> None:
        """A finished run keeps its whole outcome, so that showing it again needs no host."""
        with self.database.transaction(sync=True):
            ending = self._keep_ending(number, outcome) if state in FINISHED else None
            if outcome.pending:
                self._withdraw_questions(number, outcome.pending)
            self.database.execute(
                "UPDATE runs SET state = ?, reason = ?, active_ms = ?, ending = ? WHERE number = ?",
                *(state, outcome.reason, outcome.elapsed_ms, ending, number),
            )

    def outcome(self, run: StoredRun) -> RunOutcome:
        """Of a finished run."""
        query = "SELECT events FROM traces WHERE id BETWEEN ? AND ? ORDER BY id"
        parts = self.database.execute(query, *id_range(run.number))
        events = [event for (part,) in parts for event in restored_events(parse_entry(_ANY, part))]
        run_id = run.request.run_id
        it = parse_entry(_Ending, self._row("ending", run_id)[0])
        trace = Trace(it.trace_run, events)
        return RunOutcome(
            run_id, it.status, it.reason, trace, it.result, it.messages, (), it.failure
        )

    def summaries(self) -> list[RunSummary]:
        if not self.exists and self.is_named:
            raise ToubaError("StateUnavailable", f"there is no state file at {self.path}")
        query = f"SELECT {_SUMMARY} FROM runs ORDER BY number DESC"
        return [self._summary(*it) for it in self.database.execute(query)] if self.exists else []

    def summary(self, run_id: str) -> RunSummary:
        return self._summary(*self._row(_SUMMARY, run_id))

    def questions(self, run: StoredRun) -> list[Question]:
        query = "SELECT request, decision FROM questions WHERE run = ? ORDER BY id"
        return [
            Question(parse_entry(PersonRequest, asked), decided and parse_entry(Decision, decided))
            for asked, decided in self.database.execute(query, run.number)
        ]

    def decide(
        self, run_id: str, request_id: str | None, decision: Decision, secrets: Sequence[str]
    ) -> Question:
        what = "the answer" if decision.decision == "answered" else "the decision"
        refuse_secrets([decision.text, decision.subject_ref, *decision.roles], secrets, what)
        self._row("number", run_id)  # So that a mistyped path creates no file.
        with self.database.transaction(sync=True):
            run = self.get(run_id)
            request = accept(self.questions(run), request_id, decision)
            if run.state in FINISHED:
                message = f"run `{run_id}` has ended, so it needs no decision"
                raise ToubaError("RunFinished", message, help="`touba runs show` says how.")
            self.database.execute(
                "UPDATE questions SET decision = ? WHERE run = ? AND request_id = ?",
                *(to_json(decision), run.number, request.request_id),
            )
        return Question(request, decision)

    def delete(self, run_id: str) -> None:
        number = self._row("number", run_id)[0]
        database = self.database
        with database.driving(number, run_id), database.transaction(sync=True):
            database.execute("DELETE FROM journal WHERE id BETWEEN ? AND ?", *id_range(number))
            database.execute("DELETE FROM traces WHERE id BETWEEN ? AND ?", *id_range(number))
            database.execute("DELETE FROM questions WHERE run = ?", number)
            database.execute("DELETE FROM runs WHERE number = ?", number)
            database.execute("DELETE FROM programs WHERE id NOT IN (SELECT program FROM runs)")
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The log holds copies of its values.

    def _keep_ending(self, number: int, outcome: RunOutcome) -> bytes:
        events, first = outcome.trace.events, id_range(number)[0]
        for start in range(0, len(events), _EVENTS_PER_ROW):
            part = to_json(events[start : start + _EVENTS_PER_ROW])
            self.database.execute("INSERT INTO traces VALUES (?, ?)", first + start, part)
        it, header = outcome, dict(outcome.trace.run)
        return to_json(_Ending(it.status, it.reason, it.result, it.messages, it.failure, header))

    def _withdraw_questions(self, number: int, pending: Sequence[PersonRequest]) -> None:
        """A branch that was waiting when its group failed will never read a decision."""
        query = "SELECT request_id FROM questions WHERE run = ? AND decision IS NULL"
        undecided = {request_id for (request_id,) in self.database.execute(query, number)}
        withdrawn = [(number, it) for it in undecided - {it.request_id for it in pending}]
        delete = "DELETE FROM questions WHERE run = ? AND request_id = ?"
        self.database.execute_many(delete, withdrawn)

    def _summary(
        self, number: int, run_id: str, entry_ref: str, state: RunState, *rest: Any
    ) -> RunSummary:
        if state == "running" and not self.database.is_driven(number):
            state = "interrupted"
        return RunSummary(run_id, entry_ref, state, *rest)

    def _row(self, columns: str, run_id: str) -> Any:
        for row in self._rows(columns, run_id):
            return row
        raise run_not_found(run_id, str(self.path))

    def _rows(self, columns: str, run_id: str) -> list[Any]:
        if not (self.exists and isinstance(run_id, str) and run_id.isascii()):
            return []
        return self.database.execute(f"SELECT {columns} FROM runs WHERE run_id = ?", run_id)


def _keep_out_of_git(folder: Path) -> None:
    """The state holds business values, and nobody chose this folder."""
    with suppress(OSError):
        (folder / ".gitignore").touch(0o600, exist_ok=False)
        (folder / ".gitignore").write_text("*\n")

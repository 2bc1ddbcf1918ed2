"""The requests that a run has made of people, and their decisions."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from touba.dispatch.effects import PersonRequest, to_json
from touba.dispatch.entries import parse_entry
from touba.guard.decisions import Decision
from touba.runs import decisions
from touba.runs.records import Question

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database


def parse(asked: bytes, decided: bytes | None) -> Question:
    decision = None if decided is None else parse_entry(Decision, decided)
    return Question(parse_entry(PersonRequest, asked), decision)


def all_of(database: "Database", run: int) -> list[Question]:
    return _select(database, "run = ? ORDER BY id", run)


def undecided(database: "Database", run: int) -> list[PersonRequest]:
    return [it.request for it in _select(database, "run = ? AND decision IS NULL ORDER BY id", run)]


def find(database: "Database", run: int, request_id: str) -> Question | None:
    found = request_id.isascii() and _select(
        database, "run = ? AND request_id = ?", run, request_id
    )
    return found[0] if found else None


def add(database: "Database", run: int, request: PersonRequest) -> None:
    database.execute(
        "INSERT OR IGNORE INTO questions (run, request_id, request, is_open, expires_at) "
        "VALUES (?, ?, ?, 1, ?)",
        *(run, request.request_id, to_json(request), request.expires_at),
    )


def accept(
    database: "Database", run: int, request_id: str | None, decision: Decision
) -> PersonRequest:
    """As `decisions.accept`, but reading one request if its id is given."""
    question = None if request_id is None else find(database, run, request_id)
    question = question or decisions.question_meant(all_of(database, run), request_id, decision)
    query = "SELECT DISTINCT approver FROM questions WHERE run = ? AND approver IS NOT NULL"
    excluded = database.execute(query, run) if question.request.excludes_previous_approvers else ()
    decisions.require_allowed(question, decision, [name for (name,) in excluded])
    return question.request


def decide(database: "Database", run: int, request_id: str, decision: Decision) -> None:
    """Unless it has a decision already."""
    approver = decision.subject_ref if decision.decision == "approved" else None
    database.execute(
        "UPDATE questions SET decision = ?, decided_at = ?, approver = ?, is_open = 0 "
        "WHERE run = ? AND request_id = ? AND decision IS NULL",
        *(to_json(decision), decision.at, approver, run, request_id),
    )


def set_open(database: "Database", run: int, is_open: bool) -> None:
    update = "UPDATE questions SET is_open = ? WHERE run = ? AND decision IS NULL"
    database.execute(update, is_open, run)


def keep_only(database: "Database", run: int, pending: Sequence[PersonRequest]) -> float | None:
    """Withdraw the run's other open requests, and say from when a resume would move it.

    A branch that was waiting when its group failed will never read a decision.
    """
    query = "SELECT request_id FROM questions WHERE run = ? AND decision IS NULL"
    still_open = {request_id for (request_id,) in database.execute(query, run)}
    wanted = {it.request_id for it in pending}
    withdrawn = [(run, it) for it in still_open - wanted]
    database.execute_many("DELETE FROM questions WHERE run = ? AND request_id = ?", withdrawn)
    if wanted - still_open:  # Decided while other branches were at work.
        return 0
    return decisions.first_deadline(pending)


def mark_notified(database: "Database", run_id: str, request_id: str) -> None:
    database.execute(
        "UPDATE questions SET is_notified = 1 "
        "WHERE run = (SELECT number FROM runs WHERE run_id = ?) AND request_id = ?",
        *(run_id, request_id),
    )


def _select(database: "Database", where: str, *values: object) -> list[Question]:
    query = f"SELECT request, decision FROM questions WHERE {where}"
    return [parse(*row) for row in database.execute(query, *values)]

"""Finding runs and requests among many. Every query here walks an index."""

import time
from collections.abc import Callable, Container, Iterator
from contextlib import closing
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeVar

from touba.air.refs import Ref
from touba.dispatch.entries import parse_entry
from touba.runs.errors import bad_cursor
from touba.runs.records import Page, RunQuery, RunQuestion, RunSummary
from touba.runs.sqlite import question_rows, run_rows

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database

T = TypeVar("T")
IsDriven = Callable[[int], bool]

_SUMMARY = "number, run_id, entry_ref, state, started_at, reason, principal, initiator, trigger_ref"
_QUESTIONS = (
    f"SELECT id, questions.request, decision, {_SUMMARY} "
    "FROM questions CROSS JOIN runs ON number = run"
)
_UNEXPIRED = "(expires_at IS NULL OR expires_at > ?)"
_OF_MODULE = "(?1 IS NULL OR program IN (SELECT id FROM programs WHERE module = ?1))"
_ANY: Any = Any


def summary(database: "Database", is_driven: IsDriven, run_id: str) -> RunSummary:
    return _summary(run_rows.required(database, _SUMMARY, run_id), is_driven)


def runs(database: "Database", is_driven: IsDriven, query: RunQuery) -> Page[RunSummary]:
    source, order, tests = "runs", "number", ["{order} < ?"]
    values: list[Any] = [_cursor(query.after, 2**62)]
    if query.principal:
        source, order = "principals CROSS JOIN runs ON number = run", "run"
        tests.append("key = ? AND value = ?")
        values += next(iter(query.principal.items()))
    if query.state:
        tests.append("state = ?")
        values.append("running" if query.state == "interrupted" else query.state)
    where = " AND ".join(tests).format(order=order)
    statement = f"SELECT {_SUMMARY} FROM {source} WHERE {where} ORDER BY {order} DESC"
    with closing(database.scan(statement, *values)) as rows:
        found = ((row[0], _summary(row, is_driven)) for row in rows)
        return _page((it for it in found if query.matches(it[1])), query.limit)


def resumable(
    database: "Database", is_driven: IsDriven, module: Ref | None, limit: int, skip: Container[str]
) -> list[str]:
    where = f"due_at <= ?2 AND {_OF_MODULE} ORDER BY due_at, number"
    statement = f"SELECT number, run_id FROM runs INDEXED BY runs_due WHERE {where}"
    with closing(database.scan(statement, module, time.time())) as rows:
        free = (name for number, name in rows if name not in skip and not is_driven(number))
        return list(islice(free, limit))


def backlog(database: "Database", module: Ref | None) -> int:
    where = f"state IN ('queued', 'running') AND NOT is_session AND {_OF_MODULE}"
    return int(database.execute(f"SELECT count(*) FROM runs WHERE {where}", module)[0][0])


def open_requests(
    database: "Database", is_driven: IsDriven, limit: int, after: str | None
) -> Page[RunQuestion]:
    where = f"is_open AND id > ? AND {_UNEXPIRED} ORDER BY id"
    return _questions(database, is_driven, limit, where, _cursor(after, 0), time.time())


def unnotified(database: "Database", is_driven: IsDriven, limit: int) -> list[RunQuestion]:
    where = f"is_open AND NOT is_notified AND {_UNEXPIRED} ORDER BY id"
    return _questions(database, is_driven, limit, where, time.time()).items


def decided_requests(database: "Database", is_driven: IsDriven, limit: int) -> list[RunQuestion]:
    where = "decided_at IS NOT NULL ORDER BY decided_at DESC"
    return _questions(database, is_driven, limit, where).items


def _questions(
    database: "Database", is_driven: IsDriven, limit: int, where: str, *values: Any
) -> Page[RunQuestion]:
    with closing(database.scan(f"{_QUESTIONS} WHERE {where}", *values)) as rows:
        found = (
            (row[0], RunQuestion(_summary(row[3:], is_driven), question_rows.parse(*row[1:3])))
            for row in rows
        )
        return _page(found, limit)


def _page(numbered: Iterator[tuple[int, T]], limit: int | None) -> Page[T]:
    taken = list(islice(numbered, limit))
    has_more = taken and next(numbered, None) is not None
    return Page([item for _, item in taken], str(taken[-1][0]) if has_more else None)


def _cursor(after: str | None, first: int) -> int:
    if after is not None and not (after.isascii() and after.isdigit() and len(after) < 19):
        raise bad_cursor()
    return first if after is None else int(after)


def _summary(row: Any, is_driven: IsDriven) -> RunSummary:
    number, run_id, entry_ref, state, started_at, reason, principal, *rest = row
    if state == "running" and not is_driven(number):
        state = "interrupted"
    whom = parse_entry(_ANY, principal) if principal else {}
    return RunSummary(run_id, entry_ref, state, started_at, reason, whom, *rest)

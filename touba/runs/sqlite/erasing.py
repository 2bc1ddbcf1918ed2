"""Removing runs so that their bytes leave the file and its log. It blocks, so use a thread."""

from contextlib import ExitStack
from typing import TYPE_CHECKING

from touba.air.principals import Principal
from touba.diagnostics import ToubaError
from touba.runs.errors import cannot_erase
from touba.runs.outcomes import doubts_in
from touba.runs.records import FINISHED
from touba.runs.sqlite import run_rows
from touba.runs.sqlite.state import State
from touba.runs.sqlite.store import stored_entries

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database

_READER_PATIENCE_MS = 200
_RUNS_OF = """
SELECT number, run_id, state FROM principals CROSS JOIN runs ON number = run
WHERE key = ? AND value = ?
"""


def delete_run(database: "Database", state: State, run_id: str) -> None:
    (number,) = run_rows.required(database, "number", run_id)

    def delete(_: object) -> None:
        run_rows.delete(database, number)
        run_rows.delete_unused_programs(database)

    with state.driving(number, run_id):
        database.execute("PRAGMA synchronous = FULL")
        database.transaction(delete)
    # Emptying the log holds up every writer until each reader has left, so do not wait long.
    database.execute(f"PRAGMA busy_timeout = {_READER_PATIENCE_MS}")
    _empty_log(database)


def erase_runs(
    database: "Database", state: State, principal: Principal, *, dry_run: bool
) -> list[str]:
    def erase(_: object) -> list[str]:
        runs = sorted({run for it in principal.items() for run in database.execute(_RUNS_OF, *it)})
        for number, run_id, run_state in runs:
            # Only a failed run, of those that have finished, can be taken up again.
            if run_state not in FINISHED or run_state == "failure":
                _hold(held, state, number, run_id)
            if run_state not in FINISHED and _is_in_doubt(database, number):
                raise cannot_erase(run_id, is_running=False)
        for number, run_id, _state in () if dry_run else runs:
            run_rows.delete(database, number)
            run_rows.remember_as_erased(database, run_id)
        if not dry_run:
            run_rows.delete_unused_programs(database)
        return [run_id for _, run_id, _state in runs]

    with ExitStack() as held:
        database.execute("PRAGMA synchronous = FULL")
        erased = database.transaction(erase)
    if not dry_run:
        # `secure_delete` misses the copies that SQLite leaves behind when it moves a row.
        database.execute("VACUUM")
        if not _empty_log(database):
            message = f"the runs are gone, but a reader keeps their bytes in {state.path}-wal"
            help = "End the program that is reading the file, and erase again."
            raise ToubaError("StateUnavailable", message, help=help)
    return erased


def _hold(held: ExitStack, state: State, number: int, run_id: str) -> None:
    try:
        held.enter_context(state.driving(number, run_id))
    except ToubaError as error:
        raise cannot_erase(run_id, is_running=True) if error.code == "RunBusy" else error from None


def _is_in_doubt(database: "Database", number: int) -> bool:
    return any(it.resolution is None for it in doubts_in(stored_entries(database, number)))


def _empty_log(database: "Database") -> bool:
    [(was_blocked, *_)] = database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return not was_blocked

"""The refusals that every run service gives in the same words."""

from touba.diagnostics import ToubaError


def run_not_found(run_id: str, place: str) -> ToubaError:
    help = (
        "`touba runs` lists the runs. Pass the --state or --temporal that started it. "
        "With neither, only a run that can pause or write externally is kept."
    )
    return ToubaError("RunNotFound", f"there is no run `{run_id}` in {place}", help=help)


def run_conflict(run_id: str, difference: str) -> ToubaError:
    """`difference` is such as "another program"."""
    help = f"Choose a new id, or go on with it: `touba resume {run_id}`, or `Runtime.resume`."
    return ToubaError("RunConflict", f"run `{run_id}` was started with {difference}", help=help)


def run_finished(run_id: str) -> ToubaError:
    message = f"run `{run_id}` has ended, so it needs no decision"
    return ToubaError("RunFinished", message, help="`touba runs show` says how.")


def cannot_erase(run_id: str, *, is_running: bool) -> ToubaError:
    if is_running:
        help = "Nothing was erased. Wait for it to pause or end."
        return ToubaError("RunBusy", f"run `{run_id}` is running for this principal", help=help)
    help = f"Nothing was erased. Settle it first: `touba runs show {run_id}` says how."
    return ToubaError("RunInDoubt", f"run `{run_id}` has a write in doubt", help=help)


def bad_cursor() -> ToubaError:
    help = "Pass the cursor of the page before, unchanged."
    return ToubaError("ArgumentsInvalid", "the page's cursor is not valid", help=help)

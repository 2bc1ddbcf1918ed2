"""How the state file can fail. Importing this does not load SQLite."""

from pathlib import Path

from touba.diagnostics import ToubaError

BUSY_SECONDS = 30


class StateBusy(ToubaError):
    """Another connection has the file, so the same work may succeed in a moment."""

    def __init__(self, path: Path) -> None:
        message = f"cannot use {path}: another program has kept it locked"
        super().__init__("StateUnavailable", message, help="End that program's transaction.")


def unavailable(path: Path, cause: object) -> ToubaError:
    cause = cause.strerror if isinstance(cause, OSError) else cause
    help = "Check that its disk has room, and that you may write to it and to its folder."
    return ToubaError("StateUnavailable", f"cannot use {path}: {cause}", help=help)


def invalid(path: Path, problem: str) -> ToubaError:
    help = "Restore it from a backup, or name another file with `--state`."
    return ToubaError("StateInvalid", f"{path} {problem}", help=help)

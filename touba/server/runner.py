"""What the routes ask of whatever moves runs: this process's queue, or Temporal's workers."""

from collections.abc import Sequence
from typing import Protocol

from touba.diagnostics import ToubaError
from touba.runs.records import Submitted
from touba.runs.service import RunService
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest
from touba.server.events import Events
from touba.server.progress import Progress
from touba.server.schedules import Timetable

POLL_SECONDS = 0.25
"""How often the server looks for what another process did, such as `touba approve`."""

Schedules = Sequence[tuple[Events, Timetable]]


class Runner(Protocol):
    service: RunService

    async def start(self, schedules: Schedules) -> None: ...

    async def accept(self, request: RunRequest) -> Submitted:
        """The run is on disk when this returns. Raises `ServerBusy` if the queue is full."""

    def wake(self, run_id: str) -> None:
        """Somebody has decided one of its requests."""

    def progress(self, run_id: str) -> Progress | None:
        """If this process is running it now."""

    async def outcome(self, run_id: str) -> RunOutcome | None:
        """None until it ends or pauses."""

    async def stop(self, *, after_queue: bool) -> None:
        """Let the runs in progress end, and with `after_queue` also those that are queued.

        Calling it again does nothing more.
        """


def queue_full() -> ToubaError:
    return ToubaError("ServerBusy", "the queue is full")

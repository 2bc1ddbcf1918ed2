"""What the API, the commands and the server ask of whatever keeps runs: SQLite, or Temporal."""

from typing import Protocol

from touba.air.check import Checked
from touba.air.principals import Principal
from touba.dispatch.effects import Resolution
from touba.dispatch.limits import Limits
from touba.guard.decisions import Decision
from touba.runs.records import (
    ErasedRuns,
    Page,
    Question,
    RunDetails,
    RunQuery,
    RunQuestion,
    RunSummary,
    Submitted,
    UncertainWrite,
)
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest
from touba.trace.sink import Listener

SHUTDOWN = "shutdown"
"""Cancel a stored run with this message to leave it `interrupted`, and so due to go on."""


class RunService(Protocol):
    """Used on one event loop. Whatever it refuses is a ToubaError.

    `start` and `resume` return when the run ends or can only wait for people. Cancelling them
    gives a `cancelled` outcome, whose reason is `timeout` if that was the cancel message.
    """

    async def start(
        self,
        checked: Checked,
        request: RunRequest,
        listener: Listener | None = None,
        *,
        is_named: bool = True,
    ) -> RunOutcome:
        """If the id is taken, resume that run, or refuse (`RunConflict`) if it is another.

        `is_named` is false for an id that was just made up, which no stored run can have.
        """

    async def submit(self, checked: Checked, request: RunRequest) -> Submitted:
        """Keep a run durably, and do not wait for it. In a state file it needs a `resume`.

        A taken id is no fault if the run is the same, under whichever program it was started.
        Raises `RunConflict`, `RunErased` or, in a state file, `TriggerRateLimited`.
        """

    async def resume(
        self,
        run_id: str,
        limits: Limits | None = None,
        listener: Listener | None = None,
        *,
        retry: bool = False,
    ) -> RunOutcome:
        """`limits` can only lower the run's own. A finished run gives its outcome again.

        `retry` goes on with a run that a model or a handler failed.
        """

    async def outcome(self, run_id: str) -> RunOutcome | None:
        """How its latest start ended. None while it runs, or is due to. A session is refused."""

    async def backlog(self) -> int:
        """How many runs are queued, running or interrupted."""

    async def runs(self, query: RunQuery) -> Page[RunSummary]:
        """Newest first."""

    async def open_requests(self, limit: int, after: str | None = None) -> Page[RunQuestion]:
        """Those that a person can still decide, oldest first."""

    async def decided_requests(self, limit: int) -> list[RunQuestion]:
        """The latest decisions, newest first."""

    async def summary(self, run_id: str) -> RunSummary: ...

    async def show(self, run_id: str) -> RunDetails: ...

    async def delete(self, run_id: str) -> None: ...

    async def erase(self, principal: Principal, *, dry_run: bool) -> ErasedRuns:
        """Remove each run that is for any key of `principal`, and never run its id again.

        Refuses, also in a dry run, while one of them is running or has a write in doubt.
        """

    async def decide(self, run_id: str, request_id: str | None, decision: Decision) -> Question:
        """Record a decision that `decisions.accept` allows. It does not drive the run."""

    async def resolve(
        self, run_id: str, call_id: str | None, resolution: Resolution
    ) -> UncertainWrite:
        """Record what happened to the write that `decisions.doubt_meant` picks."""

    async def close(self) -> None: ...

"""One of several servers on a Temporal cluster. Each is also a worker."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import WithStartWorkflowOperation, WorkflowUpdateFailedError
from temporalio.common import WorkflowIDConflictPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from touba.air.check import Checked
from touba.air.refs import module_of
from touba.diagnostics import ToubaError
from touba.runs.engines import Engines
from touba.runs.records import Submitted
from touba.runs.service import RunService
from touba.runs.temporal import server_workflows as workflows
from touba.runs.temporal import worker
from touba.runs.temporal.service import TemporalRuns
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest, Triggered
from touba.server.cluster_schedules import publish
from touba.server.notices import Notifier
from touba.server.progress import Progress
from touba.server.refusals import DAY_SECONDS, RETRY_SECONDS
from touba.server.reports import Reports
from touba.server.runner import Schedules, queue_full
from touba.server.settings import GRACE_SECONDS, Bounds

_CLOCKS_DIFFER_SECONDS = 3600


class Cluster:
    """Runs go to the task queue that any `touba worker` serves. The rest goes to servers alone."""

    def __init__(
        self,
        runs: TemporalRuns,
        engines: Engines,
        checked: Checked,
        bounds: Bounds,
        reports: Reports,
        notifier: Notifier | None,
        on_lost: Callable[[], None],
    ) -> None:
        self.service: RunService = runs
        self._connection = runs.connection
        self._engines = engines
        self._checked = checked
        self._bounds = bounds
        self._reports = reports
        self._notifier = notifier
        self._on_lost = on_lost
        self._queue = f"{runs.connection.task_queue}/servers/{module_of(checked.program.module)}"
        runs.announce_to = self._queue
        runs.is_confined = True  # Another task queue's servers have people of their own.
        runs.deployed, runs.known_secrets = checked, engines.source.secret_values
        self._schedules: Schedules = ()
        self._submitting = 0
        self._backlog = 0
        """The cluster's when it was last counted, and all that this server has added since."""
        self._count_again_at = 0.0
        self._stop = asyncio.Event()
        self._workers: list[asyncio.Task[None]] = []

    async def start(self, schedules: Schedules) -> None:
        self._schedules = schedules
        await publish(self._connection, self._queue, schedules)
        runs = worker.serve(self._connection, self._engines, self._bounds.max_running, self._stop)
        self._workers = [asyncio.create_task(it) for it in (runs, self._serve_own_queue())]
        for task in self._workers:
            task.add_done_callback(lambda _: self._on_lost())

    async def accept(self, request: RunRequest) -> Submitted:
        if await self._is_full() and not await self._exists(request.run_id):
            raise queue_full()
        self._submitting += 1
        try:
            if request.trigger and not await self._exists(request.run_id):
                await self._take_quota(request.run_id, request.trigger)
            submitted = await self.service.submit(self._checked, request)
        finally:
            self._submitting -= 1
        self._backlog += submitted.is_new
        return submitted

    def wake(self, run_id: str) -> None:
        """Its workflow has taken the decision, and goes on by itself."""

    def progress(self, run_id: str) -> Progress | None:
        """A workflow gives its events only when it pauses or ends."""

    async def outcome(self, run_id: str) -> RunOutcome | None:
        return await self.service.outcome(run_id)

    async def stop(self, *, after_queue: bool) -> None:
        self._stop.set()
        await asyncio.gather(*self._workers)

    async def _serve_own_queue(self) -> None:
        own = Worker(
            self._connection.client,
            task_queue=self._queue,
            workflows=workflows.WORKFLOWS,
            activities=[self._tick, self._settled, self._notice],
            workflow_runner=UnsandboxedWorkflowRunner(),
            sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            graceful_shutdown_timeout=timedelta(seconds=GRACE_SECONDS),
        )
        async with own:
            await self._stop.wait()

    async def _is_full(self) -> bool:
        """Counting reads every open run, so it is put off until the queue seems full."""
        most = self._bounds.max_queued
        if self._backlog + self._submitting >= most and time.monotonic() > self._count_again_at:
            self._count_again_at = time.monotonic() + RETRY_SECONDS
            self._backlog = await self.service.backlog()
        return self._backlog + self._submitting >= most

    async def _exists(self, run_id: str) -> bool:
        async with self._connection.asking_server():
            try:
                await self._connection.client.get_workflow_handle(run_id).describe()
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    return False
                raise
        return True

    async def _take_quota(self, run_id: str, trigger: Triggered) -> None:
        day = int(time.time()) // DAY_SECONDS
        counter = WithStartWorkflowOperation(
            workflows.QuotaWorkflow.run,
            args=[(day + 1) * DAY_SECONDS + _CLOCKS_DIFFER_SECONDS, 0, []],
            id=f"{self._queue}/quota/{trigger.ref}/{day}",
            task_queue=self._queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
        )
        async with self._connection.asking_server():
            try:
                await self._connection.client.execute_update_with_start_workflow(
                    workflows.QuotaWorkflow.take,
                    args=[run_id, trigger.max_runs_per_day],
                    start_workflow_operation=counter,
                )
            except WorkflowUpdateFailedError as error:
                if getattr(error.cause, "type", None) == "TriggerRateLimited":
                    message = f"{trigger.ref} has started all of its runs for today"
                    raise ToubaError("TriggerRateLimited", message) from None
                raise ToubaError("ServerBusy", "the day's count could not be taken") from None

    @activity.defn(name=workflows.TICK_ACTIVITY)
    async def _tick(self, trigger_ref: str, due: int) -> None:
        for events, timetable in self._schedules:
            is_due = events.bound.ref == trigger_ref and timetable.next_after(due - 1) == due
            if is_due and events.is_enabled():
                with _ignoring("TriggerRateLimited"):
                    await self.accept(events.scheduled(due))

    @activity.defn(name=workflows.SETTLED_ACTIVITY)
    async def _settled(self, run_id: str) -> None:
        outcome = None
        with _ignoring("RunNotFound"):
            outcome = await self.service.outcome(run_id)
        if outcome is None:
            return  # It has gone on already, and will say so again.
        await self._reports.ending(outcome)
        for request in outcome.pending if self._notifier else ():
            with suppress(WorkflowAlreadyStartedError):
                await self._connection.client.start_workflow(
                    workflows.NoticeWorkflow.run,
                    args=[run_id, request.request_id],
                    id=f"{run_id}/notice/{request.request_id}",
                    task_queue=self._queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                )
        if not outcome.pending and (export := self._reports.listener(run_id)):
            for event in outcome.trace.events:
                export(event, False)

    @activity.defn(name=workflows.NOTICE_ACTIVITY)
    async def _notice(self, run_id: str, request_id: str) -> None:
        with _ignoring("RunNotFound"):
            for question in (await self.service.show(run_id)).questions:
                is_open = question.request.request_id == request_id and not question.decision
                if is_open and not (
                    self._notifier and await self._notifier.send(run_id, question.request)
                ):
                    raise ApplicationError("the notice was not delivered")


@contextmanager
def _ignoring(harmless: str) -> Iterator[None]:
    """Temporal tries again after any other error, and records its code alone."""
    try:
        yield
    except ToubaError as error:
        if error.code != harmless:
            raise ApplicationError(error.code) from None

"""One run's workflow, as a client talks to it. No wait is silent or endless."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Literal, NamedTuple

import orjson
from temporalio.api.enums.v1 import PendingActivityState, PendingWorkflowTaskState
from temporalio.client import (
    Client,
    WorkflowExecution,
    WorkflowExecutionDescription,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowQueryFailedError,
    WorkflowUpdateFailedError,
    WorkflowUpdateRPCTimeoutOrCancelledError,
)
from temporalio.common import RawValue
from temporalio.service import RPCError, RPCStatusCode

from touba.diagnostics import ToubaError
from touba.dispatch.effects import from_json
from touba.runs.errors import run_not_found
from touba.runs.records import RunDetails
from touba.runs.temporal import messages, pages
from touba.runs.temporal.connection import Connection, server_fault
from touba.runs.temporal.messages import Cancel, FirstPages, Page, Resume, Status, pack, unpack
from touba.runtime.outcome import RunOutcome
from touba.trace.sink import Listener

Notify = Callable[[str], None]

WORKER_SECONDS = 30.0
NOTICE_SECONDS = 10.0
UNATTENDED_SECONDS = 120.0
STUCK_ATTEMPTS = 4
_FIRST_QUERY_SECONDS = 4.0
_UNANSWERED = (
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.FAILED_PRECONDITION,
)
_OPEN = WorkflowExecutionStatus.RUNNING
_COMPLETED = WorkflowExecutionStatus.COMPLETED


class Closed(Exception):
    """The workflow ended before a message reached it."""


class Sighting(NamedTuple):
    status: Status
    description: WorkflowExecutionDescription

    @property
    def is_open(self) -> bool:
        return self.description.status == _OPEN

    @property
    def is_stuck(self) -> bool:
        return self.description.raw_description.pending_workflow_task.attempt >= STUCK_ATTEMPTS

    @property
    def is_unattended(self) -> bool:
        """Whether there is work, and no worker has taken any of it."""
        raw = self.description.raw_description
        started = PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        taken = [it.state == started for it in raw.pending_activities]
        if raw.HasField("pending_workflow_task"):
            task_started = PendingWorkflowTaskState.PENDING_WORKFLOW_TASK_STATE_STARTED
            taken.append(raw.pending_workflow_task.state == task_started)
        return bool(taken) and not any(taken)


async def status_of(execution: WorkflowExecution) -> Status | None:
    """None for a workflow that is no run: another's, one that never began, or one terminated."""
    if execution.workflow_type != messages.WORKFLOW or execution.status not in (_OPEN, _COMPLETED):
        return None
    memo = await execution.memo_value(messages.MEMO, None)
    return None if memo is None else from_json(Status, memo)


def has_begun(description: WorkflowExecutionDescription) -> bool:
    """Whether it may have called anything, however it has ended since."""
    return messages.MEMO in description.raw_info.memo.fields


async def fetch_air(client: Client, run_id: str, execution_id: str | None) -> bytes:
    """From the start of the history, so that no task need carry a copy."""
    run = client.get_workflow_handle(run_id, run_id=execution_id)
    first = await anext(run.fetch_history_events(page_size=1))
    payloads = first.workflow_execution_started_event_attributes.input.payloads
    (value,) = await client.data_converter.decode(payloads, [RawValue])
    air: bytes = value.payload.data
    return air


class RemoteRun:
    def __init__(
        self, connection: Connection, run_id: str, notify: Notify, is_confined: bool = False
    ) -> None:
        self._connection = connection
        self._is_confined = is_confined
        self._notify = notify
        self._task_queue = connection.task_queue
        self._events_heard = 0
        self.handle: WorkflowHandle[Any, RawValue] = connection.client.get_workflow_handle(
            run_id, result_type=RawValue
        )

    @property
    def is_foreign(self) -> bool:
        """Whether this client must leave it alone. It is known after `describe`."""
        return self._is_confined and self._task_queue != self._connection.task_queue

    async def describe(self) -> WorkflowExecutionDescription | None:
        async with self._connection.asking_server():
            try:
                description = await self.handle.describe()
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    return None
                raise
        self._task_queue = description.task_queue
        return description

    async def look(self) -> Sighting:
        description = await self.describe()
        if description and not self.is_foreign:
            if status := await status_of(description):
                return Sighting(status, description)
            if has_begun(description):
                raise closed_by_temporal(self.handle.id)
        raise run_not_found(self.handle.id, self._connection.place)

    async def ping(self) -> None:
        await self._connection.require_worker(self._task_queue)
        await self._query("ping")

    async def update(self, name: str, message: RawValue, if_unanswered: str) -> RawValue:
        async with self._asking_worker(if_unanswered):
            reply: RawValue = await self.handle.execute_update(name, message, result_type=RawValue)
        return reply

    async def details(self) -> RunDetails:
        return from_json(RunDetails, orjson.loads(await self._read("details", await self.look())))

    async def admitted(self) -> None:
        """Wait until a worker has accepted a new run. Raises its refusal."""
        async with self._asking_worker("The run was not started."):
            while (description := await self.describe()) and not await status_of(description):
                if description.status != _OPEN:
                    try:
                        await self.handle.result()
                    except WorkflowFailureError as error:
                        raise messages.as_touba_error(error.cause) or Closed() from None
                await asyncio.sleep(0.03)

    async def signal(self, name: str, message: Cancel | Resume) -> None:
        async with self._connection.asking_server():
            try:
                await self.handle.signal(name, pack(message))
            except RPCError as error:
                if error.status != RPCStatusCode.NOT_FOUND:  # It has just ended by itself.
                    raise

    async def outcome_of(
        self, start: int, had_ended: bool, listener: Listener | None
    ) -> RunOutcome:
        """Wait until that start of the interpreter has ended, and read how."""
        try:
            sighting = await self._wait_for(start, listener)
            refusal = sighting.status.refusal
            if refusal and not had_ended:
                raise ToubaError(refusal.code, refusal.message, help=refusal.help)
            for warning in sighting.status.warnings:
                self._notify(f"The worker warns: {warning}")
            outcome = await self.latest_outcome(sighting)
            if listener and not had_ended:
                await self._hear_the_rest(start, listener)
            return outcome
        except ToubaError as error:
            if error.code in ("TemporalUnreachable", "TemporalNoWorker"):
                error.help = f"{error.help} The run is kept: `touba resume {self.handle.id}`."
            raise

    async def latest_outcome(self, sighting: Sighting) -> RunOutcome:
        return pages.read_outcome(await self._read("outcome", sighting))

    async def _hear(self, start: int, listener: Listener) -> None:
        heard: list[Any] | None = None
        while heard is None or len(heard) == messages.EVENTS_PER_QUERY:
            answer = await self._query("events", start, self._events_heard)
            heard = orjson.loads(answer.payload.data)
            self._events_heard += len(heard)
            for event, is_replayed in heard:
                listener(tuple(event), is_replayed)

    async def _hear_the_rest(self, start: int, listener: Listener) -> None:
        try:
            await self._hear(start, listener)
        except (ToubaError, Closed):
            self._notify("No worker gave the run's last events. Its trace has them.")

    async def _wait_for(self, start: int, listener: Listener | None) -> Sighting:
        pause, told, heard_up_to = 0.01, False, 0
        longest_pause = 0.2 if listener else 1.0
        attended_at, progress = time.monotonic(), 0
        while (sighting := await self.look()).status.starts_ended < start:
            if not sighting.is_open:  # The time for a retry ran out just as it was asked for.
                break
            if listener and sighting.description.history_length != heard_up_to:
                # Only a worker can say, and the run itself matters more than its events.
                with suppress(TimeoutError, ToubaError, Closed):
                    async with asyncio.timeout(_FIRST_QUERY_SECONDS):
                        await self._hear(start, listener)
                    heard_up_to = sighting.description.history_length
            if sighting.is_stuck:
                raise _stuck(self.handle.id)
            if not sighting.is_unattended or sighting.description.history_length != progress:
                attended_at, progress = time.monotonic(), sighting.description.history_length
            waited = time.monotonic() - attended_at
            if waited > UNATTENDED_SECONDS:
                raise self._connection.no_worker(self._task_queue)
            if waited > NOTICE_SECONDS and not told:
                told = True
                self._say_waiting()
            await asyncio.sleep(pause)
            pause = min(pause * 1.15, longest_pause)
        return sighting

    async def _read(self, query: Literal["outcome", "details"], sighting: Sighting) -> bytes:
        async def fetch(index: int) -> Page:
            return unpack(Page, await self._query(query, index))

        if not sighting.is_open:
            async with self._connection.asking_server():
                first = getattr(unpack(FirstPages, await self.handle.result()), query)
            if first.count == 1:
                return pages.joined([first])
        await self._connection.require_worker(self._task_queue)
        return await pages.read_pages(fetch)

    async def _query(self, name: str, *arguments: int) -> RawValue:
        """Temporal may lose a query that meets the workflow's end or a worker's, so ask again."""
        patience = _FIRST_QUERY_SECONDS
        async with self._asking_worker():
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(patience):
                        answer: RawValue = await self.handle.query(
                            name, args=arguments, result_type=RawValue
                        )
                    return answer
                patience *= 2  # Or else the worker is replaying a long history.

    @asynccontextmanager
    async def _asking_worker(self, if_unanswered: str = "") -> AsyncIterator[None]:
        timer = asyncio.get_running_loop().call_later(NOTICE_SECONDS, self._say_waiting)
        try:
            async with asyncio.timeout(WORKER_SECONDS):
                yield
        except (TimeoutError, WorkflowUpdateRPCTimeoutOrCancelledError):
            raise await self._why_silent(if_unanswered) from None
        except WorkflowUpdateFailedError as error:
            raise messages.as_touba_error(error.cause) or _stuck(self.handle.id) from None
        except WorkflowQueryFailedError:
            raise _stuck(self.handle.id) from None
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise Closed from None
            if error.status in _UNANSWERED:
                raise await self._why_silent(if_unanswered) from None
            raise server_fault(self._connection.address, error) from None
        finally:
            timer.cancel()

    async def _why_silent(self, consequence: str) -> ToubaError:
        description = await self.describe()
        if description and description.raw_description.pending_workflow_task.attempt > 1:
            return _stuck(self.handle.id)
        return self._connection.no_worker(self._task_queue, consequence)

    def _say_waiting(self) -> None:
        self._notify(f"Waiting for a worker on task queue `{self._task_queue}`.")


def closed_by_temporal(run_id: str) -> ToubaError:
    message = f"run `{run_id}` was deleted, or was ended with Temporal's own tools"
    return ToubaError("TemporalRunClosed", message, help="It cannot go on. Start another.")


def _stuck(run_id: str) -> ToubaError:
    help = "The workers' log says why. If the run has begun, Temporal keeps it and tries again."
    return ToubaError("TemporalRunStuck", f"no worker is able to run `{run_id}`", help=help)

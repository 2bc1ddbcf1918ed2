"""The commands' view of the runs on one Temporal task queue."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from hashlib import sha256
from typing import Any

import attrs
import orjson
from attrs import evolve
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.common import RawValue, RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from touba.air import codec
from touba.air.check import Checked
from touba.diagnostics import ToubaError
from touba.dispatch.effects import Decision, Resolution
from touba.dispatch.limits import Limits
from touba.runs import decisions
from touba.runs.service import (
    FINISHED,
    Question,
    RunDetails,
    RunSummary,
    UncertainWrite,
    run_conflict,
)
from touba.runs.temporal import messages
from touba.runs.temporal.connection import Connection, server_fault
from touba.runs.temporal.messages import (
    Begin,
    Cancel,
    Decide,
    Identity,
    Resolve,
    Resume,
    pack,
    unpack,
)
from touba.runs.temporal.remote import Closed, Notify, RemoteRun, closed_by_temporal, status_of
from touba.runtime.requests import RunOutcome, RunRequest
from touba.trace.events import Event

_MAY_APPLY = "It may still get this message: check with `touba runs show`."


class TemporalRuns:
    def __init__(self, connection: Connection, notify: Notify) -> None:
        self._connection = connection
        self._notify = notify

    async def start(self, checked: Checked, request: RunRequest, events: list[Event]) -> RunOutcome:
        run = self._run(request.run_id)
        return await self._follow(run, self._begin(run, checked, request))

    async def resume(self, run_id: str, limits: Limits, events: list[Event]) -> RunOutcome:
        run = self._run(run_id)
        return await self._follow(run, self._resume(run, limits))

    async def runs(self) -> list[RunSummary]:
        connection, found = self._connection, []
        try:
            query = f"WorkflowType = '{messages.WORKFLOW}'"
            async for execution in connection.client.list_workflows(query):
                is_ours = execution.task_queue == connection.task_queue
                if is_ours and (status := await status_of(execution)):
                    found.append(status.summary)
        except RPCError as error:
            raise server_fault(connection.address, error) from None
        return sorted(found, key=lambda it: it.started_at, reverse=True)

    async def show(self, run_id: str) -> RunDetails:
        details, now = await self._details(run_id), time.time()
        questions = (
            evolve(it, decision=it.decision or decisions.expiry(it.request, now))
            for it in details.questions
        )
        return evolve(details, questions=tuple(questions))

    async def delete(self, run_id: str) -> None:
        run = self._run(run_id)
        sighting = await run.look()
        if sighting.status.summary.state == "running" and not sighting.is_stuck:
            raise messages.still_running(run_id)
        await self._erase(run_id, sighting.description.run_id)
        if await run.describe():
            self._notify("Temporal erases it in the background, so it may show a little longer.")

    async def decide(self, run_id: str, request_id: str | None, decision: Decision) -> Question:
        details = await self._details(run_id)
        # Only to find which request is meant, so no clock of ours may make it expire.
        request = decisions.accept(details.questions, request_id, evolve(decision, at=0))
        message = _fitting(Decide(request.request_id, decision), "the answer")
        at = unpack(float, await self._tell(run_id, "decide", message))
        return Question(request, evolve(decision, at=at))

    async def resolve(
        self, run_id: str, call_id: str | None, resolution: Resolution
    ) -> UncertainWrite:
        details = await self._details(run_id)
        if details.summary.state == "running":
            raise messages.still_running(run_id)
        doubt = decisions.doubt_meant(details.doubts, call_id)
        message = _fitting(Resolve(doubt.call_id, resolution), "the value")
        await self._tell(run_id, "resolve", message)
        return evolve(doubt, resolution=resolution)

    async def close(self) -> None:
        """The SDK's client has nothing to close."""

    def _run(self, run_id: str) -> RemoteRun:
        return RemoteRun(self._connection, run_id, self._notify)

    async def _details(self, run_id: str) -> RunDetails:
        try:
            return await self._run(run_id).details()
        except Closed:
            raise closed_by_temporal(run_id) from None

    async def _tell(self, run_id: str, update: str, message: RawValue) -> RawValue:
        try:
            return await self._run(run_id).update(update, message, _MAY_APPLY)
        except Closed:
            raise messages.finished(run_id) from None

    async def _follow(self, run: RemoteRun, setting_off: Coroutine[Any, Any, int]) -> RunOutcome:
        """Cancelling this asks the workflow to cancel, and still waits for its trace.

        `setting_off` gives the number of the start to wait for.
        """
        driving = asyncio.create_task(setting_off)
        try:
            try:
                return await run.outcome_of(await asyncio.shield(driving))
            except asyncio.CancelledError as cancelled:
                reason = "timeout" if cancelled.args == ("timeout",) else "cancelled"
            if task := asyncio.current_task():
                task.uncancel()  # Or else each later timeout would be taken for a cancellation.
            start = await driving
            await run.signal("cancel", Cancel(start, reason))
            return await run.outcome_of(start)
        except Closed:
            raise closed_by_temporal(run.handle.id) from None

    async def _begin(self, run: RemoteRun, checked: Checked, request: RunRequest) -> int:
        air = codec.encode(checked.program)
        if len(air) > messages.MAX_AIR_BYTES:
            raise messages.too_large("the program's AIR", messages.MAX_AIR_BYTES)
        digests = _digest(request.inputs), _digest(request.decisions) if request.decisions else None
        identity = Identity(codec.digest(checked.program), request.entry_ref, *digests)
        begin = _fitting(Begin(request, identity), "the input")
        description = await run.describe()
        if description and description.workflow_type != messages.WORKFLOW:
            raise run_conflict(request.run_id, "a workflow that is not Touba's")
        if description and (status := await status_of(description)):
            status.identity.require_same(identity, request.run_id)
            return await self._resume(run, request.limits)
        await self._connection.require_worker(self._connection.task_queue)
        created = await self._create(request.run_id, air)
        try:
            await run.update("begin", begin, "The run was not started.")
            await run.admitted()
            return 1
        except Closed:
            (await run.look()).status.identity.require_same(identity, request.run_id)
            return await self._resume(run, request.limits)
        except ToubaError:
            if created:
                await self._abandon(run, created)
            raise

    async def _create(self, run_id: str, air: bytes) -> str | None:
        """Temporal's own id of the new workflow, or None if another client was faster."""
        async with self._connection.asking_server():
            try:
                handle = await self._connection.client.start_workflow(
                    messages.WORKFLOW,
                    messages.raw(air),
                    id=run_id,
                    task_queue=self._connection.task_queue,
                    id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
                    retry_policy=RetryPolicy(maximum_attempts=1),
                )
            except WorkflowAlreadyStartedError:
                return None
        return handle.result_run_id

    async def _abandon(self, run: RemoteRun, created: str) -> None:
        """So that no worker starts, later on, a run that was reported as refused."""
        with suppress(ToubaError):
            description = await run.describe()
            if description and not await status_of(description):
                await self._erase(run.handle.id, created)

    async def _resume(self, run: RemoteRun, limits: Limits) -> int:
        status = (await run.look()).status
        if status.summary.state in FINISHED:
            return status.starts_ended
        start = status.starts_ended + 1
        if status.summary.state != "running":
            await run.ping()
            await run.signal("resume", Resume(start, limits))
        return start

    async def _erase(self, run_id: str, execution_id: str) -> None:
        client = self._connection.client
        execution = WorkflowExecution(workflow_id=run_id, run_id=execution_id)
        request = DeleteWorkflowExecutionRequest(
            namespace=client.namespace, workflow_execution=execution
        )
        async with self._connection.asking_server():
            await client.workflow_service.delete_workflow_execution(request, retry=True)


def _digest(value: Any) -> str:
    return sha256(orjson.dumps(value, attrs.asdict, orjson.OPT_SORT_KEYS)).hexdigest()


def _fitting(message: Any, what: str) -> RawValue:
    if messages.size_of(packed := pack(message)) > messages.MAX_MESSAGE_BYTES:
        raise messages.too_large(what)
    return packed

"""The run service of a client of one Temporal task queue."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from attrs import evolve
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.common import RawValue, RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from touba.air.check import Checked
from touba.air.principals import Principal
from touba.diagnostics import ToubaError
from touba.dispatch.effects import Resolution
from touba.dispatch.limits import Limits
from touba.guard.decisions import Decision
from touba.runs import decisions, programs, secrets
from touba.runs.errors import cannot_erase, run_conflict, run_finished, run_not_found
from touba.runs.records import (
    FINISHED,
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
from touba.runs.resuming import require_compatible
from touba.runs.temporal import listing, messages
from touba.runs.temporal.connection import Connection
from touba.runs.temporal.messages import (
    Begin,
    Cancel,
    Decide,
    Identity,
    Resolve,
    Resume,
    Status,
    pack,
    unpack,
)
from touba.runs.temporal.remote import (
    Closed,
    Notify,
    RemoteRun,
    closed_by_temporal,
    fetch_air,
    has_begun,
)
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest
from touba.trace.sink import Listener

_LONGEST_WORKFLOW_ID = 255
_MAY_APPLY = "It may still get this message: check with `touba runs show`."


class _Start(NamedTuple):
    """The start of the interpreter that a client waits for."""

    number: int
    had_ended: bool = False


class TemporalRuns:
    def __init__(self, connection: Connection, notify: Notify) -> None:
        self.connection = connection
        self.deployed: Checked | None = None
        """If set, only the runs that are compatible with this program are resumed."""
        self.known_secrets: Callable[[], secrets.Secrets] = tuple
        """Refused before anything is sent. The workers refuse their own too."""
        self.announce_to: str | None = None
        """For the runs that are submitted: see `Begin.announce_to`."""
        self.is_confined = False
        """If set, a run on another task queue of the namespace is not found."""
        self._notify = notify

    async def start(
        self,
        checked: Checked,
        request: RunRequest,
        listener: Listener | None = None,
        *,
        is_named: bool = True,
    ) -> RunOutcome:
        run = self._run(request.run_id)

        async def set_off() -> _Start:
            if await self._begin(run, checked, request, is_submitted=False):
                return await self._resume(run, request.limits, retry=False)
            return _Start(1)

        return await self._follow(run, set_off(), listener)

    async def submit(self, checked: Checked, request: RunRequest) -> Submitted:
        try:
            earlier = await self._begin(self._run(request.run_id), checked, request, True)
        except Closed:
            raise closed_by_temporal(request.run_id) from None
        return Submitted(False, earlier.summary.state) if earlier else Submitted(True, "running")

    async def resume(
        self,
        run_id: str,
        limits: Limits | None = None,
        listener: Listener | None = None,
        *,
        retry: bool = False,
    ) -> RunOutcome:
        run = self._run(run_id)
        return await self._follow(run, self._resume(run, limits or Limits(), retry), listener)

    async def outcome(self, run_id: str) -> RunOutcome | None:
        run = self._run(run_id)
        try:
            if (sighting := await run.look()).status.summary.state == "running":
                return None
            outcome = await run.latest_outcome(sighting)
        except Closed:
            raise closed_by_temporal(run_id) from None
        if outcome.pending:
            questions = (await self.show(run_id)).questions
            undecided = {it.request.request_id for it in questions if it.decision is None}
            if any(it.request_id not in undecided for it in outcome.pending):
                return None
        return outcome

    async def backlog(self) -> int:
        runs = await listing.summaries(self.connection, only_open=True)
        return sum(it.state == "running" for it in runs)

    async def runs(self, query: RunQuery) -> Page[RunSummary]:
        only_open = query.state not in (None, *FINISHED)
        found = filter(query.matches, await listing.summaries(self.connection, only_open=only_open))
        return listing.page(found, lambda it: (-it.started_at, it.run_id), query.limit, query.after)

    async def open_requests(self, limit: int, after: str | None = None) -> Page[RunQuestion]:
        def oldest(it: RunQuestion) -> tuple[float, str]:
            return it.question.request.created_at, it.question.request.request_id

        runs = await listing.summaries(self.connection, only_open=True)
        asked = await self._questions(it for it in runs if it.state == "waiting")
        return listing.page((it for it in asked if not it.question.decision), oldest, limit, after)

    async def decided_requests(self, limit: int) -> list[RunQuestion]:
        """Among the latest `limit` runs, since each costs a query."""
        asked = await self._questions((await listing.summaries(self.connection))[:limit])
        decided = [(it.question.decision.at, it) for it in asked if it.question.decision]
        return [it for _, it in sorted(decided, key=lambda pair: -pair[0])[:limit]]

    async def summary(self, run_id: str) -> RunSummary:
        return (await self._run(run_id).look()).status.summary

    async def show(self, run_id: str) -> RunDetails:
        details = await self._details(run_id)
        return evolve(details, questions=decisions.as_of(time.time(), details.questions))

    async def erase(self, principal: Principal, *, dry_run: bool) -> ErasedRuns:
        """Deleting a history frees its id, and a job delivered again would then write again."""
        runs = await listing.summaries(self.connection)
        theirs = [it for it in runs if it.principal.items() & principal.items()]
        for run_id in (it.run_id for it in theirs if it.state not in FINISHED):
            details = await self._details(run_id)
            is_running = details.summary.state == "running"
            if is_running or any(it.resolution is None for it in details.doubts):
                raise cannot_erase(run_id, is_running=is_running)
        return ErasedRuns([], [it.run_id for it in theirs])

    async def delete(self, run_id: str) -> None:
        run = self._run(run_id)
        sighting = await run.look()
        if sighting.status.summary.state == "running" and not sighting.is_stuck:
            raise messages.still_running(run_id)
        await self._erase(run_id, sighting.description.run_id)
        if await run.describe():
            self._notify("Temporal erases it in the background, so it may show a little longer.")

    async def decide(self, run_id: str, request_id: str | None, decision: Decision) -> Question:
        secrets.screen_decision(decision, self.known_secrets())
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
        # As it would be sent, since the caller's value may be any Python object.
        secrets.screen_resolution(unpack(Resolve, message).resolution, self.known_secrets())
        await self._tell(run_id, "resolve", message)
        return evolve(doubt, resolution=resolution)

    async def close(self) -> None:
        """The SDK's client has nothing to close."""

    def _run(self, run_id: str) -> RemoteRun:
        if not (run_id.isascii() and 0 < len(run_id) <= _LONGEST_WORKFLOW_ID):
            raise run_not_found(run_id, self.connection.place)
        return RemoteRun(self.connection, run_id, self._notify, self.is_confined)

    async def _details(self, run_id: str) -> RunDetails:
        try:
            return await self._run(run_id).details()
        except Closed:
            raise closed_by_temporal(run_id) from None

    async def _tell(self, run_id: str, update: str, message: RawValue) -> RawValue:
        try:
            return await self._run(run_id).update(update, message, _MAY_APPLY)
        except Closed:
            raise run_finished(run_id) from None

    async def _questions(self, runs: Iterable[RunSummary]) -> list[RunQuestion]:
        found: list[RunQuestion] = []
        for run in runs:
            try:
                details = await self.show(run.run_id)
            except ToubaError as error:
                if error.code not in ("RunNotFound", "TemporalRunClosed"):
                    raise
            else:
                found += (RunQuestion(details.summary, it) for it in details.questions)
        return found

    async def _follow(
        self, run: RemoteRun, setting_off: Coroutine[Any, Any, _Start], listener: Listener | None
    ) -> RunOutcome:
        """Cancelling this asks the workflow to cancel, and still waits for its trace."""
        driving = asyncio.create_task(setting_off)
        try:
            try:
                return await run.outcome_of(*await asyncio.shield(driving), listener)
            except asyncio.CancelledError as cancelled:
                reason = "timeout" if cancelled.args == ("timeout",) else "cancelled"
            if task := asyncio.current_task():
                task.uncancel()  # Or else each later timeout would be taken for a cancellation.
            start = await driving
            await run.signal("cancel", Cancel(start.number, reason))
            return await run.outcome_of(*start, listener)
        except Closed:
            raise closed_by_temporal(run.handle.id) from None

    async def _begin(
        self, run: RemoteRun, checked: Checked, request: RunRequest, is_submitted: bool
    ) -> Status | None:
        """None if this began the run, and otherwise the status of the same, earlier one."""
        air, run_id = programs.air_of(checked), request.run_id
        if len(air) > messages.MAX_AIR_BYTES:
            raise messages.too_large("the program's AIR", messages.MAX_AIR_BYTES)
        secrets.screen_request(request, self.known_secrets())
        secrets.screen_program(air, self.known_secrets())
        identity = Identity.of(programs.digest_of(checked), request)
        announce_to = self.announce_to if is_submitted else None
        begin = _fitting(Begin(request, identity, is_submitted, announce_to), "the input")
        description = await run.describe()
        if description and description.workflow_type != messages.WORKFLOW:
            raise run_conflict(run_id, "a workflow that is not Touba's")
        if description and run.is_foreign:
            raise run_conflict(run_id, "another task queue")
        if not (description and has_begun(description)):
            await self.connection.require_worker(self.connection.task_queue)
            created = await self._create(run_id, air, never_began=description is not None)
            if await self._was_begun(run, begin, created):
                return None if created or not is_submitted else (await run.look()).status
        # One that was terminated is refused here: begun afresh, it would repeat its writes.
        status = (await run.look()).status
        status.identity.require_same(identity, run_id, any_program=is_submitted)
        return status

    async def _was_begun(self, run: RemoteRun, begin: RawValue, created: str | None) -> bool:
        """False if another client's workflow has already closed."""
        try:
            await run.update("begin", begin, "The run was not started.")
            await run.admitted()
        except Closed:
            return False
        except ToubaError:
            if created:
                await self._abandon(run, created)
            raise
        return True

    async def _create(self, run_id: str, air: bytes, *, never_began: bool) -> str | None:
        """Temporal's own id of the new workflow, or None if another client was faster."""
        reuse = WorkflowIDReusePolicy
        policy = reuse.ALLOW_DUPLICATE_FAILED_ONLY if never_began else reuse.REJECT_DUPLICATE
        async with self.connection.asking_server():
            try:
                handle = await self.connection.client.start_workflow(
                    messages.WORKFLOW,
                    messages.raw(air),
                    id=run_id,
                    task_queue=self.connection.task_queue,
                    id_reuse_policy=policy,
                    retry_policy=RetryPolicy(maximum_attempts=1),
                )
            except WorkflowAlreadyStartedError:
                return None
        return handle.result_run_id

    async def _abandon(self, run: RemoteRun, created: str) -> None:
        """So that no worker starts, later on, a run that was reported as refused."""
        with suppress(ToubaError):
            description = await run.describe()
            if description and not has_begun(description):
                await self._erase(run.handle.id, created)

    async def _resume(self, run: RemoteRun, limits: Limits, retry: bool) -> _Start:
        status, description = sighting = await run.look()
        if self.deployed and status.identity.air_digest != programs.digest_of(self.deployed):
            async with self.connection.asking_server():
                air = await fetch_air(self.connection.client, run.handle.id, description.run_id)
            require_compatible(run.handle.id, programs.decoded(air).program, self.deployed.program)
        if status.summary.state in FINISHED:
            if retry and status.can_retry and not sighting.is_open:
                self._notify("The run failed too long ago to be retried.")
            if not (retry and status.can_retry and sighting.is_open):
                return _Start(status.starts_ended, had_ended=True)
        start = status.starts_ended + 1
        if status.summary.state != "running":
            await run.ping()
            await run.signal("resume", Resume(start, limits, retry))
        return _Start(start)

    async def _erase(self, run_id: str, execution_id: str) -> None:
        client = self.connection.client
        execution = WorkflowExecution(workflow_id=run_id, run_id=execution_id)
        request = DeleteWorkflowExecutionRequest(
            namespace=client.namespace, workflow_execution=execution
        )
        async with self.connection.asking_server():
            await client.workflow_service.delete_workflow_execution(request, retry=True)


def _fitting(message: Any, what: str) -> RawValue:
    try:
        packed = pack(message)
    except TypeError:
        raise ToubaError("ArgumentsInvalid", f"{what} is not JSON") from None
    if messages.size_of(packed) > messages.MAX_MESSAGE_BYTES:
        raise messages.too_large(what)
    return packed

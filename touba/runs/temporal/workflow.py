"""The one workflow: it takes any AIR, and starts the interpreter each time that it is resumed.

Paused runs replay through this code after an upgrade. A change to the order of its commands, or
of the interpreter's effects, needs `workflow.patched` or a new workflow name.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import orjson
from attrs import evolve
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError

from touba.air.definitions import Tool
from touba.diagnostics import ToubaError
from touba.dispatch.effects import Decision, PersonRequest, Resolution, to_json
from touba.dispatch.journal import Journal, resolve_intent
from touba.dispatch.limits import Limits
from touba.runs import decisions
from touba.runs.service import (
    FINISHED,
    RunDetails,
    RunSummary,
    doubts_in,
    no_higher,
    state_after,
)
from touba.runs.temporal import messages, pages, scheduling
from touba.runs.temporal.effects import ActivityEffects
from touba.runs.temporal.messages import (
    Admission,
    AdmissionTask,
    Begin,
    Cancel,
    Decide,
    FirstPages,
    Identity,
    Resolve,
    Resume,
    Status,
    pack,
    unpack,
)
from touba.runs.temporal.programs import interpreter_of, key_of
from touba.runs.temporal.store import WorkflowStore
from touba.runtime.requests import RunOutcome, RunRequest

MAX_UPDATES = 1_900  # Temporal accepts 2,000.
_BEGIN_WITHIN = timedelta(minutes=2)
_READING_TIME = timedelta(minutes=1)
_ADMISSION_RETRIES = RetryPolicy(maximum_attempts=3)


@workflow.defn(name=messages.WORKFLOW, sandboxed=False)
class RunWorkflow:
    """The inputs come in an update, since one that a worker refuses never enters the history.

    Handlers only change fields, and `run` alone issues commands. Handlers that started activities
    did not always replay in their first order when several clients raced.
    """

    @workflow.init
    def __init__(self, air: RawValue) -> None:
        self._air: bytes = air.payload.data
        self._store = WorkflowStore(workflow.time)
        self._request: RunRequest | None = None
        self._identity: Identity | None = None
        self._status: Status | None = None
        self._asked: Limits | None = None
        """Set from the request for a start of the interpreter until the end of that start."""
        self._cancel_reason: str | None = None
        self._elapsed_ms = 0.0
        self._outcome = b""
        self._updates = 0

    @workflow.run
    async def run(self, air: RawValue) -> RawValue:
        try:
            await workflow.wait_condition(lambda: bool(self._request), timeout=_BEGIN_WITHIN)
        except TimeoutError:
            abandoned = ToubaError("TemporalRunClosed", "the client left before the run began")
            raise messages.as_application_error(abandoned) from None
        while self._status is None or self._status.summary.state not in FINISHED:
            await workflow.wait_condition(lambda: self._asked is not None)
            await self._start()
            self._asked = self._cancel_reason = None
        first = FirstPages(pages.page_of(self._outcome, 0), pages.page_of(self._details(), 0))
        if first.outcome.count > 1:
            # Once the workflow has closed, a worker must replay all of it for every page.
            await workflow.sleep(_READING_TIME)
        return pack(first)

    async def _start(self) -> None:
        assert self._request and self._identity and self._asked
        request, before = self._request, self._status
        number = before.starts_ended + 1 if before else 1
        try:
            self._require_room()
            admission = await self._admit(no_higher(request.limits, self._asked))
        except ToubaError as error:
            if before is None:
                raise messages.as_application_error(error) from None
            refusal = messages.failure_of(error)
            self._publish(evolve(before, starts_ended=number, refusal=refusal, warnings=()))
            return
        self._request = evolve(request, limits=admission.limits)
        started_at = before.summary.started_at if before else workflow.time()
        summary = RunSummary(request.run_id, request.entry_ref, "running", started_at)
        self._publish(Status(summary, self._identity, number - 1))
        outcome = await self._interpret(self._request, admission)
        self._outcome = await pages.compress_outcome(outcome, scheduling.rest)
        self._elapsed_ms = outcome.elapsed_ms
        if outcome.pending:
            self._store.withdraw_all_but(outcome.pending)
        state = state_after(outcome, self._store.entries)
        summary = evolve(summary, state=state, reason=outcome.reason)
        self._publish(Status(summary, self._identity, number, None, admission.warnings))

    async def _interpret(self, request: RunRequest, admission: Admission) -> RunOutcome:
        interpreter = interpreter_of(self._air)
        effects = ActivityEffects(interpreter.program, key_of(self._air), admission)
        running = asyncio.create_task(
            interpreter.run(
                request,
                Journal(effects, self._store),
                elapsed_ms=self._elapsed_ms,
                give_way=effects.give_way,
            )
        )
        # Cancelling the workflow with Temporal's own tools is like Ctrl-C: the trace is kept.
        with suppress(asyncio.CancelledError):
            await workflow.wait_condition(lambda: running.done() or bool(self._cancel_reason))
        if not running.done():
            effects.scheduler.cancel_reason = self._cancel_reason or "cancelled"
            running.cancel(effects.scheduler.cancel_reason)
        return await running

    @workflow.update
    def begin(self, message: RawValue) -> None:
        self._updates += 1
        if self._request is None:
            begin = unpack(Begin, message)
            self._request, self._identity, self._asked = begin.request, begin.identity, Limits()

    @begin.validator
    def check_begin(self, message: RawValue) -> None:
        with _refusing():
            begin = unpack(Begin, message)
            if self._identity:
                self._identity.require_same(begin.identity, begin.request.run_id)

    @workflow.signal
    def resume(self, message: RawValue) -> None:
        with suppress(ToubaError, ValueError):  # A signal cannot be refused.
            asked = unpack(Resume, message)
            if self._asked is None and asked.start == self._begun.starts_ended + 1:
                self._asked = asked.limits

    @workflow.update
    def decide(self, message: RawValue) -> RawValue:
        self._updates += 1
        request, decision = self._accept(message)
        self._store.decide(request, decision)
        return pack(decision.at)

    @decide.validator
    def check_decide(self, message: RawValue) -> None:
        with _refusing():
            self._accept(message)
            self._require_room()

    @workflow.update
    def resolve(self, message: RawValue) -> None:
        self._updates += 1
        resolve_intent(self._store, *self._resolution(message))

    @resolve.validator
    def check_resolve(self, message: RawValue) -> None:
        with _refusing():
            self._resolution(message)
            self._require_room()

    @workflow.signal
    def cancel(self, message: RawValue) -> None:
        with suppress(ToubaError, ValueError):
            asked = unpack(Cancel, message)
            if self._asked and asked.start == self._begun.starts_ended + 1:
                self._cancel_reason = asked.reason or "cancelled"

    @workflow.query
    def outcome(self, index: int) -> RawValue:
        return pack(pages.page_of(self._outcome, index))

    @workflow.query
    def details(self, index: int) -> RawValue:
        return pack(pages.page_of(self._details(), index))

    @workflow.query
    def ping(self) -> None:
        """A signal waits for a worker for ever, so a client first asks whether one is there."""

    @property
    def _begun(self) -> Status:
        if self._status is None:
            raise ToubaError("RunNotFound", "the run has not begun")
        return self._status

    def _details(self) -> bytes:
        summary, store = self._begun.summary, self._store
        initiator = self._request.initiator if self._request else None
        doubts = () if summary.state in ("running", *FINISHED) else doubts_in(store.entries())
        return pages.compressed(RunDetails(summary, initiator, store.questions(), doubts))

    async def _admit(self, limits: Limits) -> Admission:
        try:
            reply = await workflow.execute_activity(
                "touba-admit",
                pack(AdmissionTask(key_of(self._air), limits)),
                result_type=RawValue,
                start_to_close_timeout=timedelta(minutes=1),
                heartbeat_timeout=scheduling.LOST_AFTER,
                retry_policy=_ADMISSION_RETRIES,
            )
        except ActivityError as error:
            lost = ToubaError(messages.CALL_LOST, "no worker lived to check its host files")
            raise messages.as_touba_error(error.cause) or lost from None
        return unpack(Admission, reply)

    def _publish(self, status: Status) -> None:
        self._status = status
        workflow.upsert_memo({messages.MEMO: orjson.loads(to_json(status))})

    def _accept(self, message: RawValue) -> tuple[PersonRequest, Decision]:
        asked = unpack(Decide, message)
        # The server's clock, so that nobody's own can reopen a request that has expired.
        decision = evolve(asked.decision, at=workflow.time())
        request = decisions.accept(self._store.questions(), asked.request_id, decision)
        if self._begun.summary.state in FINISHED:
            raise messages.finished(self._begun.summary.run_id)
        return request, decision

    def _resolution(self, message: RawValue) -> tuple[str, Resolution]:
        if self._asked:
            raise messages.still_running(self._begun.summary.run_id)
        asked, program = unpack(Resolve, message), interpreter_of(self._air).program
        doubt = decisions.doubt_meant(doubts_in(self._store.entries()), asked.call_id)
        tool = program.definitions[doubt.tool_ref]
        assert isinstance(tool, Tool)
        return doubt.call_id, decisions.checked_resolution(program, tool, asked.resolution)

    def _require_room(self) -> None:
        if self._updates >= MAX_UPDATES:
            raise scheduling.history_full()
        scheduling.require_history_below(
            scheduling.MAX_HISTORY_EVENTS, scheduling.MAX_HISTORY_BYTES
        )


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ToubaError as error:
        raise messages.as_application_error(error) from None

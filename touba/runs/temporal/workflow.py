"""The one workflow: it takes any AIR, and starts the interpreter each time that it is resumed.

Paused runs replay through this code after an upgrade. A change to the order of its commands, or
of the interpreter's effects, needs `workflow.patched` or a new workflow name.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import lru_cache

import orjson
from attrs import evolve
from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, WorkflowAlreadyStartedError

from touba.diagnostics import ToubaError
from touba.dispatch.effects import PersonRequest, Resolution, to_json
from touba.dispatch.entries import prepare_retry, resolve_intent
from touba.dispatch.journal import Journal
from touba.dispatch.limits import Limits
from touba.guard.decisions import Decision
from touba.runs import decisions
from touba.runs.errors import run_finished
from touba.runs.memory_store import MemoryStore
from touba.runs.outcomes import doubts_in, state_after
from touba.runs.programs import MAX_PROGRAMS, decoded, key_of
from touba.runs.records import FINISHED, RunDetails, RunState, RunSummary
from touba.runs.resuming import no_higher
from touba.runs.temporal import messages, pages, scheduling
from touba.runs.temporal.effects import ActivityEffects
from touba.runs.temporal.messages import (
    Admission,
    AdmissionTask,
    Begin,
    Cancel,
    Decide,
    FirstPages,
    Resolve,
    Resume,
    Status,
    pack,
    unpack,
)
from touba.runs.temporal.store import WorkflowStore
from touba.runtime.entry import Interpreter
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest
from touba.trace.events import Event
from touba.trace.sink import EventSink

MAX_UPDATES = 1_900  # Temporal accepts 2,000.
RETRY_WITHIN = timedelta(days=7)
_LONGEST_PAUSE = 3600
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
        self._begin: Begin | None = None
        self._status: Status | None = None
        self._asked: Limits | None = None
        """Set from the request for a start of the interpreter until the end of that start."""
        self._cancel_reason: str | None = None
        self._elapsed_ms = 0.0
        self._outcome = pages.Compressed(b"", 0)
        self._events: dict[int, list[tuple[Event, bool]]] = {}
        """Of the latest starts, each with whether it was replayed."""
        self._updates = 0
        self._has_news = False
        """Whether a decision or a resolution has come since the latest start began."""
        self._due_at: float | None = None

    @workflow.run
    async def run(self, air: RawValue) -> RawValue:
        try:
            await workflow.wait_condition(lambda: bool(self._begin), timeout=_BEGIN_WITHIN)
        except TimeoutError:
            abandoned = ToubaError("TemporalRunClosed", "the client left before the run began")
            raise messages.as_application_error(abandoned) from None
        while await self._is_asked_to_start():
            await self._start()
            self._asked = self._cancel_reason = None
            await self._announce()
        outcome = self._outcome
        first = FirstPages(pages.page_of(outcome.data, 0), pages.page_of(self._details(), 0))
        if outcome.may_need_pages and (workflow.patched("plain-size") or first.outcome.count > 1):
            # Once the workflow has closed, a worker must replay all of it for every page.
            await workflow.sleep(_READING_TIME)
        return pack(first)

    async def _is_asked_to_start(self) -> bool:
        status = self._status
        if status and status.summary.state in FINISHED:
            if status.can_retry:
                with suppress(TimeoutError, asyncio.CancelledError):
                    await workflow.wait_condition(self._is_asked, timeout=RETRY_WITHIN)
            return status.can_retry and self._is_asked()
        if status and self._begin and self._begin.is_submitted:
            wait = self._due_at and max(self._due_at - workflow.time(), 0.001)
            with suppress(TimeoutError):
                await workflow.wait_condition(self._is_asked_or_has_news, timeout=wait)
            self._asked = self._asked or Limits()
        await workflow.wait_condition(self._is_asked)
        return True

    def _is_asked(self) -> bool:
        return self._asked is not None

    def _is_asked_or_has_news(self) -> bool:
        return self._is_asked() or self._has_news

    async def _start(self) -> None:
        assert self._begin and self._asked
        request, identity, before = self._begin.request, self._begin.identity, self._status
        number = before.starts_ended + 1 if before else 1
        self._has_news = False
        try:
            self._require_room()
            admission = await self._admit(no_higher(request.limits, self._asked), bool(before))
        except ToubaError as error:
            if before is None:
                raise messages.as_application_error(error) from None
            refusal = messages.failure_of(error)
            self._publish(evolve(before, starts_ended=number, refusal=refusal, warnings=()))
            is_final = error.code == "TemporalHistoryFull"
            self._due_at = None if is_final else workflow.time() + min(2**number, _LONGEST_PAUSE)
            return
        request = evolve(request, limits=admission.limits)
        self._begin = evolve(self._begin, request=request)
        if before and before.can_retry:
            prepare_retry(self._store, before.summary.reason or "")
        summary = _running(request, before.summary.started_at if before else workflow.time())
        self._publish(Status(summary, identity, number - 1))
        journal = self._store.entries()
        outcome = await self._interpret(request, admission, number)
        self._outcome = await pages.compress_outcome(outcome, scheduling.rest)
        state, can_retry = self._settle(outcome, journal)
        summary = evolve(summary, state=state, reason=outcome.reason)
        self._publish(Status(summary, identity, number, None, admission.warnings, can_retry))

    async def _announce(self) -> None:
        status, task_queue = self._begun, self._begin and self._begin.announce_to
        if task_queue and not status.refusal:
            with suppress(WorkflowAlreadyStartedError):
                await workflow.start_child_workflow(
                    messages.SETTLED_WORKFLOW,
                    pack(status.summary.run_id),
                    id=f"{status.summary.run_id}/settled/{status.starts_ended}",
                    task_queue=task_queue,
                    parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                )

    def _settle(self, outcome: RunOutcome, before: dict[str, bytes]) -> tuple[RunState, bool]:
        """The run's state, and whether it can be retried."""
        store = self._store
        self._elapsed_ms, self._due_at = (
            outcome.elapsed_ms,
            decisions.first_deadline(outcome.pending),
        )
        if outcome.pending:
            store.withdraw_all_but(outcome.pending)
        state = state_after(outcome, store)
        self._has_news = self._has_news and state == "waiting"
        if state != "failure" or not workflow.patched("recoverable-failure"):
            return state, False
        if store.set_refusals_aside(before, outcome.reason):
            return "refused", False
        return state, prepare_retry(MemoryStore(store.entries()), outcome.reason)

    async def _interpret(
        self, request: RunRequest, admission: Admission, number: int
    ) -> RunOutcome:
        interpreter = _interpreter_of(self._air)
        heard = self._events[number] = []
        self._events = {it: self._events[it] for it in [*self._events][-2:]}
        sink = EventSink(lambda event, is_replayed: heard.append((event, is_replayed)))
        effects = ActivityEffects(interpreter.program, key_of(self._air), admission)
        running = asyncio.create_task(
            interpreter.run(
                request,
                Journal(effects, self._store, sink),
                elapsed_ms=self._elapsed_ms,
                give_way=effects.give_way,
            )
        )
        # Cancelling the workflow with Temporal's own tools is like Ctrl-C: the trace is kept.
        with suppress(asyncio.CancelledError):
            await workflow.wait_condition(
                lambda: running.done() or bool(self._cancel_reason or effects.diverged_at)
            )
        if position := effects.diverged_at:
            raise workflow.NondeterminismError(f"the history has another call than {position}")
        if not running.done():
            effects.scheduler.cancel_reason = self._cancel_reason or "cancelled"
            running.cancel(effects.scheduler.cancel_reason)
        return await running

    @workflow.update
    def begin(self, message: RawValue) -> None:
        self._updates += 1
        if self._begin is None:
            self._begin, self._asked = unpack(Begin, message), Limits()

    @begin.validator
    def check_begin(self, message: RawValue) -> None:
        with _refusing():
            begin = unpack(Begin, message)
            if self._begin:
                self._begin.identity.require_same(
                    begin.identity, begin.request.run_id, any_program=begin.is_submitted
                )

    @workflow.signal
    def resume(self, message: RawValue) -> None:
        with suppress(ToubaError, ValueError):  # A signal cannot be refused.
            asked, status = unpack(Resume, message), self._begun
            may_start = status.summary.state not in FINISHED or (asked.retry and status.can_retry)
            if may_start and asked.start == status.starts_ended + 1 and self._asked is None:
                self._asked = asked.limits

    @workflow.update
    def decide(self, message: RawValue) -> RawValue:
        self._updates += 1
        request, decision = self._accept(message)
        self._store.decide(request, decision)
        self._has_news = self._begun.summary.state in ("running", "waiting")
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
        self._has_news = all(it.resolution for it in doubts_in(self._store.entries()))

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
        return pack(pages.page_of(self._outcome.data, index))

    @workflow.query
    def events(self, start: int, offset: int) -> RawValue:
        return pack(self._events.get(start, [])[offset : offset + messages.EVENTS_PER_QUERY])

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
        initiator = self._begin.request.initiator if self._begin else None
        doubts = () if summary.state in ("running", *FINISHED) else doubts_in(store.entries())
        return pages.compressed(RunDetails(summary, initiator, store.questions(), doubts))

    async def _admit(self, limits: Limits, is_resumed: bool) -> Admission:
        try:
            reply = await workflow.execute_activity(
                "touba-admit",
                pack(AdmissionTask(key_of(self._air), limits, is_resumed)),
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
            raise run_finished(self._begun.summary.run_id)
        return request, decision

    def _resolution(self, message: RawValue) -> tuple[str, Resolution]:
        if self._asked:
            raise messages.still_running(self._begun.summary.run_id)
        asked, program = unpack(Resolve, message), decoded(self._air).program
        doubt = decisions.doubt_meant(doubts_in(self._store.entries()), asked.call_id)
        return doubt.call_id, decisions.checked_resolution(program, doubt, asked.resolution)

    def _require_room(self) -> None:
        if self._updates >= MAX_UPDATES:
            raise scheduling.history_full()
        scheduling.require_history_below(
            scheduling.MAX_HISTORY_EVENTS, scheduling.MAX_HISTORY_BYTES
        )


@lru_cache(MAX_PROGRAMS)
def _interpreter_of(air: bytes) -> Interpreter:
    return Interpreter(decoded(air))


def _running(request: RunRequest, started_at: float) -> RunSummary:
    whose = request.principal, request.initiator, request.trigger.ref if request.trigger else None
    return RunSummary(request.run_id, request.entry_ref, "running", started_at, None, *whose)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except ToubaError as error:
        raise messages.as_application_error(error) from None

"""One start of a run, from its entry to its outcome."""

import asyncio
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from touba.air.definitions import Callee
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Fault
from touba.dispatch.budget import LIMIT_OF_CODE, GiveWay
from touba.dispatch.effects import PersonRequest
from touba.dispatch.faults import Paused, ReplayRefused, Stopped
from touba.dispatch.journal import Journal
from touba.dispatch.limits import MAX_WHILE_ITERATIONS
from touba.guard.composition import refuse_call
from touba.runtime.interpreter.calls import failure_details, run_routine
from touba.runtime.interpreter.frames import BranchState, Frame
from touba.runtime.interpreter.sources import untrusted
from touba.runtime.interpreter.typed import within_limits
from touba.runtime.outcome import RunOutcome, Status
from touba.runtime.prepared import PreparedProgram
from touba.runtime.requests import RunRequest
from touba.trace.events import Event, EventKind, payload
from touba.trace.writing import Trace

_Ending = tuple[Status, str, dict[str, Any]]


class Interpreter(PreparedProgram):
    async def run(
        self,
        request: RunRequest,
        journal: Journal,
        *,
        elapsed_ms: float = 0,
        give_way: GiveWay | None = None,
    ) -> RunOutcome:
        """Cancel the task to end the run with its trace; the cancel message is the reason.

        `elapsed_ms` is what earlier starts took. Only a Temporal workflow passes `give_way`.
        """
        entry = self.program.definitions[request.entry_ref]
        if not isinstance(entry, Callee):
            raise ToubaError("MissingEntry", f"{request.entry_ref} cannot be run")
        run = self.begin(request, journal, elapsed_ms, give_way)
        known = self.known_at_start(request, entry)
        branch = BranchState(journal, "", journal.started_at, journal.is_replay, known=known)
        sources = {it.name: untrusted([entry.ref]) for it in entry.takes if it.untrusted}
        frame = Frame(run, branch, entry, "", "", dict(request.inputs), sources)
        _emit_start(request, journal)
        try:
            _admit_entry(frame)
            ending = _succeeded(frame, (await run_routine(frame)).value)
        except Fault as fault:
            ending = _failed(frame, fault)
        except ToubaError as error:  # The journal cannot be kept or replayed.
            ending = _failed(frame, Fault(error.code, error.message, help=error.help))
        except MemoryError:  # Each value is within its limits, but together they need not be.
            frame.values.clear()
            help = "Keep bulk data in a memory, and pass references to it."
            message = "the run is out of memory"
            ending = _failed(frame, Fault("ValueSizeLimitExceeded", message, help=help))
        except Stopped as stopped:
            ending = "stopped", stopped.reason, {}
        except Paused as paused:
            ending = "stopped", pending_reason(paused.requests), {"pending": (*paused.requests,)}
        except asyncio.CancelledError as cancelled:
            reason = "timeout" if cancelled.args == ("timeout",) else "cancelled"
            cause: EventKind
            cause = "run_timeout_exceeded" if reason == "timeout" else "run_cancel_requested"
            journal.sink.emit((journal.effects.now(), cause, {}, {}))
            journal.sink.emit((journal.effects.now(), "run_cancelled", {"reason": reason}, {}))
            ending = "cancelled", reason, {"cancel_message": next(iter(cancelled.args), None)}
        status, reason, rest = ending
        return RunOutcome(
            request.run_id,
            status,
            reason,
            Trace(self.trace_header(request), _final_events(frame, ending)),
            messages=tuple(branch.messages),
            elapsed_ms=run.budget.elapsed_ms,
            steps=run.budget.steps,
            **rest,
        )


def started_payload(request: RunRequest) -> dict[str, Any]:
    most_turns = request.limits.max_loop_iterations
    return payload(
        entry_ref=request.trigger.ref if request.trigger else request.entry_ref,
        initiator=request.initiator,
        max_loop_iterations=MAX_WHILE_ITERATIONS if most_turns is None else most_turns,
        principal=request.principal or None,
        traces_gates=True,
    )


def pending_reason(requests: Sequence[PersonRequest]) -> str:
    approving = any(request.kind == "approval" for request in requests)
    return "human_approval_pending" if approving else "user_input_pending"


def trace_spent_budget(frame: Frame, fault: Fault) -> None:
    if limit := LIMIT_OF_CODE.get(fault.code):
        frame.emit("budget_exceeded", {"limit": limit, "runtime_error_code": fault.code}, {})


def _emit_start(request: RunRequest, journal: Journal) -> None:
    def emit(kind: EventKind, details: dict[str, Any]) -> None:
        journal.sink.emit((journal.started_at, kind, details, {}), journal.is_replay)

    emit("run_started", started_payload(request))
    if it := request.trigger:
        about = {"trigger_ref": it.ref}
        limits = {"max_runs_per_day": it.max_runs_per_day, "timeout_ms": it.timeout_ms}
        emit(
            "trigger_event_received",
            about | {"event_id": it.event_id, "source_kind": it.source_kind},
        )
        emit("trigger_event_accepted", about | {"target_ref": request.entry_ref, "limits": limits})
        emit("trigger_execution_started", about | {"run_id": request.run_id})


def _admit_entry(frame: Frame) -> None:
    if refusal := refuse_call(None, frame.callee):
        for kind, details in refusal.events:
            frame.emit(kind, details, {})
        raise Fault(refusal.code, refusal.message, help=refusal.help, span=frame.callee.span)


def _succeeded(frame: Frame, result: Any) -> _Ending:
    frame.run.budget.check_time()
    within_limits(result, frame.callee.span)
    return "success", "completed", {"result": result}


def _failed(frame: Frame, fault: Fault) -> _Ending:
    frame.branch.is_replaying = False
    trigger = frame.run.request.trigger
    trace_spent_budget(frame, fault)
    is_late = fault.code == "RunTimeBudgetExceeded"
    if is_late and trigger and frame.run.budget.cap(fault.code) == trigger.timeout_ms:
        message = f"the run took longer than its trigger's timeout_ms of {trigger.timeout_ms}"
        help = "Raise it in the trigger's `limits`, in the source and the manifest."
        fault = Fault("TriggerLimitExceeded", message, span=fault.span, help=help)
    frame.emit("failure_detected", failure_details(fault, "run"), {})
    frame.branch.journal.note("failed", "run", fault.journal_keys)
    fault.model_message = None
    rest = {"failure": fault.as_failure(), "is_resumable": isinstance(fault, ReplayRefused)}
    return "failure", fault.code, rest


def _final_events(frame: Frame, ending: _Ending) -> list[Event]:
    """In the order of time, which is not that of emission when a replay has branches."""
    journal, (status, reason, rest) = frame.branch.journal, ending
    sink, trigger = journal.sink, frame.run.request.trigger
    for event in journal.unreplayed_events():
        sink.emit(event, True)
    started, *events = sink.take()
    events.sort(key=itemgetter(0))
    began = min(started[0], events[0][0]) if events else started[0]
    ended = max(frame.branch.time(), events[-1][0] if events else began)
    closing: list[Event] = [(ended, "run_completed", {"status": status, "reason": reason}, {})]
    if trigger and "pending" not in rest:
        has_failed = status == "failure"
        kind: EventKind
        kind = "trigger_execution_failed" if has_failed else "trigger_execution_completed"
        details = {"runtime_error_code": reason} if has_failed else {"status": status}
        closing.insert(0, (ended, kind, {"trigger_ref": trigger.ref, **details}, {}))
    for event in closing:
        sink.emit(event)
    return [(began, *started[1:]), *events, *closing]

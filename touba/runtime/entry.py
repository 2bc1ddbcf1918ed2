"""A program made ready to run, and one run of it from entry to outcome."""

import asyncio
from operator import itemgetter
from typing import Any

from touba.air import codec
from touba.air.check import Checked
from touba.air.definitions import Callee, Routine
from touba.air.evaluate import Evaluator
from touba.air.refs import Ref
from touba.air.values import Validators
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Fault
from touba.dispatch.budget import LIMIT_OF_CODE, Budget, GiveWay, yield_to_loop
from touba.dispatch.effects import PersonRequest
from touba.dispatch.faults import Paused, Stopped
from touba.dispatch.journal import Journal
from touba.dispatch.limits import MAX_WHILE_ITERATIONS, lowest
from touba.guard.composition import refuse_call
from touba.runtime.interpreter.calls import Site, failure_details, run_routine
from touba.runtime.interpreter.frames import BranchState, Frame, Run
from touba.runtime.interpreter.statements import Body, prepare_body
from touba.runtime.interpreter.typed import within_limits
from touba.runtime.requests import RunOutcome, RunRequest, Status
from touba.trace.events import Event, payload
from touba.trace.writing import Trace


class Interpreter:
    """Keeps what can be worked out once for a program. Runs share it and do not change it."""

    def __init__(self, checked: Checked) -> None:
        self.checked = checked
        self.program = checked.program
        self.air_digest = codec.digest(checked.program)
        self.validators = Validators(checked.program)
        self._bodies: dict[tuple[Ref, int | None], Body] = {}
        self._sites: dict[tuple[Ref, Ref], Site] = {}

    def body(self, routine: Routine, max_loop_iterations: int | None) -> Body:
        key = (routine.ref, max_loop_iterations)
        if key not in self._bodies:
            evaluator = Evaluator(self.checked, max_loop_iterations)
            self._bodies[key] = prepare_body(routine, self.program, evaluator, max_loop_iterations)
        return self._bodies[key]

    def site(self, caller: Callee, target: Callee) -> Site:
        """For a call that no statement makes: an agent's choice."""
        key = (caller.ref, target.ref)
        if key not in self._sites:
            self._sites[key] = Site(caller, target, caller.span)
        return self._sites[key]

    async def run(
        self,
        request: RunRequest,
        journal: Journal,
        *,
        elapsed_ms: float = 0,
        events: list[Event] | None = None,
        give_way: GiveWay = yield_to_loop,
    ) -> RunOutcome:
        """Cancel the task to end the run with its trace; the cancel message is the reason.

        `elapsed_ms` is what earlier starts took. `events` lets a caller watch the run.
        """
        entry = self.program.definitions[request.entry_ref]
        if not isinstance(entry, Callee):
            raise ToubaError("MissingEntry", f"{request.entry_ref} cannot be run")
        budget = Budget(lowest(request.limits, self.program.limits), journal, elapsed_ms, give_way)
        run = Run(
            self, request, journal, budget, [] if events is None else events, journal.cursors()
        )
        branch = BranchState("", journal.started_at)
        frame = Frame(run, branch, entry, "", "", dict(request.inputs), {})
        most_turns = request.limits.max_loop_iterations
        started = payload(
            entry_ref=entry.ref,
            initiator=request.initiator,
            max_loop_iterations=MAX_WHILE_ITERATIONS if most_turns is None else most_turns,
        )
        try:
            ending = await _run_entry(frame)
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
            ending = "stopped", _pending_reason(paused.requests), {"pending": (*paused.requests,)}
        except asyncio.CancelledError as cancelled:
            reason = "timeout" if cancelled.args == ("timeout",) else "cancelled"
            cause = "run_timeout_exceeded" if reason == "timeout" else "run_cancel_requested"
            run.events.append((journal.effects.now(), cause, {}, {}))
            run.events.append((journal.effects.now(), "run_cancelled", {"reason": reason}, {}))
            ending = "cancelled", reason, {}
        return self._outcome(frame, started, *ending)

    def _outcome(
        self, frame: Frame, started: Any, status: Status, reason: str, rest: dict[str, Any]
    ) -> RunOutcome:
        run = frame.run
        events = sorted([*run.events, *run.journal.unreplayed_events()], key=itemgetter(0))
        began = min([run.journal.started_at, *(event[0] for event in events[:1])])
        ended = max([frame.now(), *(event[0] for event in events[-1:])])
        events.insert(0, (began, "run_started", started, {}))
        events.append((ended, "run_completed", {"status": status, "reason": reason}, {}))
        header = {
            "run_id": run.request.run_id,
            "air_schema_version": codec.SCHEMA_VERSION,
            "air_digest": self.air_digest,
            "module_ref": self.program.module,
            "entry_ref": run.request.entry_ref,
        }
        return RunOutcome(
            run.request.run_id,
            status,
            reason,
            Trace(header, events),
            messages=tuple(frame.branch.messages),
            elapsed_ms=run.budget.elapsed_ms,
            **rest,
        )


_Ending = tuple[Status, str, dict[str, Any]]


async def _run_entry(frame: Frame) -> _Ending:
    if refusal := refuse_call(None, frame.callee):
        for kind, details in refusal.events:
            frame.emit(kind, details, {})
        raise Fault(refusal.code, refusal.message, help=refusal.help, span=frame.callee.span)
    given = await run_routine(frame)
    frame.run.budget.check_time()
    within_limits(given.value, frame.callee.span)
    return "success", "completed", {"result": given.value}


def _failed(frame: Frame, fault: Fault) -> _Ending:
    if limit := LIMIT_OF_CODE.get(fault.code):
        frame.emit("budget_exceeded", {"limit": limit, "runtime_error_code": fault.code}, {})
    frame.emit("failure_detected", failure_details(fault, "run"), {})
    return "failure", fault.code, {"failure": fault.as_failure()}


def _pending_reason(requests: list[PersonRequest]) -> str:
    approving = any(request.kind == "approval" for request in requests)
    return "human_approval_pending" if approving else "user_input_pending"

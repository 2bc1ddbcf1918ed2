"""The runs of `touba trigger run`, one after another in the foreground."""

import time
from functools import partial
from typing import Any

import typer
from attrs import evolve

from touba.air.check import Checked
from touba.cli.running import RunCommand
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Failure
from touba.dispatch.limits import Limits, lowest
from touba.host.triggers import bind_trigger, named_trigger, require_kind
from touba.runs.service import RunService
from touba.runtime.outcome import RunOutcome
from touba.runtime.requests import RunRequest
from touba.server.events import Events
from touba.server.schedules import Interval, timetable_of
from touba.trace.events import Event
from touba.trace.sink import Listener
from touba.trace.writing import refused_admission

_CANCELLED = 5


class ScheduledRuns:
    def __init__(self, checked: Checked, name: str, limits: Limits, command: RunCommand) -> None:
        trigger, host = named_trigger(checked.program, name), command.setup.host
        require_kind(trigger, "schedule")
        self._events = Events(bind_trigger(trigger, checked.program, host()), checked, host)
        self._timetable = timetable_of(self._events.bound)
        self._checked = checked
        self._limits = limits
        self._command = command

    def make(self, count: int) -> typer.Exit:
        made: list[dict[str, Any]] = []
        outcome: RunOutcome | None = None
        while True:
            try:
                request = self._events.scheduled(self._wait())
            except KeyboardInterrupt:
                if outcome:
                    self._command.finish(evolve(outcome, result=made), None)
                return typer.Exit(_CANCELLED)
            request = evolve(request, limits=lowest(request.limits, self._limits))
            assert request.trigger
            command = self._command._replace(run_id=request.run_id)
            outcome, stored = command.drive(partial(self._start, request))
            ending = {"status": outcome.status, "reason": outcome.reason, "result": outcome.result}
            made.append({"event_id": request.trigger.event_id} | ending)
            if len(made) == count or outcome.status != "success":
                return command.finish(
                    outcome if count == 1 else evolve(outcome, result=made), stored
                )

    def _wait(self) -> float:
        now, timetable = time.time(), self._timetable
        due = (
            now + timetable.seconds
            if isinstance(timetable, Interval)
            else timetable.next_after(now)
        )
        assert due
        time.sleep(due - now)
        return due

    async def _start(
        self, request: RunRequest, service: RunService, listener: Listener | None
    ) -> RunOutcome:
        try:
            if not self._events.is_enabled():
                raise ToubaError("TriggerDisabled", "the trigger is no longer enabled")
            await service.submit(self._checked, request)
        except ToubaError as error:
            if not error.code.startswith("Trigger"):
                raise
            return _refused(request, error)
        return await service.resume(request.run_id, None, listener)


def _refused(request: RunRequest, error: ToubaError) -> RunOutcome:
    event, now = request.trigger, time.time()
    assert event
    about = {"trigger_ref": event.ref}
    received = {"event_id": event.event_id, "source_kind": event.source_kind}
    refused = {
        "event_id": event.event_id,
        "reason": error.message,
        "runtime_error_code": error.code,
    }
    events: list[Event] = [(now, "trigger_event_received", about, received)]
    if error.code == "TriggerRateLimited":
        most = event.max_runs_per_day
        events.append(
            (now, "trigger_rate_limited", about, {"limit_value": most, "observed_count": most})
        )
    events.append((now, "trigger_event_refused", about, refused))
    trace = refused_admission(request.run_id, error.code, "trigger", now)
    trace = evolve(trace, events=[*events, *trace.events])
    failure = Failure(error.code, error.message, error.help)
    return RunOutcome(request.run_id, "failure", error.code, trace, failure=failure)

"""The worker's side of each effect. Only here are there host files, secrets and handlers."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Any

from attrs import define, evolve
from temporalio import activity
from temporalio.common import RawValue

from touba.air.check import Checked
from touba.air.refs import kind_of, name_of
from touba.diagnostics import ToubaError
from touba.diagnostics.faults import Written
from touba.dispatch.effects import Intent, ToolOutcome, from_json
from touba.engine import Engine
from touba.guard.calls import Approval, Flow, ToolCall
from touba.guard.memory import uncertain_writes
from touba.guard.verdicts import Permit
from touba.host.files import raise_errors
from touba.host.matching import mismatches
from touba.runs.engines import CurrentEffects, Engines
from touba.runs.programs import MAX_PROGRAMS, air_of, decoded, key_of
from touba.runs.secrets import screen_program
from touba.runs.temporal.effects import RecheckReport, RecheckTask
from touba.runs.temporal.messages import (
    CALL_LOST,
    MAX_MESSAGE_BYTES,
    Admission,
    AdmissionTask,
    Announcement,
    ModelTask,
    ToolReport,
    ToolTask,
    as_application_error,
    failure_of,
    pack,
    reply_to,
    size_of,
    too_large,
    unpack,
)
from touba.runs.temporal.remote import fetch_air
from touba.runtime.requests import RunRequest
from touba.trace.events import Event

HEARTBEAT_SECONDS = 1.0
_MOST_WARNINGS = 5


class _NotAnnounced(Exception):
    def __init__(self, intent: Intent, events: list[Event]) -> None:
        self.intent = intent
        self.events = events


@define
class _CallState:
    """Lets a write start only if the history already holds its intent."""

    earlier: Intent | None
    announced: Intent | None
    events: list[Event]
    dispatched_write: bool = False
    keeps_intents = True

    def is_halted(self) -> bool:
        return False

    def record(self, event: Event) -> None:
        self.events.append(event)

    async def before_write(self, intent: Intent, events: Sequence[Event]) -> None:
        if intent != self.announced:
            raise _NotAnnounced(intent, [*self.events, *events])
        self.events += events
        self.dispatched_write = True


class Activities:
    def __init__(self, engines: Engines) -> None:
        self._engines = engines
        self._programs: dict[str, Checked] = {}

    def all(self) -> list[Callable[..., Any]]:
        return [self.admit, self.call_tool, self.recheck, self.call_model, self.give_way]

    @activity.defn(name="touba-admit")
    async def admit(self, message: RawValue) -> RawValue:
        task = unpack(AdmissionTask, message)
        async with self._serving(task.program) as engine:
            if not task.is_resumed:  # The host may have outgrown a run that is already stored.
                raise_errors(mismatches(engine.program, self._engines.host))
                screen_program(air_of(engine.interpreter.checked), engine.host.vault.values)
            limits = engine.within_host_limits(RunRequest("", "", {}, task.limits)).limits
            agents = [ref for ref in engine.program.definitions if kind_of(ref) == "agent"]
            served = [ref for ref in agents if await engine.effects.has_model(ref)]
            warnings = map(str, engine.warnings[:_MOST_WARNINGS])
            resources = engine.host.resources.resources if engine.host.resources else {}
            judged = [ref for ref, it in resources.items() if it.integrity]
            return pack(Admission(limits, tuple(served), tuple(warnings), tuple(judged)))

    @activity.defn(name="touba-tool")
    async def call_tool(self, message: RawValue) -> RawValue:
        task = unpack(ToolTask, message)
        events: list[Event] = []
        call, state = _tool_call(task.call), _CallState(task.earlier, task.announced, events)
        async with self._serving(task.program) as engine:
            effects = CurrentEffects(self._engines, engine.interpreter.checked, engine)
            try:
                outcome = await effects.call_tool(call, state)
            except _NotAnnounced as stop:
                if_lost = stop.events + _uncertain(engine, call, stop.intent)
                return pack(ToolReport(announcement=Announcement(stop.intent, if_lost)))
            except asyncio.CancelledError:
                outcome = None  # The trace still needs the events.
            except Exception as error:
                raise (error if effects.met_invalid_host else _crashed(error)) from None
        return _fitted(ToolReport(events, outcome, None, state.dispatched_write), task)

    @activity.defn(name="touba-recheck")
    async def recheck(self, message: RawValue) -> RawValue:
        task = unpack(RecheckTask, message)
        async with self._serving(task.program) as engine:
            refused = await engine.effects.recheck(_tool_call(task.call), task.value, task.events)
        return reply_to(task.call["position"], RecheckReport(refused))

    @activity.defn(name="touba-model")
    async def call_model(self, message: RawValue) -> RawValue:
        task = unpack(ModelTask, message)
        async with self._serving(task.program) as engine:
            effects = CurrentEffects(self._engines, engine.interpreter.checked, engine)
            outcome = await effects.call_model(task.request)
        position = task.request.position
        if size_of(packed := reply_to(position, outcome)) <= MAX_MESSAGE_BYTES:
            return packed
        failure = failure_of(too_large(f"the reply to agent {name_of(task.request.agent_ref)}"))
        return reply_to(position, evolve(outcome, actions=(), provider_state=None, failure=failure))

    @activity.defn(name="touba-give-way")
    async def give_way(self, _: RawValue) -> None:
        """Waiting for this ends a workflow task."""

    @asynccontextmanager
    async def _serving(self, program: str) -> AsyncIterator[Engine]:
        beating = asyncio.create_task(_beat())
        try:
            checked = self._programs.get(program) or await self._fetch(program)
            with self._engines.in_use():
                yield self._engines.get(checked, is_stored=True)
        except ToubaError as error:
            raise as_application_error(error) from None
        except Exception as error:
            raise as_application_error(_crashed(error)) from None
        finally:
            beating.cancel()

    async def _fetch(self, program: str) -> Checked:
        info = activity.info()
        air = await fetch_air(activity.client(), str(info.workflow_id), info.workflow_run_id)
        if key_of(air) != program:
            raise ToubaError("JournalInvalid", "a task names another program than its run's")
        checked = self._programs.setdefault(program, await asyncio.to_thread(decoded, air))
        if len(self._programs) > MAX_PROGRAMS:
            del self._programs[next(iter(self._programs))]
        return checked


def _tool_call(fields: dict[str, Any]) -> ToolCall:
    call = ToolCall(**fields)
    return call._replace(
        flow=call.flow and from_json(Flow, call.flow),
        approval=call.approval and from_json(Approval, call.approval),
    )


def _crashed(error: Exception) -> ToubaError:
    """Without the exception's text, which may hold a secret and would go to the history."""
    message = f"a worker raised {type(error).__name__}"
    return ToubaError(CALL_LOST, message, help="This is a bug in Touba; please report it.")


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT_SECONDS)
        activity.heartbeat()


def _uncertain(engine: Engine, call: ToolCall, intent: Intent) -> list[Event]:
    now = time.time()
    permit = engine.effects.guard.admit(call, now, intent.attempt)
    if not isinstance(permit, Permit):
        return []
    return engine.effects.placed(
        call, uncertain_writes(permit.authorization, call.arguments, "interrupted")
    )


def _fitted(report: ToolReport, task: ToolTask) -> RawValue:
    while size_of(packed := pack(report)) > MAX_MESSAGE_BYTES:
        outcome = report.outcome
        if outcome and outcome.failure is None:
            written: Written = "applied" if report.dispatched_write or task.earlier else "nothing"
            error = too_large(f"the reply of tool {name_of(task.call['tool_ref'])}")
            failure = failure_of(error, written)
            report = evolve(report, outcome=ToolOutcome(outcome.ended_at, failure=failure))
        else:
            report = evolve(report, events=report.events[: len(report.events) // 2])
    return packed

"""One call, whoever makes it: a statement, a branch, a fallback or an agent."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from touba.air.definitions import Agent, Callee, Routine, Skill, Tool
from touba.air.refs import Ref, name_of
from touba.diagnostics import Span
from touba.diagnostics.faults import Fault, source_of
from touba.dispatch.faults import Halted, Stopped
from touba.dispatch.limits import MAX_CALL_DEPTH
from touba.guard.composition import refuse_call
from touba.guard.verdicts import ToolCall
from touba.runtime.interpreter import human_input
from touba.runtime.interpreter.frames import NOTHING, Arguments, Frame, TrackedValue
from touba.runtime.interpreter.typed import as_type, same_named
from touba.trace.events import payload

# Calls and blocks together may nest deeper than Python's stack, so a deep call gets a task.
_PYTHON_FRAMES_PER_CALL = 8
_PYTHON_FRAMES_PER_BLOCK = 3
_MOST_PYTHON_FRAMES = 250


class Payloads(NamedTuple):
    """The parts of a site's events that are the same for each call."""

    about: Mapping[str, Any]
    started: Mapping[str, Any]
    completed: Mapping[str, Any]


class Site:
    """What is fixed about the calls from one place to one target."""

    def __init__(self, caller: Callee, target: Callee, span: Span, into: str | None = None) -> None:
        self.caller = caller
        self.target = target
        self.span = span
        self.refusal = refuse_call(caller, target)
        self._into = into
        self._payloads: dict[Ref | None, Payloads] = {}

    def payloads(self, frame: Frame) -> Payloads:
        agent_ref = frame.agent.callee.ref if frame.agent else None
        if agent_ref not in self._payloads:
            about = payload(
                caller_ref=self.caller.ref, agent_ref=agent_ref, target_ref=self.target.ref
            )
            opening = {"argument_count": len(self.target.takes), "source": source_of(self.span)}
            closing = payload(result_binding=self._into)
            self._payloads[agent_ref] = Payloads(about, about | opening, about | closing)
        return self._payloads[agent_ref]

    def admit(self, frame: Frame, position: str) -> None:
        if refusal := self.refusal:
            for kind, details in refusal.events:
                frame.emit(kind, details, {"call_id": position})
            raise Fault(refusal.code, refusal.message, help=refusal.help)


async def call(frame: Frame, site: Site, position: str, arguments: Arguments) -> TrackedValue:
    _, started, completed = site.payloads(frame)
    own, target = {"call_id": position}, site.target
    frame.emit("call_started", started, frame.opening(position, arguments.sources.values()))
    try:
        if frame.depth >= MAX_CALL_DEPTH:
            message = f"calls are nested more than {MAX_CALL_DEPTH} deep"
            raise Fault("InvocationDepthLimitExceeded", message, help="Use a loop, not recursion.")
        if site.refusal:
            site.admit(frame, position)
        if isinstance(target, Tool):
            given = await _call_tool(frame, site, position, arguments)
        else:
            given = await _enter(frame, target, position, arguments)
    except Fault as fault:
        failed(frame, site, fault, own)
        raise
    frame.emit("call_completed", completed, own)
    if frame.branch.now > frame.run.budget.next_yield_at:
        await frame.run.budget.yield_if_due(frame.branch.now)
    return given


def failed(frame: Frame, site: Site, fault: Fault, own: Mapping[str, Any]) -> None:
    fault.caller = frame
    fault.span = fault.span or site.span
    if isinstance(site.target, Tool):
        fault.tool_ref = site.target.ref
    details = failure_details(fault, _failure_mode(frame.callee, fault))
    frame.emit("failure_detected", {**site.payloads(frame).about, **details}, own)


def failure_details(fault: Fault, mode: str) -> dict[str, Any]:
    return payload(
        runtime_error_code=fault.code,
        failure_family=fault.family,
        failure_mode=mode,
        tool_ref=fault.tool_ref,
        source=fault.span and source_of(fault.span),
        handler_error_code=fault.handler_error_code,
    )


def _failure_mode(caller: Callee, fault: Fault) -> str:
    handler = caller.on_failure if isinstance(caller, Skill) else None
    if handler is None or fault.written != "nothing":
        return "propagate"
    if handler.family != fault.family:
        return "unhandled_family"
    return "fallback" if handler.fallback else "stop"


async def _call_tool(frame: Frame, site: Site, position: str, arguments: Arguments) -> TrackedValue:
    run, agent = frame.run, frame.agent
    frame.before_effect("tool", position)
    run.budget.charge("tool", position)
    request = ToolCall(
        run.request.run_id,
        position,
        site.target.ref,
        frame.callee.ref,
        agent.callee.ref if agent else None,
        agent.position if agent else None,
        arguments.values,
    )
    round = 0
    while True:
        try:
            outcome = await run.journal.call_tool(
                request, round, run.events, frame.must_not_dispatch
            )
        except Halted:
            if not frame.branch.is_halted():
                raise run.budget.exceeded("RunTimeBudgetExceeded") from None
            raise
        frame.reach(outcome.ended_at)
        if outcome.failure:
            raise Fault.of(outcome.failure)
        if outcome.approval_subject is None:
            return TrackedValue(outcome.value, frozenset((position,)))
        # A second round happens only if the policy changed while the run was paused.
        round += 1
        human_input.approve_tool(
            frame, request, round, outcome.approval_policies, arguments, site.span
        )
        if not run.journal.has("intent", position):
            frame.before_effect("retry", f"{position}!{round}")
        request = request._replace(approved=outcome.approval_subject)


async def _enter(frame: Frame, target: Callee, position: str, arguments: Arguments) -> TrackedValue:
    inner = Frame(
        frame.run,
        frame.branch,
        target,
        position,
        f"{position}/",
        *arguments,
        control=frame.control,
        agent=frame.agent,
        depth=frame.depth + 1,
        python_stack=frame.python_stack + _PYTHON_FRAMES_PER_CALL,
        risks=frame.risks,
    )
    if isinstance(target, Agent):
        from touba.runtime.agents.invocation import run_agent  # Agents call back into this module.

        running = run_agent(inner, frame)
    else:
        running = run_routine(inner)
    if inner.python_stack <= _MOST_PYTHON_FRAMES:
        return await running
    inner.python_stack = 0
    return await asyncio.create_task(running)


async def run_routine(frame: Frame) -> TrackedValue:
    routine = frame.callee
    if isinstance(routine, Skill) and routine.on_failure:
        return await _run_guarded(frame, routine)
    return await _run_body(frame)


async def _run_body(frame: Frame) -> TrackedValue:
    routine, run = frame.callee, frame.run
    assert isinstance(routine, Routine)
    body = run.interpreter.body(routine, run.request.limits.max_loop_iterations)
    frame.python_stack += body.nesting * _PYTHON_FRAMES_PER_BLOCK
    if given := await body.run(frame):
        return given
    value, sources = frame.latest or (None, NOTHING)
    return _as_result(
        frame, TrackedValue(value, sources | frame.control), "ends without `give`, and its"
    )


def _as_result(frame: Frame, given: TrackedValue, how: str) -> TrackedValue:
    routine, value = frame.callee, given.value
    if routine.gives:
        what = f"{name_of(routine.ref)} {how} result"
        value = as_type(frame, value, routine.gives, "RuntimeFailure", what)
    return TrackedValue(value, frame.joined(given.sources))


async def _run_guarded(frame: Frame, skill: Skill) -> TrackedValue:
    outer_risks = frame.risks
    risks = frame.risks = set()
    try:
        given = await _run_body(frame)
    except Fault as fault:
        if fault.caller is not frame or _failure_mode(skill, fault) not in ("fallback", "stop"):
            raise
        frame.control = frame.joined(frame.control | risks)
        given = await _fall_back(frame, skill)
    finally:
        if outer_risks is not None:
            outer_risks |= risks
    return TrackedValue(given.value, frame.joined(given.sources | risks))


async def _fall_back(frame: Frame, skill: Skill) -> TrackedValue:
    handler = skill.on_failure
    if handler is None or handler.fallback is None:
        raise Stopped("explicit_stop")
    target = frame.run.interpreter.program.definitions[handler.fallback]
    if not isinstance(target, Callee):
        message = f"the fallback {name_of(target.ref)} cannot be called"
        raise Fault("RuntimeFailure", message, span=handler.span)
    position = f"{frame.position}/f".lstrip("/")
    details = {"failure_path_ref": skill.ref, "target_ref": target.ref, "target_node_id": position}
    frame.emit("fallback_selected", details, payload(call_id=frame.position or None))
    site = Site(skill, target, handler.span)
    given = await call(frame, site, position, same_named(frame, target))
    return _as_result(frame, given, "fell back, and that")

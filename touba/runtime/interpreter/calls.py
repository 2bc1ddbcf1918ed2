"""One call, whoever makes it: a statement, a branch, a fallback, an agent or a session."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Any

from touba.air.definitions import Agent, Callee, OnFailure, Routine, Skill, Tool
from touba.air.principals import with_pins
from touba.air.refs import name_of
from touba.air.walk import inner_names
from touba.diagnostics.faults import Fault, source_of
from touba.dispatch.faults import ReplayRefused, Stopped
from touba.dispatch.limits import MAX_CALL_DEPTH
from touba.guard.calls import ToolCall
from touba.runtime.interpreter import labels
from touba.runtime.interpreter.frames import Frame
from touba.runtime.interpreter.sites import Site
from touba.runtime.interpreter.sources import (
    NOTHING,
    Arguments,
    Sources,
    TrackedValue,
    calls_in,
    refs_in,
)
from touba.runtime.interpreter.typed import as_type, same_named
from touba.trace.events import payload

# Calls and blocks together may nest deeper than Python's stack, so a deep call gets a task.
_PYTHON_FRAMES_PER_CALL = 8
_PYTHON_FRAMES_PER_BLOCK = 3
_MOST_PYTHON_FRAMES = 250

_Running = Awaitable[TrackedValue]


async def call(frame: Frame, site: Site, position: str, arguments: Arguments) -> TrackedValue:
    _, started, completed = site.payloads(frame.agent_ref)
    branch, target, has_labels = frame.branch, site.target, frame.run.has_labels
    own: dict[str, Any] = {"call_id": position}
    opening, inflow = frame.opening(position, arguments.sources.values()), labels.NO_INFLOW
    if has_labels:
        arguments = labels.declared(site, arguments)
        inflow = labels.inflow(frame, site, arguments)
    if branch.is_replaying and isinstance(target, Tool):
        branch.approach("tool", position)
    branch.emit("call_started", started, {**opening, **inflow.payload} if inflow.flow else opening)
    try:
        if frame.depth >= MAX_CALL_DEPTH:
            message = f"calls are nested more than {MAX_CALL_DEPTH} deep"
            raise Fault("InvocationDepthLimitExceeded", message, help="Use a loop, not recursion.")
        if site.refusal:
            admit(frame, site, position)
        if isinstance(target, Tool):
            given = await _call_tool(frame, site, target, arguments, opening, inflow)
        else:
            given = await _enter(frame, target, position, arguments)
    except Fault as fault:
        if not fault.before_dispatch:
            frame.may_fail_by(site.label)
        failed(frame, site, fault, own)
        raise
    if has_labels:
        if site.endorses:
            given = TrackedValue(given.value, calls_in(given.sources))
        elif refs := refs_in(given.sources):
            own["untrusted"] = refs
    branch.emit("call_completed", completed, own)
    if branch.now > frame.run.budget.next_yield_at:
        await frame.run.budget.yield_after_call(branch.now)
    return given


def admit(frame: Frame, site: Site, position: str) -> None:
    if refusal := site.refusal:
        for kind, details in refusal.events:
            frame.emit(kind, details, {"call_id": position})
        raise Fault(refusal.code, refusal.message, help=refusal.help)


def failed(frame: Frame, site: Site, fault: Fault, own: Mapping[str, Any]) -> None:
    fault.caller = frame
    fault.span = fault.span or site.span
    if isinstance(site.target, Tool):
        fault.tool_ref = site.target.ref
    details = failure_details(fault, _failure_mode(frame.callee, fault))
    frame.emit("failure_detected", {**site.payloads(frame.agent_ref).about, **details}, own)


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
    if handler is None or fault.written != "nothing" or isinstance(fault, ReplayRefused):
        return "propagate"
    if handler.family != fault.family:
        return "unhandled_family"
    return "fallback" if handler.fallback else "stop"


def _tool_call(
    frame: Frame, tool: Tool, position: str, arguments: Arguments, inflow: labels.Inflow
) -> ToolCall:
    request, agent = frame.run.request, frame.agent
    return ToolCall(
        request.run_id,
        position,
        tool.ref,
        frame.callee.ref,
        agent.ref if agent else None,
        agent.position if agent else None,
        with_pins(tool, arguments.values, request.principal) if tool.pins else arguments.values,
        request.principal,
        inflow.flow,
        inflow.known,
    )


async def _call_tool(
    frame: Frame,
    site: Site,
    tool: Tool,
    arguments: Arguments,
    opening: Mapping[str, Any],
    inflow: labels.Inflow,
) -> TrackedValue:
    run, position = frame.run, opening["call_id"]
    request = _tool_call(frame, tool, position, arguments, inflow)
    if tool.approval_when:
        frame.pass_gate(NOTHING.union(*arguments.sources.values()))
    value = await run.dispatcher.call(frame.branch, request, site.span, opening)
    sources = frozenset((position,))
    if run.has_labels:
        labels.learn(frame, site, arguments, inflow.flow, value)
        if frame.handlers:
            frame.may_fail_by(site.label)
        sources = sources.union(site.label, inflow.in_arguments)
    return TrackedValue(value, sources)


def _enter(frame: Frame, target: Callee, position: str, arguments: Arguments) -> _Running:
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
    if frame.run.has_labels:
        inner.control, inner.outer_control = calls_in(frame.control), labels.control_of(frame)
        inner.handlers, inner.fallback = frame.handlers, frame.fallback
    is_agent = isinstance(target, Agent)
    running = frame.run.code.run_agent(inner, frame) if is_agent else run_routine(inner)
    if inner.python_stack <= _MOST_PYTHON_FRAMES:
        return running
    inner.python_stack = 0
    return asyncio.ensure_future(running)


def run_routine(frame: Frame) -> _Running:
    routine = frame.callee
    if isinstance(routine, Skill) and routine.on_failure:
        return _run_guarded(frame, routine, routine.on_failure)
    return _run_body(frame)


async def _run_body(frame: Frame) -> TrackedValue:
    routine, run = frame.callee, frame.run
    assert isinstance(routine, Routine)
    body = run.code.body(routine, run.request.limits.max_loop_iterations)
    frame.python_stack += body.nesting * _PYTHON_FRAMES_PER_BLOCK
    if given := await body.run(frame):
        return given
    value, sources = frame.latest or (None, NOTHING)
    latest = TrackedValue(value, sources | frame.control)
    return _as_result(frame, latest, "ends without `give`, and its")


def _as_result(frame: Frame, given: TrackedValue, how: str) -> TrackedValue:
    routine, value = frame.callee, given.value
    if routine.gives:
        what = f"{name_of(routine.ref)} {how} result"
        value = as_type(frame, value, routine.gives, "RuntimeFailure", what)
    return TrackedValue(value, frame.joined(given.sources))


async def _run_guarded(frame: Frame, skill: Skill, handler: OnFailure) -> TrackedValue:
    outer_risks, outer_fallback = frame.risks, frame.fallback
    risks = frame.risks = set()
    causes: set[str] = set()
    if frame.run.has_labels and handler.fallback:
        frame.handlers += (causes,)
        frame.fallback = causes if outer_fallback is None else outer_fallback
    try:
        given = await _run_body(frame)
    except Fault as fault:
        if fault.caller is not frame or _failure_mode(skill, fault) not in ("fallback", "stop"):
            raise
        frame.control = frame.joined(frame.control | calls_in(risks) | causes)
        frame.fallback = outer_fallback
        given = await _fall_back(frame, skill, handler, frozenset(causes))
    finally:
        if outer_risks is not None:
            outer_risks |= risks
    if handler.fallback is None or frame.run.code.has_gate(skill.ref):
        frame.pass_gate(calls_in(risks))
    return TrackedValue(given.value, frame.joined(given.sources | calls_in(risks) | causes))


async def _fall_back(
    frame: Frame, skill: Skill, handler: OnFailure, causes: Sources
) -> TrackedValue:
    if handler.fallback is None:
        raise Stopped("explicit_stop")
    program = frame.run.code.program
    target = program.definitions[handler.fallback]
    if not isinstance(target, Callee):
        message = f"the fallback {name_of(target.ref)} cannot be called"
        raise Fault("RuntimeFailure", message, span=handler.span)
    position = f"{frame.position}/f".lstrip("/")
    details = {"failure_path_ref": skill.ref, "target_ref": target.ref, "target_node_id": position}
    frame.emit("fallback_selected", details, payload(call_id=frame.position or None))
    site = Site(program, skill, target, handler.span)
    arguments = same_named(frame, target)
    for name in arguments.sources.keys() & inner_names(skill.body) if causes else ():
        arguments.sources[name] |= causes  # When the body failed decided what the name holds.
    given = await call(frame, site, position, arguments)
    return _as_result(frame, given, "fell back, and that")

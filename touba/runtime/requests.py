"""What a run is asked to do, checked before it starts, and how it ended."""

import os
import re
from collections.abc import Mapping
from typing import Any, Literal

from attrs import Factory, frozen

from touba.air.definitions import Agent, Callee, Function, Program, Skill, Strategy
from touba.air.refs import Ref, kind_of, module_of, name_of, type_name
from touba.air.values import Mismatch, TooLarge, Validators, weigh
from touba.diagnostics import ToubaError, did_you_mean
from touba.diagnostics.faults import Failure
from touba.dispatch.effects import PersonRequest
from touba.dispatch.limits import Limits
from touba.trace.events import iso_time, payload
from touba.trace.writing import Trace

Status = Literal["success", "failure", "stopped", "cancelled"]
_RUN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:-]{0,127}")


@frozen
class GivenDecision:
    target_ref: Ref
    arguments: Any = None


@frozen
class RunRequest:
    """Stored with a durable run, so a field is never renamed and a new one has a default."""

    run_id: str
    entry_ref: Ref
    inputs: dict[str, Any]
    limits: Limits = Factory(Limits)
    initiator: str | None = None
    decisions: dict[Ref, GivenDecision] = Factory(dict)


@frozen
class RunOutcome:
    run_id: str
    status: Status
    reason: str
    trace: Trace
    result: Any = None
    messages: tuple[dict[str, str], ...] = ()
    pending: tuple[PersonRequest, ...] = ()
    failure: Failure | None = None
    elapsed_ms: float = 0
    """Active time over every start of the run."""


def pending_json(request: PersonRequest) -> dict[str, Any]:
    """An open question, as the JSON envelope and the Python API show it."""
    expires_at = request.expires_at and iso_time(request.expires_at)
    shown = {"prompt" if request.kind == "input" else "context": request.context}
    return shown | payload(
        request_id=request.request_id,
        kind=request.kind,
        mode=request.mode,
        owner_ref=request.owner_ref,
        tool_ref=request.tool_ref,
        roles=list(request.roles),
        expires_at=expires_at,
    )


def new_run_id() -> str:
    return f"run-{os.urandom(8).hex()}"


def run_request(
    program: Program,
    *,
    entry: str | None = None,
    inputs: Any = None,
    limits: Limits | None = None,
    run_id: str | None = None,
    initiator: str | None = None,
    decisions: Any = None,
) -> RunRequest:
    if run_id is not None and not _RUN_ID.fullmatch(run_id):
        help = "Use up to 128 letters, digits and `._:-`, starting with a letter or digit."
        raise ToubaError("ArgumentsInvalid", "the run id is not valid", help=help)
    if initiator is not None and not (initiator.strip() and initiator.isprintable()):
        raise ToubaError("ArgumentsInvalid", "the initiator's name must be printable text")
    callee = _named_entry(program, entry) if entry is not None else _default_entry(program)
    return RunRequest(
        run_id or new_run_id(),
        callee.ref,
        _checked_inputs(program, callee, {} if inputs is None else inputs),
        limits or Limits(),
        initiator and initiator.strip(),
        _given_decisions(program, {} if decisions is None else decisions),
    )


def _default_entry(program: Program) -> Callee:
    module = module_of(program.module)
    own = [it for it in program.definitions.values() if module_of(it.ref) == module]
    for kind in (Strategy, Skill, Function):
        if found := [it for it in own if isinstance(it, kind)]:
            return min(found, key=lambda it: it.span.line)
    message = f"module {module} has no strategy, skill or function to run"
    raise ToubaError("MissingEntry", message, help="Add a strategy.")


def _named_entry(program: Program, entry: str) -> Callee:
    # An agent is found too, so that the guard can refuse it and say why.
    runnable = {
        ref: it
        for ref, it in program.definitions.items()
        if isinstance(it, Strategy | Skill | Function | Agent)
    }
    named = [ref for ref in runnable if entry in (ref, name_of(ref))]
    named = [ref for ref in named if module_of(ref) == module_of(program.module)] or named
    if len(named) == 1:
        return runnable[named[0]]
    if named:
        help = f"Pass one of: {', '.join(named)}."
        raise ToubaError("MissingEntry", f"several modules declare `{entry}`", help=help)
    names = [ref if ":" in entry else name_of(ref) for ref in runnable if kind_of(ref) != "agent"]
    help = did_you_mean(entry, names) or f"It has: {', '.join(names[:20]) or 'none'}."
    message = f"the program has no strategy, skill or function `{entry}`"
    raise ToubaError("MissingEntry", message, help=help)


def _checked_inputs(program: Program, entry: Callee, inputs: Any) -> dict[str, Any]:
    if isinstance(entry, Agent):
        return {}
    inputs = dict(inputs) if isinstance(inputs, Mapping) else inputs
    try:
        weigh(inputs)
        return Validators(program).for_parameters(entry.takes)(inputs)
    except (Mismatch, TooLarge) as problem:
        takes = ", ".join(f"{it.name} as {type_name(it.type)}" for it in entry.takes)
        how = "" if inputs else ", with `--inputs-json` or `inputs=`"
        raise ToubaError(
            "EntryInputSchemaInvalid",
            f"the inputs do not fit {name_of(entry.ref)}: {problem}",
            help=f"Pass a JSON object of what it takes{how}: {takes or 'nothing'}.",
        ) from None


def _given_decisions(program: Program, decisions: Any) -> dict[Ref, GivenDecision]:
    shape = 'Map each agent\'s ref to a ref, or to {"target_ref": ..., "arguments": {...}}.'
    malformed = ToubaError("ArgumentsInvalid", "the agent decisions are malformed", help=shape)
    if not isinstance(decisions, Mapping):
        raise malformed
    agents = [ref for ref in program.definitions if kind_of(ref) == "agent"] if decisions else []
    found = {}
    for ref, given in decisions.items():
        if ref not in agents:
            message = f"a decision is given for `{ref}`, which is no agent of the program"
            help = did_you_mean(str(ref), agents) or shape
            raise ToubaError("UnknownAgentDecisionReference", message, help=help)
        full = {"target_ref": given} if isinstance(given, str) else given
        known = isinstance(full, Mapping) and full.keys() <= {"target_ref", "arguments", "reason"}
        if not known or not isinstance(full.get("target_ref"), str):
            raise malformed
        found[ref] = GivenDecision(full["target_ref"], full.get("arguments"))
    return found

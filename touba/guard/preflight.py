"""The refusals that the guard will make on a program's reachable calls, found without running."""

from collections.abc import Iterator
from typing import NamedTuple

from touba.air.definitions import Agent, Callee, Program, Skill, Strategy, Tool
from touba.air.refs import Ref, module_of, name_of
from touba.air.walk import calls_of
from touba.diagnostics import Diagnostic, Label, Severity, Span
from touba.guard.advice import advise
from touba.guard.composition import refuse_call
from touba.guard.facts import Facts
from touba.guard.payload import impossible_paths
from touba.guard.rules import breaches
from touba.host.files import HostFiles
from touba.host.manifest import ExternalWrite


class ReachableCall(NamedTuple):
    caller: Callee
    agent_ref: Ref | None
    target: Callee
    span: Span


class _Finding(NamedTuple):
    code: str
    message: str
    help: str | None
    severity: Severity = "error"


def preflight(program: Program, host: HostFiles, now: float) -> list[Diagnostic]:
    found: dict[_Finding, Label] = {}
    for call in reachable_calls(program):
        for finding in _findings(program, host, call, now):
            label = Label(call.span, f"{name_of(call.target.ref)} is reached from here")
            found.setdefault(finding, label)
    return [
        Diagnostic(it.code, it.message, label, (), it.help, it.severity)
        for it, label in found.items()
    ]


def _findings(
    program: Program, host: HostFiles, call: ReachableCall, now: float
) -> Iterator[_Finding]:
    if refusal := refuse_call(call.caller, call.target):
        yield _Finding(refusal.code, refusal.message, refusal.help)
    elif isinstance(call.target, Tool):
        facts = Facts.gather(program, host, call.target, call.caller.ref, call.agent_ref, now)
        yield from _broken_rules(facts)
        if host.binding(call.target.ref):
            yield from _binding_faults(program, facts)


def _broken_rules(facts: Facts) -> Iterator[_Finding]:
    for rule, subjects in breaches(facts):
        for subject in subjects:
            # A value that is absent here may well be present where the program runs.
            absent = rule.code in ("SecretNotResolved", "ResourceBindingSecretMissing")
            uncertain = absent and facts.secret_fault(subject) == "unresolved"
            severity: Severity = "warning" if uncertain else "error"
            yield _Finding(rule.code, *advise(rule.code, facts, subject), severity)


def _binding_faults(program: Program, facts: Facts) -> Iterator[_Finding]:
    for handle in facts.required_secrets:
        if handle not in facts.binding.secrets:
            advice = advise("SecretRequiredButNotBound", facts, handle)
            yield _Finding("ResourceBindingSecretMissing", *advice, "warning")
    contract = facts.binding.effect_contract
    if isinstance(contract, ExternalWrite) and contract.compensation:
        message = f"Touba never runs the compensation of tool {name_of(facts.tool.ref)}"
        yield _Finding("CompensationUnsupported", message, "Run it yourself if needed.", "warning")
    for problem, guess in impossible_paths(facts.binding.payload_constraints, facts.tool, program):
        help = guess or f'Correct the "payload_constraints" in {facts.host.paths.manifest}.'
        yield _Finding("ToolPayloadConstraintViolation", problem, help)


def reachable_calls(program: Program) -> Iterator[ReachableCall]:
    """Each call with its active agent, from the entry module's skills and strategies."""
    pending: list[tuple[Callee, Ref | None]] = [
        (it, None)
        for it in reversed(program.definitions.values())
        if isinstance(it, Skill | Strategy) and module_of(it.ref) == module_of(program.module)
    ]
    seen = {(it.ref, agent_ref) for it, agent_ref in pending}
    while pending:
        caller, agent_ref = pending.pop()
        for ref, span in calls_of(caller):
            target = program.definitions[ref]
            if not isinstance(target, Callee):
                continue
            yield ReachableCall(caller, agent_ref, target, span)
            active = ref if isinstance(target, Agent) else agent_ref
            if (ref, active) not in seen and not refuse_call(caller, target):
                seen.add((ref, active))
                pending.append((target, active))

"""The refusals that the guard will make on a program's reachable calls, found without running."""

from collections.abc import Iterator

from touba.air.definitions import Agent, Definition, Program, Skill, Strategy, Tool
from touba.air.refs import Ref, module_of, name_of
from touba.air.statements import Call, Parallel, walk
from touba.diagnostics import Diagnostic, Label, Severity, Span
from touba.guard.advice import advise
from touba.guard.facts import Facts
from touba.guard.rules import breaches
from touba.host.files import HostFiles


def forecast(program: Program, host: HostFiles, now: float) -> list[Diagnostic]:
    found: dict[str, Diagnostic] = {}
    for tool, caller_ref, agent_ref, span in reachable_tool_calls(program):
        facts = Facts.gather(program, host, tool, caller_ref, agent_ref, now)
        for code, (message, help), severity in _findings(facts):
            label = Label(span, f"{name_of(tool.ref)} is reached from here")
            found.setdefault(message, Diagnostic(code, message, label, (), help, severity))
    return list(found.values())


def _findings(facts: Facts) -> Iterator[tuple[str, tuple[str, str], Severity]]:
    for rule, subjects in breaches(facts):
        for subject in subjects:
            # A value that is absent here may well be present where the program runs.
            absent = rule.code in ("SecretNotResolved", "ResourceBindingSecretMissing")
            uncertain = absent and facts.secret_fault(subject) == "unresolved"
            yield rule.code, advise(rule.code, facts, subject), "warning" if uncertain else "error"
    for handle in facts.required_secrets if facts.host.binding(facts.tool.ref) else ():
        if handle not in facts.binding.secrets:
            advice = advise("SecretRequiredButNotBound", facts, handle)
            yield "ResourceBindingSecretMissing", advice, "warning"


def reachable_tool_calls(program: Program) -> Iterator[tuple[Tool, Ref, Ref | None, Span]]:
    """Each tool with its caller and active agent, from the entry module's skills and strategies."""
    pending: list[tuple[Definition, Ref | None]] = [
        (it, None)
        for it in reversed(program.definitions.values())
        if isinstance(it, Skill | Strategy) and module_of(it.ref) == module_of(program.module)
    ]
    seen = {(it.ref, agent_ref) for it, agent_ref in pending}
    while pending:
        caller, agent_ref = pending.pop()
        for ref, span in _targets(caller):
            target = program.definitions[ref]
            active = ref if isinstance(target, Agent) else agent_ref
            if isinstance(target, Tool):
                yield target, caller.ref, agent_ref, span
            elif (ref, active) not in seen:
                seen.add((ref, active))
                pending.append((target, active))


def _targets(caller: Definition) -> Iterator[tuple[Ref, Span]]:
    if isinstance(caller, Agent):
        yield from ((ref, caller.span) for ref in caller.uses)
    if isinstance(caller, Skill | Strategy):
        calls = (it for it in walk(caller.body) if isinstance(it, Call | Parallel))
        yield from ((call.target, call.span) for call in calls)
    if isinstance(caller, Skill) and caller.on_failure and caller.on_failure.fallback:
        yield caller.on_failure.fallback, caller.on_failure.span

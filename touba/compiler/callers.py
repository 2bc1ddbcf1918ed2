"""Who may call what: `uses` on the caller's side, and `callable_by` on an agent's."""

from collections.abc import Container, Iterator
from functools import cache
from typing import NamedTuple

from touba.air.definitions import Agent, Definition, Function, Skill, Strategy, Tool
from touba.air.refs import UNRESOLVED, Ref, kind_of, module_of, name_of, title
from touba.air.walk import calls_of
from touba.compiler.declarations import Declaration, Declarations
from touba.compiler.lower.callables import caller_ref
from touba.compiler.names import CALLABLE_KINDS, Namespace
from touba.compiler.report import Report
from touba.diagnostics import Label, Span
from touba.syntax import nodes as n

Calls = dict[Ref, dict[Ref, Span]]
"""For each skill, strategy and agent, what it can call directly, and the first place it does."""


class QualifiedCaller(NamedTuple):
    agent: Declaration
    caller: Ref
    node: n.Caller


def find_calls(declarations: Declarations) -> Calls:
    calls: Calls = {}
    for ref, declaration in declarations.items():
        if isinstance(declaration.definition, Skill | Strategy | Agent):
            targets = calls[ref] = {}
            for target, span in _call_sites(declaration):
                if kind_of(target) in CALLABLE_KINDS:
                    targets.setdefault(target, span)
    return calls


def _call_sites(declaration: Declaration) -> Iterator[tuple[Ref, Span]]:
    owner = declaration.definition
    if isinstance(owner, Skill | Strategy):
        yield from calls_of(owner)
        return
    # AIR keeps no span for an agent's `uses`.
    for line in declaration.lines(n.Uses):
        if symbol := declaration.names.visible.get(line.name.value):
            yield symbol.ref, line.span


def check_callers(declarations: Declarations, calls: Calls, report: Report) -> None:
    @cache
    def admitted(agent: Ref) -> frozenset[Ref]:
        definition = declarations[agent].definition
        return frozenset(definition.callable_by if isinstance(definition, Agent) else ())

    for ref, targets in calls.items():
        caller = declarations[ref]
        owner = caller.definition
        assert isinstance(owner, Skill | Strategy | Agent)
        uses = set(owner.uses)
        fallback = owner.on_failure if isinstance(owner, Skill) else None
        if fallback:
            _check_idle_fallbacks(caller, targets, report)
        for target, span in targets.items():
            kind = kind_of(target)
            if kind != "function" and target not in uses and UNRESOLVED not in uses:
                _not_in_uses(caller, target, span, report)
            # The type checker warns of an agent as a fallback.
            is_fallback = fallback is not None and span is fallback.span
            if (
                kind == "agent"
                and not is_fallback
                and admitted(target).isdisjoint((ref, UNRESOLVED))
            ):
                _not_admitted(ref, declarations[target], span, report)
            if isinstance(owner, Agent):
                _check_description(declarations[target].definition, span, report)


def _check_idle_fallbacks(skill: Declaration, called: Container[Ref], report: Report) -> None:
    """A fallback that can never be called is no call, but must be in `uses` all the same."""
    used = {line.name.value for line in skill.lines(n.Uses)}
    for line in skill.lines(n.OnFailure)[0].lines:
        name = line.name.value if isinstance(line, n.Fallback) else ""
        symbol = skill.names.visible.get(name)
        if symbol is None or symbol.ref in called or kind_of(symbol.ref) == "function":
            continue
        if name not in used:
            _not_in_uses(skill, symbol.ref, line.span, report)


def _not_in_uses(caller: Declaration, target: Ref, span: Span, report: Report) -> None:
    ref, clause = caller.definition.ref, f"uses {name_of(target)}"
    report.error(
        "CapabilityNotDeclaredInUses",
        f"{title(ref)} calls {title(target)} without declaring it",
        span,
        Label(caller.definition.span, f"this has no `{clause}`"),
        help=f"Add `{clause}` to {title(ref)}.",
    )
    report.offer_clause(caller.node, clause)


def _not_admitted(caller: Ref, agent: Declaration, span: Span, report: Report) -> None:
    ref = agent.definition.ref
    message = f"{title(caller)} may not call {title(ref)}"
    if kind_of(caller) == "skill":
        help = "A skill never calls an agent. Call it from a strategy."
        report.error("AgentCallerNotAllowed", message, span, help=help)
        return
    module = "" if module_of(caller) == module_of(ref) else f"{module_of(caller)}."
    clause = f"callable_by {kind_of(caller)} {module}{name_of(caller)}"
    declared = Label(agent.definition.span, "its `callable_by` lines do not name this caller")
    help = f"To allow it, add `{clause}` to {title(ref)}."
    report.error("AgentCallerNotAllowed", message, span, declared, help=help)
    report.offer_clause(agent.node, clause)


def _check_description(capability: Definition, span: Span, report: Report) -> None:
    if isinstance(capability, Tool | Skill | Function) and capability.description is None:
        report.warning(
            "AgentCapabilityDescriptionRequired",
            f"{title(capability.ref)} has no description, so a model cannot be offered it",
            span,
            Label(capability.span, "declared here"),
            help=f'Add `description "..."` to {title(capability.ref)}.',
        )


def qualified_callers(declarations: Declarations) -> list[QualifiedCaller]:
    """The `callable_by` lines that name a strategy or an agent with its module."""
    return [
        QualifiedCaller(agent, caller_ref(line), line.caller)
        for agent in declarations.values()
        if isinstance(agent.node, n.Agent)
        for line in agent.lines(n.CallableBy)
        if kind_of(caller_ref(line)) in ("strategy", "agent")
    ]


def check_qualified_callers(
    callers: list[QualifiedCaller], loaded: dict[str, Namespace], linked: Container[Ref]
) -> None:
    """A caller named in full need not be loaded, unless its agent is linked from a library."""
    entry = next(iter(loaded.values()))
    for agent, caller, node in callers:
        home = loaded.get(module_of(caller))
        if agent.names.module.name not in loaded or (home and caller in home.declarations):
            continue
        required = agent.definition.ref in linked and agent.names is not entry
        if (home and not home.may_declare(name_of(caller))) or (required and not home):
            with entry.report.only_warning(not required):
                _missing_caller(caller, node.span, entry.report)


def _missing_caller(caller: Ref, span: Span, report: Report) -> None:
    report.error(
        "ImportDeclarationNotFound",
        f"this program has no {title(caller)} in a module `{module_of(caller)}`",
        span,
        help="Correct the caller's kind, module or name, or remove the line.",
    )

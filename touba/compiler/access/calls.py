"""Who can call whom, and whether a person must have approved first."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import assert_never

from touba.air import statements as s
from touba.air.definitions import (
    Agent,
    Callee,
    Definition,
    Function,
    Program,
    Skill,
    Strategy,
    Tool,
    Trigger,
)
from touba.air.refs import Ref
from touba.air.walk import blocks_of, calls_of

Gate = frozenset[str]
"""What approvals demand: a decision, and each rule on who gives it. Empty for no approval."""
OPEN: Gate = frozenset()

Calls = dict[Ref, Gate]
"""Each callee, and what every call of it has passed in the caller's own body."""


def gate_of(policy: s.ApprovalPolicy | None) -> Gate:
    if policy is None:
        return OPEN
    roles = {"role": policy.role, "exclude_signers": policy.exclude_signers}
    others = policy.distinct_from.split("_and_") if policy.distinct_from else []
    rules = [f"{option} {role}" for option, role in roles.items() if role]
    return frozenset(["decision", *rules, *(f"distinct_from {it}" for it in others)])


def own_gate(tool: Tool) -> Gate:
    """What every call of the tool passes. With a `when`, some pass nothing."""
    return OPEN if tool.approval_when else gate_of(tool.approval)


def call_graph(program: Program) -> dict[Ref, Calls]:
    """Functions are left out: they reach no tool."""
    definitions = program.definitions
    return {
        ref: {
            callee: gate
            for callee, gate in _calls_of(definition).items()
            if isinstance(definitions.get(callee), Tool | Skill | Strategy | Agent)
        }
        for ref, definition in definitions.items()
    }


def callees_of(definition: Definition) -> list[Ref]:
    if isinstance(definition, Trigger):
        return [definition.runs]
    return [it.ref for it in calls_of(definition)] if isinstance(definition, Callee) else []


def inverted(graph: Mapping[Ref, Iterable[Ref]]) -> dict[Ref, list[Ref]]:
    inverse: dict[Ref, list[Ref]] = defaultdict(list)
    for start, ends in graph.items():
        for end in ends:
            inverse[end].append(start)
    return inverse


def closure(starts: Iterable[Ref], graph: Mapping[Ref, Iterable[Ref]]) -> set[Ref]:
    """The starts, and all that they lead to."""
    found = set(starts)
    pending = list(found)
    while pending:
        fresh = set(graph.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def _calls_of(definition: Definition) -> Calls:
    calls: Calls = {}
    if not isinstance(definition, Callee):
        return dict.fromkeys(callees_of(definition), OPEN)
    match definition:
        case Tool() | Function() | Agent():
            return dict.fromkeys(callees_of(definition), OPEN)
        case Skill() | Strategy():
            _follow(definition.body, OPEN, calls)
        case _:
            assert_never(definition)
    if isinstance(definition, Skill) and definition.on_failure and definition.on_failure.fallback:
        # The failure may come before any approval, or be the approval's own.
        calls[definition.on_failure.fallback] = OPEN
    return calls


def _follow(block: s.Block, passed: Gate, calls: Calls) -> Gate | None:
    """Record a block's calls, and give what every way to its end has passed, if there is a way."""
    for statement in block:
        # An approval's own blocks run when it was not granted, so they start as it did.
        endings = [_follow(inner, passed, calls) for inner in blocks_of(statement)]
        match statement:
            case s.Call(target=target) | s.Parallel(target=target):
                calls[target] = passed & calls.get(target, passed)
            case s.Approve():
                passed |= gate_of(statement.policy)
            case s.If() | s.Match():
                if isinstance(statement, s.Match) and not statement.otherwise:
                    endings.pop()  # Without an `else`, the cases cover every member.
                if not (going_on := [it for it in endings if it is not None]):
                    return None
                passed = frozenset.intersection(*going_on)
            case s.Give() | s.Stop() | s.Fail():
                return None
            case s.Bind() | s.Show() | s.Ask() | s.For() | s.While():
                pass
            case _:
                assert_never(statement)
    return passed

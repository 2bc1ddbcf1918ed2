"""Who can call whom, and whether a person must have approved first."""

from touba.air.definitions import Agent, Definition, Program, Skill, Strategy, Tool, Trigger
from touba.air.refs import Ref
from touba.air.statements import (
    ApprovalPolicy,
    Approve,
    Block,
    Call,
    Give,
    If,
    Match,
    Parallel,
    Stop,
)
from touba.air.walk import blocks_of

Gate = frozenset[str]
"""What approvals demand: a decision, and each rule on who gives it. Empty for no approval."""
OPEN: Gate = frozenset()

Calls = dict[Ref, Gate]
"""Each callee, and what every call of it has passed in the caller's own body."""


def gate_of(policy: ApprovalPolicy | None) -> Gate:
    if policy is None:
        return OPEN
    roles = {"role": policy.role, "exclude_signers": policy.exclude_signers}
    others = policy.distinct_from.split("_and_") if policy.distinct_from else []
    rules = [f"{option} {role}" for option, role in roles.items() if role]
    return frozenset(["decision", *rules, *(f"distinct_from {it}" for it in others)])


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


def _calls_of(definition: Definition) -> Calls:
    calls: Calls = {}
    match definition:
        case Agent():
            calls = dict.fromkeys(definition.uses, OPEN)
        case Trigger():
            calls[definition.runs] = OPEN
        case Skill() | Strategy():
            _follow(definition.body, OPEN, calls)
    if isinstance(definition, Skill) and definition.on_failure and definition.on_failure.fallback:
        # The failure may come before any approval, or be the approval's own.
        calls[definition.on_failure.fallback] = OPEN
    return calls


def _follow(block: Block, passed: Gate, calls: Calls) -> Gate | None:
    """Record a block's calls, and give what every way to its end has passed, if there is a way."""
    for statement in block:
        # An approval's own blocks run when it was not granted, so they start as it did.
        endings = [_follow(inner, passed, calls) for inner in blocks_of(statement)]
        match statement:
            case Call(target=target) | Parallel(target=target):
                calls[target] = passed & calls.get(target, passed)
            case Approve():
                passed |= gate_of(statement.policy)
            case If() | Match():
                if not (going_on := [it for it in endings if it is not None]):
                    return None
                passed = frozenset.intersection(*going_on)
            case Give() | Stop():
                return None
    return passed

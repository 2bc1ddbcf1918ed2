"""Who can call whom, and whether a person must have approved first."""

from typing import assert_never

from touba.air import statements as s
from touba.air.definitions import (
    Agent,
    Callee,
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
            for callee, gate in _calls_of(caller, program).items()
            if isinstance(definitions.get(callee), Tool | Skill | Strategy | Agent)
        }
        for ref, caller in definitions.items()
        if isinstance(caller, Callee | Trigger)
    }


def callees_of(caller: Callee | Trigger, program: Program) -> list[Ref]:
    """A fallback, or `uses` in edited AIR, may name what cannot be called. That is left out."""
    named = [caller.runs] if isinstance(caller, Trigger) else [it.ref for it in calls_of(caller)]
    return [ref for ref in named if isinstance(program.definitions.get(ref), Callee)]


def _calls_of(caller: Callee | Trigger, program: Program) -> Calls:
    calls: Calls = {}
    match caller:
        case Tool() | Function():
            pass  # In the editor, a function may call a tool until its author mends that.
        case Agent() | Trigger():
            calls = dict.fromkeys(callees_of(caller, program), OPEN)
        case Skill() | Strategy():
            _follow(caller.body, OPEN, calls)
        case _:
            assert_never(caller)
    if isinstance(caller, Skill) and caller.on_failure and caller.on_failure.fallback:
        # The failure may come before any approval, or be the approval's own.
        calls[caller.on_failure.fallback] = OPEN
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

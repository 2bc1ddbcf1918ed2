"""Who can call whom, and whether a person must have approved first."""

from touba.air.definitions import Agent, Definition, Program, Skill, Strategy, Tool, Trigger
from touba.air.refs import Ref
from touba.air.statements import Approve, Block, Call, Give, If, Match, Parallel, Stop, blocks_of

Calls = dict[Ref, bool]
"""Each callee, and whether every call of it comes after an approval in the caller's own body."""


def call_graph(program: Program) -> dict[Ref, Calls]:
    """Functions are left out: they reach no tool."""
    definitions = program.definitions
    return {
        ref: {
            callee: approved
            for callee, approved in _calls_of(definition).items()
            if isinstance(definitions.get(callee), Tool | Skill | Strategy | Agent)
        }
        for ref, definition in definitions.items()
    }


def _calls_of(definition: Definition) -> Calls:
    calls: Calls = {}
    match definition:
        case Agent():
            calls = dict.fromkeys(definition.uses, False)
        case Trigger():
            calls[definition.runs] = False
        case Skill() | Strategy():
            _follow(definition.body, False, calls)
    if isinstance(definition, Skill) and definition.on_failure and definition.on_failure.fallback:
        # The failure may come before any approval, or be the approval's own.
        calls[definition.on_failure.fallback] = False
    return calls


def _follow(block: Block, approved: bool, calls: Calls) -> bool:
    """Record a block's calls, and say whether every way out of its end has passed an approval."""
    for statement in block:
        # An approval's own blocks run when it was not granted, so they start as it did.
        endings = [_follow(inner, approved, calls) for inner in blocks_of(statement)]
        match statement:
            case Call(target=target) | Parallel(target=target):
                calls[target] = approved and calls.get(target, True)
            case Approve():
                approved = True
            case If() | Match():
                approved = all(endings)
            case Give() | Stop():
                return True
    return approved

"""What can end a run on purpose: `stop`, `fail`, or a person who does not approve."""

from collections import defaultdict

from touba.air.definitions import Callee, Program, Routine, Skill, Tool
from touba.air.refs import Ref
from touba.air.statements import Approve, Fail, Stop
from touba.air.walk import calls_of, walk

ENDINGS = (Stop, Fail, Approve)


def may_end_a_run(program: Program) -> set[Ref]:
    """Each declaration that can do so itself, or through what it calls at any depth."""
    callees = [it for it in program.definitions.values() if isinstance(it, Callee)]
    callers: dict[Ref, list[Ref]] = defaultdict(list)
    for caller in callees:
        for target in calls_of(caller):
            callers[target.ref].append(caller.ref)
    pending = [it.ref for it in callees if _ends_it_directly(it)]
    found = set(pending)
    while pending:
        more = set(callers[pending.pop()]) - found
        found |= more
        pending += more
    return found


def _ends_it_directly(callee: Callee) -> bool:
    if isinstance(callee, Tool):
        return callee.approval is not None
    if isinstance(callee, Skill) and callee.on_failure and callee.on_failure.fallback is None:
        return True
    return isinstance(callee, Routine) and any(isinstance(it, ENDINGS) for it in walk(callee.body))

"""Everything in a new version of a program that cannot be shown to be as strict as the old."""

from collections import defaultdict
from collections.abc import Iterator

from touba.air.refs import Ref
from touba.compiler.access.call_changes import call_changes
from touba.compiler.access.changes import Change
from touba.compiler.access.declaration_changes import declaration_changes
from touba.compiler.access.input_changes import input_changes
from touba.compiler.access.memory_changes import memory_changes
from touba.compiler.access.reach import Report, ToolReach
from touba.compiler.access.versions import WalkedProgram


def compare(old: Report, new: Report) -> list[Change]:
    """Those that widen access come first."""
    before, after = WalkedProgram(old.program), WalkedProgram(new.program, old.program)
    changes = memory_changes(old, new)
    # A call that one row already names for a caller gets no other, unless that says more.
    named = {pair for change in changes if change.widens for pair in _calls_named(change)}
    for change in _tool_changes(old, new):
        if (change.who, change.callee) not in named:
            changes.append(change)
            named.update(_calls_named(change) if change.widens else ())
    changes += (it for it in call_changes(before, after) if (it.who, it.callee) not in named)
    changes += declaration_changes(before, after)
    changes += input_changes(before, after)
    return sorted(dict.fromkeys(changes), key=lambda change: not change.widens)


def _calls_named(change: Change) -> Iterator[tuple[Ref, Ref]]:
    path = change.reach.path.refs if change.reach else ()
    return ((change.who, ref) for ref in (change.callee, *path) if ref)


def _tool_changes(old: Report, new: Report) -> Iterator[Change]:
    before, after = _by_caller(old), _by_caller(new)
    with_memory = {tool.ref for tool in (*old.tools, *new.tools) if tool.memory_accesses}
    for (who, tool), now in after.items():
        was = before.get((who, tool))
        if was is None:
            yield Change("access_gained", who, reach=now[0], callee=tool)
        elif tool not in with_memory and _is_approved(now) and not _is_approved(was):
            yield Change("approval_added", who, reach=now[0], callee=tool)
    for (who, tool), was in before.items():
        if (who, tool) not in after and tool not in with_memory:
            yield Change("access_lost", who, reach=was[0], callee=tool)


def _by_caller(report: Report) -> dict[tuple[Ref, Ref], list[ToolReach]]:
    grouped = defaultdict(list)
    for reach in report.tool_reaches:
        grouped[reach.who, reach.tool].append(reach)
    return grouped


def _is_approved(reaches: list[ToolReach]) -> bool:
    return all(it.approved for it in reaches)

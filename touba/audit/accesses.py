"""What a tool call did to each memory and to outside systems, and whether it really happened."""

from collections import defaultdict
from typing import Literal, NamedTuple

from touba.audit.calls import Call, is_refusal
from touba.trace.reading import RecordedEvent

Outcome = Literal["made", "may have happened", "refused", "failed", "unfinished"]

# The failures in which a handler itself said that it wrote nothing.
_DECLINED = ("ToolHandlerReportedError", "EffectNotApplied")


class Access(NamedTuple):
    memory_ref: str
    """Empty for a write to an outside system."""
    partition: str
    mode: str
    outcome: Outcome
    events: list[RecordedEvent]


def accesses_of(call: Call) -> list[Access]:
    groups: dict[tuple[str, bool], list[RecordedEvent]] = defaultdict(list)
    for event in call.events:
        if event.kind.startswith("memory_") and event.text("memory_ref") and _mode(event):
            groups[event.text("memory_ref"), _mode(event) == "read"].append(event)
    if not any(not is_read for _, is_read in groups) and _writes_outside(call):
        groups["", False] = []
    return [
        Access(
            memory_ref,
            next(filter(None, (it.text("partition") for it in events)), ""),
            _mode(events[0]) if events else "write",
            _read_outcome(call, events) if is_read else _write_outcome(call, events),
            events,
        )
        for (memory_ref, is_read), events in groups.items()
    ]


def _mode(event: RecordedEvent) -> str:
    return event.text("access") or event.text("operation")


def _writes_outside(call: Call) -> bool:
    return any(
        it.kind == "effect_dispatched" or it.text("effect_contract_kind") == "external_write"
        for it in call.events
    )


def _read_outcome(call: Call, events: list[RecordedEvent]) -> Outcome:
    if call.status == "completed":
        return "made"
    if call.status == "refused" or any(map(is_refusal, events)):
        return "refused"
    return call.status


def _write_outcome(call: Call, events: list[RecordedEvent]) -> Outcome:
    """A call may be refused on one attempt and made on the next, or refused after it wrote."""
    if call.status == "completed":
        return "made"
    dispatched = in_doubt = False
    for event in call.events:
        outcome = event.text("outcome") if event.kind.startswith("effect_") else ""
        if outcome == "applied":
            return "made"
        if event.kind == "effect_resolved":
            dispatched = in_doubt = False
        elif event.kind in ("memory_access_authorized", "tool_binding_authorized"):
            dispatched = True
        elif event.kind == "memory_write_uncertain" or outcome == "unknown":
            in_doubt = True
    # A trace without call ids is the reference implementation's, which marks no write in doubt.
    unmarked = call.status == "unfinished" or not (call.call_id or call.code in _DECLINED)
    if call.code != "EffectNotApplied" and (in_doubt or (dispatched and unmarked)):
        return "may have happened"
    return "refused" if call.status == "refused" or any(map(is_refusal, events)) else "failed"

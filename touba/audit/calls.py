"""The tree of calls that a trace's events describe."""

from collections import defaultdict
from typing import Literal

from attrs import Factory, define

from touba.air.refs import kind_of, name_of
from touba.audit.decisions import VERDICTS, Decision
from touba.trace.reading import RecordedEvent, RecordedTrace

Status = Literal["completed", "failed", "refused", "unfinished"]

# The events that begin a call. A call of a definition takes its kind from its ref.
_OPENINGS = {
    "call_started": "",
    "parallel_started": "parallel",
    "agent_model_called": "model",
    "agent_decision_refused": "choice",
    "human_approval_requested": "approval",
    "user_interaction_requested": "question",
}
# Without call ids, nothing could tell where the other kinds end. What an agent chooses has no
# `call_started` in such a trace.
_OPENINGS_WITHOUT_IDS = ("call_started", "agent_capability_selected")
_CLOSINGS_WITHOUT_IDS = ("call_completed", "agent_capability_result_returned")
_CLOSINGS: dict[str, Status] = {
    "call_completed": "completed",
    "agent_decision_refused": "refused",
    "human_approval_approved": "completed",
    "human_approval_rejected": "refused",
    "human_approval_expired": "refused",
    "user_interaction_answered": "completed",
}
_ENDINGS: dict[str, Status] = {"success": "completed", "failure": "failed"}
_NAMING_KEYS = ("target_ref", "tool_ref", "selected_ref", "model", "provider")
_OTHER_REFUSALS = {"budget_exceeded", "human_approval_rejected", "human_approval_expired"}


@define(eq=False)
class Call:
    """A call, a `parallel` group, a model call or refused choice, a wait, or the run itself."""

    index: int
    kind: str
    ref: str
    parent: "Call | None"
    start: float | None
    call_id: str = ""
    source: str = ""
    end: float | None = None
    status: Status = "unfinished"
    code: str = ""
    """The code that it failed with."""
    repeats_failure: bool = False
    """Whether it only passed on the failure of a call inside it, or of its own approval."""
    children: list["Call"] = Factory(list)
    events: list[RecordedEvent] = Factory(list)
    approvals: tuple["Call", ...] = ()
    """The requests for approval that directly fed a tool call, earliest first."""

    @property
    def name(self) -> str:
        return self.ref if self.kind == "model" else name_of(self.ref)

    @property
    def decision(self) -> Decision | None:
        return next((Decision.of(it) for it in self.events if it.kind in VERDICTS), None)

    @property
    def is_confined(self) -> bool | None:
        """None if no user's handler ran. The bundled store is Touba's own code."""
        attempts = [it for it in self._attempts() if it.text("handler_kind") != "store"]
        return all(it.payload.get("confined") is True for it in attempts) if attempts else None

    @property
    def was_dispatched(self) -> bool:
        return bool(self._attempts())

    def _attempts(self) -> list[RecordedEvent]:
        return [it for it in self.events if it.kind == "tool_binding_authorized"]

    @property
    def milliseconds(self) -> float | None:
        if self.start is None or self.end is None:
            return None
        return round(max(0.0, self.end - self.start) * 1000, 3)


def is_refusal(event: RecordedEvent) -> bool:
    return "_refused" in event.kind or event.kind in _OTHER_REFUSALS


def calls_of(trace: RecordedTrace) -> list[Call]:
    """Every call in order of starting, after the run itself. A parent always comes first."""
    tree = _Tree(trace)
    for event in trace.events:
        tree.add(event)
    for call in reversed(tree.calls):
        _settle(call)
    return tree.calls


def _settle(call: Call) -> None:
    """Tell refusals from other failures, and find where each began. Children come first."""
    if call.status != "failed":
        return
    failed = [it for it in call.children if it.code and it.status != "completed"]
    if failed and not call.code:
        call.code = failed[0].code
    call.repeats_failure = any(it.code == call.code for it in failed)
    if not call.repeats_failure and any(
        it.text("failure_family") == "authority" or is_refusal(it) for it in call.events
    ):
        call.status = "refused"


class _Tree:
    def __init__(self, trace: RecordedTrace) -> None:
        times = [event.at for event in trace.events if event.at is not None]
        self.root = Call(0, "run", trace.run.get("entry_ref", ""), None, min(times, default=None))
        self.root.end = max(times, default=None)
        self.calls = [self.root]
        self._by_id: dict[str, Call] = {}
        self._open_by_ref: dict[str, list[Call]] = defaultdict(list)
        self._approvals_behind: dict[str, tuple[Call, ...]] = {}
        self._has_ids = any(it.kind in _OPENINGS and it.text("call_id") for it in trace.events)

    def add(self, event: RecordedEvent) -> None:
        if event.kind == "influence_joined":
            self._approvals_behind[event.text("call_id")] = self._approvals(event)[-1:]
            return
        if event.kind == "agent_capability_selected" and self._has_ids:
            return  # The `call_started` that follows says the same.
        opens = event.kind in (_OPENINGS if self._has_ids else _OPENINGS_WITHOUT_IDS)
        call = self._open(event) if opens or self._is_orphan(event) else self._owner(event)
        call.events.append(event)
        if call.kind == "tool" and self._approvals_behind and "fed_by" in event.payload:
            call.approvals += self._approvals(event)
        if event.kind == "failure_detected":
            self._fail(call, event)
        elif call is self.root:
            if event.kind == "run_completed":
                call.status = _ENDINGS.get(event.text("status"), call.status)
        elif event.kind == "parallel_completed":
            self._close(call, _ENDINGS.get(event.text("status"), "unfinished"), event)
        elif event.kind in (_CLOSINGS if self._has_ids else _CLOSINGS_WITHOUT_IDS):
            self._close(call, _CLOSINGS.get(event.kind, "completed"), event)

    def _approvals(self, event: RecordedEvent) -> tuple[Call, ...]:
        behind = self._approvals_behind
        found = {it for call_id in event.texts("fed_by") for it in behind.get(call_id, ())}
        return tuple(sorted(found, key=lambda it: it.index))

    def _is_orphan(self, event: RecordedEvent) -> bool:
        """A resumed run keeps what a tool did earlier even if it does not reach that call again."""
        call_id, tool = event.text("call_id"), event.text("tool_ref")
        if call_id or self._has_ids:
            return bool(call_id and tool) and call_id not in self._by_id
        return bool(tool) and event.kind.startswith("memory_") and not self._open_by_ref.get(tool)

    def _open(self, event: RecordedEvent) -> Call:
        if self._has_ids:
            parent = self._by_id.get(event.text("parent_call_id"), self.root)
        else:
            parent = self._latest_open(event.text(_caller_key(event)))
        ref = next(filter(None, map(event.text, _NAMING_KEYS)), "")
        kind = _OPENINGS.get(event.kind) or kind_of(ref) or "call"
        call_id, source = event.text("call_id"), event.text("source")
        call = Call(len(self.calls), kind, ref, parent, event.at, call_id, source)
        self.calls.append(call)
        parent.children.append(call)
        if call_id:
            self._by_id[call_id] = call
        if not self._has_ids:
            self._open_by_ref[ref].append(call)
        if kind == "approval":
            self._approvals_behind[call_id] = (call,)
        if kind == "choice":
            call.source = parent.source
        if event.kind == "agent_model_called":  # Traced once, at its end.
            call.start = event.at and max(0, event.at - event.number("duration_ms") / 1000)
            call.code = event.text("runtime_error_code")
            self._close(call, "failed" if call.code else "completed", event)
        return call

    def _owner(self, event: RecordedEvent) -> Call:
        if call := self._by_id.get(event.text("call_id")):
            return call
        if self._has_ids:
            return self._by_id.get(event.text("parent_call_id"), self.root)
        if event.kind == "agent_capability_result_returned":
            return self._latest_open(event.text("selected_ref"))
        agent = event.text("agent_ref") if event.kind.startswith("agent_") else ""
        return self._latest_open(event.text("target_ref") or event.text("tool_ref") or agent)

    def _asking_tool(self, approval: Call) -> Call | None:
        """A tool's own approval has the tool's id, a question mark and a number."""
        return self._by_id.get(approval.call_id.rpartition("?")[0]) if approval.ref else None

    def _latest_open(self, ref: str) -> Call:
        candidates = self._open_by_ref.get(ref)
        return candidates[-1] if candidates else self.root

    def _fail(self, call: Call, event: RecordedEvent) -> None:
        call.code = event.text("runtime_error_code")
        self._close(call, "failed", event)
        # What an agent chose has no failure of its own in a trace without ids.
        chosen = call.children[-1] if call.children and not self._has_ids else None
        while chosen and chosen.status == "unfinished":
            chosen.code = call.code
            chosen.events.append(event)
            self._close(chosen, "failed", event)
            chosen = chosen.children[-1] if chosen.children else None

    def _close(self, call: Call, status: Status, event: RecordedEvent) -> None:
        call.status = status
        if call is self.root:
            return
        call.end = event.at
        if (call.kind, status) == ("approval", "refused") and (tool := self._asking_tool(call)):
            tool.status, tool.end, tool.repeats_failure = "refused", event.at, True
            tool.approvals += (call,)
        if (candidates := self._open_by_ref.get(call.ref)) and candidates[-1] is call:
            candidates.pop()


def _caller_key(event: RecordedEvent) -> str:
    return "agent_ref" if event.kind == "agent_capability_selected" else "caller_ref"

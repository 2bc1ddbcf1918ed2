"""A trace's outcome, counters, calls and refusals."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from attrs import frozen

from touba.audit.accesses import accesses_of
from touba.audit.calls import Call, calls_of
from touba.audit.decisions import VERDICTS, Decision
from touba.audit.lines import iso_time
from touba.audit.refusals import Refusal, refusals_of
from touba.audit.seals import SealReport
from touba.trace.events import TRACE_VERSION
from touba.trace.reading import RecordedEvent, RecordedTrace

INSPECT_VERSION = "touba-inspect-v1"


def _kinds(prefix: str, *names: str) -> dict[str, str]:
    return {name: f"{prefix}_{name}" for name in names}


# Line -> counter -> the kind of event that it counts, in the order that they are printed.
_COUNTERS = {
    "human_approvals": _kinds("human_approval", "requested", "approved", "rejected", "expired"),
    "user_interactions": _kinds("user_interaction", "requested", "answered", "shown"),
    "bindings": _kinds("tool_binding", "authorized"),
    "agent_invocations": _kinds("agent_invocation", "authorized", "refused"),
    "memory_accesses": _kinds("memory_access", "authorized", "refused"),
    "memory_metadata": _kinds(
        "memory",
        "provenance_observed",
        "integrity_observed",
        "metadata_refused",
        "integrity_refused",
    ),
    "triggers": {},  # Its counters are whichever `trigger_` kinds the trace holds.
    "run_controls": _kinds("run", "cancel_requested", "cancelled", "timeout_exceeded"),
    "budgets": _kinds("budget", "exceeded"),
    "memory_content": _kinds("memory_content", "observed"),
    "memory_writes": _kinds("memory_write", "uncertain"),
    "secret_handles": _kinds("secret_handle", "authorized", "refused"),
    "effects": _kinds("effect", "dispatched", "settled", "resolved"),
    "untrusted_flows": _kinds("untrusted_flow", "refused"),
    "principals": _kinds("principal", "refused"),
    "recoveries": {"continued": "agent_continued", "retried": "call_retried"},
}
_REFERENCE_KINDS = {"budget_limit_exceeded": "budget_exceeded"}
_CARRY_EVIDENCE = ("memory_integrity_observed", "memory_integrity_refused")
_OF_A_MEMORY = ("memory_ref", "partition", "operation")
# What `--format json` lists for a call: key -> (kind of event, payload keys).
_CALL_DETAILS = {
    "memory_accesses": (
        "memory_access_authorized",
        ("memory_ref", "partition", "access", "owner_ref"),
    ),
    "provenance": (
        "memory_provenance_observed",
        (*_OF_A_MEMORY, "source_kind", "source_ref", "writer_ref", "written_at"),
    ),
    "integrity": (
        "memory_integrity_observed",
        (*_OF_A_MEMORY, "integrity_evidence", "evidence_by", "digest", "schema_ref", "version_ref"),
    ),
    "content": ("memory_content_observed", (*_OF_A_MEMORY, "digest")),
    "uncertain_writes": ("memory_write_uncertain", ("memory_ref", "partition", "access", "reason")),
    "retried_after": ("call_retried", ("runtime_error_code",)),
    "continued_after": ("agent_continued", ("runtime_error_code",)),
}


@frozen
class Summary:
    trace: RecordedTrace
    status: str
    reason: str
    counters: dict[str, dict[str, int]]
    """Only the lines with something to count."""
    evidence: list[str]
    calls: list[Call]
    refusals: list[tuple[Call, Refusal]]
    seals: SealReport | None = None

    @property
    def warnings(self) -> list[str]:
        """Why the trace may not be the whole run."""
        return [*(self.seals.warnings if self.seals else ()), *self.trace.notes]

    @property
    def unconfined_tools(self) -> list[str]:
        return sorted({call.ref for call in self.calls if call.is_confined is False})

    def decisions(self) -> Iterator[tuple[Call, Decision]]:
        for call in self.calls:
            yield from ((call, Decision.of(it)) for it in call.events if it.kind in VERDICTS)

    def counter_lines(self) -> list[str]:
        lines = []
        for name, counts in self.counters.items():
            words = [name, *(f"{key}={count}" for key, count in counts.items())]
            if name == "memory_metadata":
                words.append(f"evidence=[{','.join(self.evidence)}]")
            lines.append(" ".join(words))
        return lines

    def to_json(self) -> dict[str, Any]:
        return {
            "schema_version": INSPECT_VERSION,
            "artifact": "trace",
            "version": TRACE_VERSION,
            "seals": self.seals and self.seals.to_json(),
            "run": self.trace.run,
            "principal": self.trace.principal or None,
            "session": self.trace.is_session,
            "status": self.status,
            "reason": self.reason,
            "events": len(self.trace.events),
            "counters": self.counters,
            "evidence": self.evidence,
            "notes": self.warnings,
            "unconfined_tools": self.unconfined_tools,
            "writes": [write for call in self.calls for write in _writes_json(call)],
            "decisions": [
                {"call": call.index, **it._asdict(), "at": iso_time(it.at)}
                for call, it in self.decisions()
            ],
            "refusals": [{"call": call.index, **it._asdict()} for call, it in self.refusals],
            "calls": [_call_json(call) for call in self.calls],
        }


def summarise(trace: RecordedTrace, seals: SealReport | None = None) -> Summary:
    calls = calls_of(trace)
    evidence = {it.text("integrity_evidence") for it in trace.events if it.kind in _CARRY_EVIDENCE}
    refusals = [(call, refusal) for call in calls for refusal in refusals_of(call)]
    status, reason = _outcome(trace.events)
    counters = _count(trace)
    return Summary(trace, status, reason, counters, sorted(evidence - {""}), calls, refusals, seals)


def _outcome(events: list[RecordedEvent]) -> tuple[str, str]:
    last = events[-1]
    if last.kind == "run_completed":
        return last.text("status") or "unknown", last.text("reason")
    if last.kind == "admission_refused":
        return "refused", last.text("code")
    return "unknown", ""


def _count(trace: RecordedTrace) -> dict[str, dict[str, int]]:
    seen = Counter(_REFERENCE_KINDS.get(it.kind, it.kind) for it in trace.events)
    triggers = sorted(it.removeprefix("trigger_") for it in seen if it.startswith("trigger_"))
    lines = {
        line: {name: seen[kind] for name, kind in kinds.items()}
        for line, kinds in (_COUNTERS | {"triggers": _kinds("trigger", *triggers)}).items()
    }
    models = [event for event in trace.events if event.kind == "agent_model_called"]
    lines["model_calls"] = {
        "total": len(models),
        "failed": sum(bool(it.text("runtime_error_code")) for it in models),
        "decisions_refused": seen["agent_decision_refused"],
        "input_tokens": sum(int(it.number("input_tokens")) for it in models),
        "output_tokens": sum(int(it.number("output_tokens")) for it in models),
    }
    return {line: counts for line, counts in lines.items() if any(counts.values())}


def _call_json(call: Call) -> dict[str, Any]:
    described: dict[str, Any] = {
        "parent": call.parent and call.parent.index,
        "call_id": call.call_id or None,
        "kind": call.kind,
        "target_ref": call.ref or None,
        "source": call.source or None,
        "status": call.status,
        "code": call.code or None,
        "started_at": iso_time(call.events[0].at if call.events else None),
        "duration_ms": call.milliseconds,
    }
    for name, (kind, keys) in _CALL_DETAILS.items():
        if events := [event for event in call.events if event.kind == kind]:
            described[name] = [{key: it.text(key) for key in keys if it.text(key)} for it in events]
    if (confined := call.is_confined) is not None:
        described["confined"] = confined
    return described | _labels_json(call)


def _labels_json(call: Call) -> dict[str, Any]:
    if not call.events:
        return {}
    first, last = call.events[0], call.events[-1]
    labels = {
        "untrusted": first.lists("untrusted"),
        "untrusted_decision": first.texts("untrusted_decision"),
        "known": first.texts("known"),
        "untrusted_result": last.texts("untrusted"),
        "endorsed": bool(last.payload.get("endorsed")),
    }
    return {key: value for key, value in labels.items() if value}


def _writes_json(call: Call) -> Iterator[dict[str, Any]]:
    for it in accesses_of(call):
        if it.mode != "read":
            where = {"memory_ref": it.memory_ref or None, "partition": it.partition or None}
            yield {"call": call.index, **where, "access": it.mode, "outcome": it.outcome}

"""`--output run-summary`, in the reference implementation's format."""

from collections import Counter
from pathlib import Path
from typing import Any

import orjson

from touba.audit.summary import summarise
from touba.diagnostics import printable
from touba.diagnostics.catalogue import CATALOGUE
from touba.runs.envelope import pending_of
from touba.runtime.outcome import RunOutcome
from touba.trace.events import iso_time
from touba.trace.reading import trace_from

_REFUSED_BY_A_PERSON = ("human_approval_rejected", "human_approval_expired")


def run_summary(outcome: RunOutcome, trace_out: Path | None) -> dict[str, Any]:
    events, refusals = outcome.trace.events, _refusals(outcome)
    kinds = Counter(kind for _, kind, _, _ in events)
    triggers = (it["trigger_ref"] for _, _, it, _ in events[:2] if "trigger_ref" in it)
    return {
        "schema_version": "touba-run-summary-v1",
        "run_id": outcome.run_id,
        "status": _status(outcome, refusals),
        "entrypoint_ref": outcome.trace.run.get("entry_ref"),
        "started_at": iso_time(events[0][0]),
        "completed_at": None if outcome.pending else iso_time(events[-1][0]),
        "trigger_ref": next(triggers, None),
        "trace_ref": printable(f"file:{trace_out}") if trace_out else f"trace:{outcome.run_id}",
        "approvals_pending": [it for it in pending_of(outcome) if it["kind"] == "approval"],
        "refusals": refusals,
        "budgets": {
            "steps_used": outcome.steps,
            "tool_calls_used": kinds["tool_binding_authorized"],
            "provider_calls_used": kinds["agent_model_called"],
        },
    }


def _status(outcome: RunOutcome, refusals: list[dict[str, Any]]) -> str:
    if modes := {it.mode for it in outcome.pending}:
        if modes - {"ask", "agent_review"}:
            return "approval_pending"
        return "review_pending" if "agent_review" in modes else "paused"
    if outcome.reason in _REFUSED_BY_A_PERSON or (outcome.status == "failure" and refusals):
        return "refused"
    return {"success": "succeeded", "failure": "failed"}.get(outcome.status, outcome.status)


def _refusals(outcome: RunOutcome) -> list[dict[str, Any]]:
    def message(code: str) -> str:
        if outcome.failure and outcome.failure.code == code:
            return outcome.failure.message
        return CATALOGUE[code].explanation if code in CATALOGUE else code

    trace = trace_from(orjson.loads(b"".join(outcome.trace.chunks())))
    return [
        {"code": it.code, "message": message(it.code), "source_ref": it.target_ref}
        for _, it in summarise(trace).refusals
    ]

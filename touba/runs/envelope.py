"""Outcomes, runs and requests as the JSON that commands, the API and the server give."""

from typing import Any

from touba.air.principals import Principal
from touba.dispatch.effects import PersonRequest
from touba.runs.decisions import interaction_ref
from touba.runs.records import Question, RunSummary, UncertainWrite
from touba.runtime.outcome import RunOutcome, pending_json
from touba.trace.events import iso_time, payload


def result_json(outcome: RunOutcome) -> dict[str, Any]:
    """`touba-run-result-v1`, less its trace."""
    envelope: dict[str, Any] = {
        "schema_version": "touba-run-result-v1",
        "run_id": outcome.run_id,
        "status": outcome.status,
        "reason": outcome.reason,
        "result": outcome.result,
        "messages": outcome.messages,
        "pending": pending_of(outcome),
    }
    questions = [
        {"interaction_ref": interaction_ref(request), "prompt": request.context}
        for request in outcome.pending
        if request.kind == "input"
    ]
    if questions:
        envelope |= {"pending_interactions": questions, "pending_interaction": questions[0]}
    return envelope


def pending_of(outcome: RunOutcome) -> list[dict[str, Any]]:
    return [request_json(request, principal_of(outcome)) for request in outcome.pending]


def principal_of(outcome: RunOutcome) -> Principal:
    events = outcome.trace.events
    return dict(events[0][2].get("principal", {})) if events else {}


def request_json(request: PersonRequest, principal: Principal) -> dict[str, Any]:
    return pending_json(request) | payload(principal=dict(principal) or None)


def summary_json(run: RunSummary) -> dict[str, Any]:
    return {
        "run_id": run.run_id,
        "state": run.state,
        "reason": run.reason,
        "entry_ref": run.entry_ref,
        "started_at": iso_time(run.started_at),
        "initiator": run.initiator,
        "principal": dict(run.principal),
    } | payload(trigger_ref=run.trigger_ref)


def question_json(question: Question) -> dict[str, Any]:
    shown = pending_json(question.request)
    if decision := question.decision:
        shown |= payload(
            decision=decision.decision,
            decided_at=iso_time(decision.at),
            subject_ref=decision.subject_ref,
            attested_roles=decision.roles or None,
            text=decision.text,
        )
    return shown


def doubt_json(doubt: UncertainWrite) -> dict[str, Any]:
    return payload(
        call_id=doubt.call_id,
        tool_ref=doubt.tool_ref,
        effect_id=doubt.effect_id,
        attempt_index=doubt.attempt,
        resolved_as=doubt.resolution and doubt.resolution.outcome,
    )

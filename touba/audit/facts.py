"""What happened in one call, in a few words each."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from touba.air.refs import name_of
from touba.audit.calls import Call
from touba.audit.decisions import Decision
from touba.audit.lines import Style, by_source, duration, from_sources, joined, labelled, listed
from touba.audit.refusals import refusals_of
from touba.trace.reading import RecordedEvent

DOUBTFUL_EVIDENCE = ("digest_mismatch", "stale_by_policy")


class Fact(NamedTuple):
    style: Style
    gist: str
    """The part that repeats from call to call."""
    detail: str = ""


def facts_of(call: Call) -> Iterator[Fact]:
    for event in call.events:
        if event.kind in ("call_started", "human_approval_requested"):
            yield from _untrusted_inputs(event)
        elif event.kind == "tool_approval_authorized":
            yield _tool_approval(call, event)
        elif (describe := _DESCRIPTIONS.get(event.kind)) and (fact := describe(event)).gist:
            yield fact
    yield from _other_decisions(call)
    for refusal in refusals_of(call):
        # The call's own line already gives its code.
        said = refusal.particulars if call.code and refusal.code == call.code else str(refusal)
        if said:
            earlier = "at first " if call.kind == "tool" and call.status == "completed" else ""
            yield Fact("bad", f"{earlier}refused: {said}")


def _untrusted_inputs(event: RecordedEvent) -> Iterator[Fact]:
    parts = event.lists("untrusted")
    if refs := event.texts("untrusted_decision"):
        parts["decision to call"] = refs
    for names, sources in by_source(parts):
        yield Fact("untrusted", f"untrusted {names}", sources)
    if known := event.texts("known"):
        yield Fact(
            "untrusted", f"known {listed(known)}", "(the run also had it from a clean source)"
        )


def _result(event: RecordedEvent) -> Fact:
    if event.payload.get("endorsed"):
        return Fact("untrusted", "endorsed its result")
    refs = event.texts("untrusted")
    return Fact("untrusted", "untrusted result" if refs else "", from_sources(refs))


def _tool_approval(call: Call, event: RecordedEvent) -> Fact:
    requests = (it for it in call.approvals if it.call_id in event.texts("fed_by"))
    decision = next((it.decision for it in requests if it.decision), None)
    return _decided(decision or Decision("approved", event.text("subject_ref"), (), event.at))


def _other_decisions(call: Call) -> Iterator[Fact]:
    """The last approval statement before a tool call, and a refusal of the tool's own approval."""
    decided = [(it.ref, decision) for it in call.approvals if (decision := it.decision)]
    yield from (_decided(it) for ref, it in decided if ref and it.verdict != "approved")
    for decision in [it for ref, it in decided if not ref][-1:]:
        fact = _decided(decision)
        yield fact._replace(gist=f"after a request {fact.gist}")


def _decided(decision: Decision) -> Fact:
    is_yes = decision.verdict in ("approved", "answered")
    return Fact("good" if is_yes else "warn", decision.gist, decision.detail)


def _memory(event: RecordedEvent) -> str:
    mode = event.text("access") or event.text("operation")
    return joined(mode, name_of(event.text("memory_ref")), labelled("for", event.text("partition")))


def _provenance(event: RecordedEvent) -> Fact:
    text = event.text
    writer = labelled("written by", text("writer_ref"))
    detail = joined(text("source_ref"), writer, labelled("at", text("written_at")))
    return Fact("plain", f"reported source {text('source_kind')}", detail)


def _integrity(event: RecordedEvent) -> Fact:
    evidence = event.text("integrity_evidence")
    gist = joined(f"evidence {evidence}", labelled("from the", event.text("evidence_by")))
    detail = joined(event.text("digest"), event.text("version_ref"))
    return Fact("warn" if evidence in DOUBTFUL_EVIDENCE else "plain", gist, detail)


def _resolution(event: RecordedEvent) -> Fact:
    verdict = f"write resolved as {event.text('outcome')}"
    decision = Decision(verdict, event.text("subject_ref"), (), event.at)
    return Fact("good", decision.gist, decision.detail)


def _settlement(event: RecordedEvent) -> Fact:
    outcome = event.text("outcome")
    return Fact("warn" if outcome == "unknown" else "plain", f"external write {outcome}")


def _tokens(event: RecordedEvent) -> Fact:
    taken, given = event.number("input_tokens"), event.number("output_tokens")
    return Fact("plain", "tokens" if taken or given else "", f"{taken:,} in, {given:,} out")


def _after_failure(gist: str) -> Callable[[RecordedEvent], Fact]:
    return lambda it: Fact("warn", gist, labelled("after", it.text("runtime_error_code")))


_DESCRIPTIONS: dict[str, Callable[[RecordedEvent], Fact]] = {
    "call_completed": _result,
    "memory_access_authorized": lambda it: Fact(
        "memory", _memory(it), labelled("in the scope of", name_of(it.text("owner_ref")))
    ),
    "tool_binding_authorized": lambda it: Fact(
        "good", "confined" if it.payload.get("confined") is True else ""
    ),
    "memory_provenance_observed": _provenance,
    "memory_integrity_observed": _integrity,
    "memory_content_observed": lambda it: Fact("plain", "content", it.text("digest")),
    "memory_lock_waited": lambda it: Fact("warn", "lock wait", duration(it.number("waited_ms"))),
    "memory_write_uncertain": lambda it: Fact(
        "warn", f"{_memory(it)} may have happened", labelled("after", it.text("reason"))
    ),
    "secret_handle_authorized": lambda it: Fact("plain", f"secret {it.text('secret_handle')}"),
    "effect_settled": _settlement,
    "effect_resolved": _resolution,
    "fallback_selected": lambda it: Fact(
        "warn", joined("fell back", labelled("to", name_of(it.text("target_ref"))))
    ),
    "failure_detected": lambda it: Fact(
        "warn", labelled("the handler reported", it.text("handler_error_code") if _own(it) else "")
    ),
    "agent_continued": _after_failure("the agent went on"),
    "call_retried": _after_failure("retried"),
    "agent_model_called": _tokens,
    "human_approval_approved": lambda it: _decided(Decision.of(it)),
    "human_approval_rejected": lambda it: _decided(Decision.of(it)),
    "user_interaction_answered": lambda it: _decided(Decision.of(it)),
    "run_started": lambda it: Fact("plain", labelled("started by", it.text("initiator"))),
    "run_cancelled": lambda it: Fact("warn", "cancelled", it.text("reason")),
}


def _own(failure: RecordedEvent) -> bool:
    """Whether a failure is traced at the tool itself, and not again at an enclosing call."""
    return failure.text("target_ref").startswith("tool:") and failure.text("failure_mode") != "run"

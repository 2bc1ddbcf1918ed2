"""What happened in one call, in words."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from touba.air.refs import name_of
from touba.audit.calls import Call, is_refusal
from touba.audit.lines import Style, duration, joined, labelled
from touba.trace.reading import RecordedEvent

DOUBTFUL_EVIDENCE = ("digest_mismatch", "stale_by_policy")


class Fact(NamedTuple):
    style: Style
    gist: str
    """The part that repeats from call to call."""
    detail: str = ""


class Refusal(NamedTuple):
    code: str
    event: str
    subject: str
    reason: str
    target_ref: str
    source: str

    def __str__(self) -> str:
        return joined(self.code or self.event.replace("_", " "), self.particulars, by=": ")

    @property
    def particulars(self) -> str:
        return joined(self.subject, self.reason and f"({self.reason})")


def refusals_of(call: Call) -> list[Refusal]:
    """One for each refusing event, or the call's own where the guard refused without one."""
    found = [_refusal(call, event) for event in call.events if is_refusal(event)]
    if call.repeats_failure:
        found = [it for it in found if (it.event, it.code) != ("budget_exceeded", call.code)]
    if not found and call.status == "refused":
        return [Refusal(call.code, "failure_detected", "", "", call.ref, call.source)]
    return found


def _refusal(call: Call, event: RecordedEvent) -> Refusal:
    text = event.text
    code = text("runtime_error_code") or text("code")
    if not code and call.status == "refused":
        code = call.code
    place = call.parent if call.parent and call.kind == "choice" else call
    subject = joined(
        text("access") or text("operation"),
        name_of(text("memory_ref")),
        text("secret_handle"),
        text("schema_path"),
        text("limit"),
        text("stage"),
        name_of(text("target_ref")) if text("target_ref") != place.ref else "",
        labelled("by", text("subject_ref")),
    )
    target = text("tool_ref") or place.ref
    return Refusal(code, event.kind, subject, text("reason"), target, call.source)


def facts_of(call: Call) -> Iterator[Fact]:
    for event in call.events:
        if (describe := _DESCRIPTIONS.get(event.kind)) and (fact := describe(event)).gist:
            yield fact
    for refusal in refusals_of(call):
        # The call's own line already gives its code.
        said = refusal.particulars if call.code and refusal.code == call.code else str(refusal)
        if said:
            yield Fact("bad", f"refused: {said}")


def _memory(event: RecordedEvent) -> str:
    mode = event.text("access") or event.text("operation")
    return joined(mode, name_of(event.text("memory_ref")))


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


def _by_person(verb: str) -> Callable[[RecordedEvent], Fact]:
    return lambda it: Fact("good", joined(verb, labelled("by", it.text("subject_ref"))))


def _resolution(event: RecordedEvent) -> Fact:
    return _by_person(f"write resolved as {event.text('outcome')}")(event)


def _tokens(event: RecordedEvent) -> Fact:
    taken, given = event.number("input_tokens"), event.number("output_tokens")
    return Fact("plain", "tokens" if taken or given else "", f"{taken:,} in, {given:,} out")


_DESCRIPTIONS: dict[str, Callable[[RecordedEvent], Fact]] = {
    "memory_access_authorized": lambda it: Fact(
        "memory", _memory(it), labelled("in the scope of", name_of(it.text("owner_ref")))
    ),
    "memory_provenance_observed": _provenance,
    "memory_integrity_observed": _integrity,
    "memory_content_observed": lambda it: Fact("plain", "content", it.text("digest")),
    "memory_lock_waited": lambda it: Fact("warn", "lock wait", duration(it.number("waited_ms"))),
    "memory_write_uncertain": lambda it: Fact(
        "warn", f"{_memory(it)} may have happened", labelled("after", it.text("reason"))
    ),
    "secret_handle_authorized": lambda it: Fact("plain", f"secret {it.text('secret_handle')}"),
    "effect_settled": lambda it: Fact("plain", f"external write {it.text('outcome')}"),
    "effect_resolved": _resolution,
    "fallback_selected": lambda it: Fact(
        "warn", joined("fell back", labelled("to", name_of(it.text("target_ref"))))
    ),
    "failure_detected": lambda it: Fact(
        "warn", labelled("the handler reported", it.text("handler_error_code") if _own(it) else "")
    ),
    "agent_model_called": _tokens,
    "human_approval_approved": _by_person("approved"),
    "tool_approval_authorized": _by_person("approved"),
    "user_interaction_answered": _by_person("answered"),
    "run_started": lambda it: Fact("plain", labelled("started by", it.text("initiator"))),
    "run_cancelled": lambda it: Fact("warn", "cancelled", it.text("reason")),
}


def _own(failure: RecordedEvent) -> bool:
    """Whether a failure is traced at the tool itself, and not again at an enclosing call."""
    return failure.text("target_ref").startswith("tool:") and failure.text("failure_mode") != "run"

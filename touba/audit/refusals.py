"""What was refused in a call, as codes and as a sentence."""

import re
from typing import NamedTuple

from touba.air.refs import name_of
from touba.audit.calls import Call, is_refusal
from touba.audit.lines import by_source, joined, labelled, named
from touba.diagnostics.catalogue import CATALOGUE
from touba.trace.reading import RecordedEvent

# Which rule said no, by code or, where there is none, by the kind of event.
_RULES = {
    "MemoryBindingMissing": "the host has not set that tool up",
    "ToolBindingManifestMissing": "the host has not set any tool up",
    "ToolBindingMissing": "the host has not set that tool up",
    "ToolBindingReviewRequired": "nobody has reviewed the host's set-up of that tool",
    "ToolCapabilityNotGranted": "the host has not granted the tool all that it requires",
    "MemoryGrantMissing": "the host has not granted the tool that kind of access",
    "MemoryNotGrantedToBinding": "the host has not granted the tool that access to that memory",
    "MemoryNotGrantedToOwner": "the program does not give the caller that access to that memory",
    "ResourceBindingMissing": "the host has no backend for that memory",
    "ResourceBindingInactive": "the host has switched that memory off",
    "ResourceBindingGrantMissing": "the host does not allow that kind of access to that memory",
    "SecretHandleRevoked": "that secret has been revoked",
    "SecretHandleExpired": "that secret has expired",
    "SecretNotGrantedToAgent": "the host has not granted the agent that secret",
    "SecretValueInToolArguments": "an argument held a secret",
    "SecretValueInResult": "the result held a secret",
    "ToolPayloadConstraintViolation": "a value was outside the limits that the host set for it",
    "MemoryIntegrityRefused": "the memory's integrity policy does not accept that content",
    "UnauthorizedAgentInvocation": "the program does not let that caller use that agent",
    "CompositionCapabilityNotAllowed": "the program does not let the caller use it",
    "AgentCapabilityNotAllowed": "the program does not let the agent use it",
    "PrincipalMismatch": "it named somebody other than the one that the run is for",
    "PrincipalMissing": "the host did not say whom the run is for",
    "UntrustedFlowRefused": "untrusted data may not choose what the tool protects",
    "human_approval_rejected": "the person who was asked rejected it",
    "human_approval_expired": "nobody approved it in time",
}
# A call that was refused, and then allowed on a resume, keeps the reason but not the code.
_CODE_OF_REASON = {
    "grant_missing": "MemoryGrantMissing",
    "binding_missing": "MemoryBindingMissing",
    "binding_memory_missing": "MemoryNotGrantedToBinding",
    "resource_binding_missing": "ResourceBindingMissing",
    "resource_binding_inactive": "ResourceBindingInactive",
    "resource_grant_missing": "ResourceBindingGrantMissing",
}
_INTEGRITY_REASONS = {
    "digest_revoked": "its digest has been revoked",
    "evidence_refused": "its evidence is of a kind that the policy refuses",
    "metadata_missing": "the handler did not say where it came from",
    "digest_missing": "it has no digest",
    "written_at_missing": "it has no date",
}
_VERBS = {"read": "read", "write": "write to", "append": "append to"}


class Refusal(NamedTuple):
    code: str
    event: str
    subject: str
    reason: str
    target_ref: str
    source: str
    explanation: str
    """Who tried what, and which rule said no."""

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
    if not found and call.status == "refused" and not call.repeats_failure:
        return [_refusal(call, RecordedEvent("failure_detected", None, {}))]
    return found


def _refusal(call: Call, event: RecordedEvent) -> Refusal:
    text = event.text
    code = text("runtime_error_code") or text("code")
    if not code and call.status == "refused":
        code = call.code
    place = call.parent if call.parent and call.kind == "choice" else call
    target = text("tool_ref") or place.ref
    subject = joined(
        text("access") or text("operation"),
        name_of(text("memory_ref")),
        labelled("for", text("partition")),
        text("secret_handle"),
        text("schema_path"),
        text("limit") or text("budget_kind"),
        text("stage"),
        text("key"),
        untrusted_parts(event),
        name_of(text("target_ref")) if text("target_ref") not in (place.ref, target) else "",
        labelled("by", text("subject_ref")),
    )
    explanation = _explanation(call, event, code)
    return Refusal(code, event.kind, subject, text("reason"), target, call.source, explanation)


def untrusted_parts(event: RecordedEvent) -> str:
    """Such as "account from memory Inbox"."""
    parts = event.lists("untrusted")
    if refs := event.texts("untrusted_decision"):
        parts["the decision to call"] = refs
    return "; ".join(joined(*group) for group in by_source(parts))


def _explanation(call: Call, event: RecordedEvent, code: str) -> str:
    rule = _rule(event, code)
    if event.kind == "admission_refused":
        return f"The run was not allowed to start: {rule}."
    who = named(_caller(call, event)) or "the run"
    sentence = f"{who[:1].upper()}{who[1:]} tried to {_attempt(call, event)}, but {rule}."
    if call.kind == "tool" and call.status == "completed":
        return f"{sentence} The call was allowed on a later attempt."
    return sentence


def _caller(call: Call, event: RecordedEvent) -> str:
    for asked in (event, *call.events[:1]):
        if ref := asked.text("agent_ref") or asked.text("caller_ref"):
            # An agent's own call names the agent, and it is not its own caller.
            return asked.text("caller_ref") if ref == call.ref else ref
    return call.parent.ref if call.parent else call.ref


def _attempt(call: Call, event: RecordedEvent) -> str:
    text = event.text
    target = named(text("tool_ref") or text("target_ref") or (call.ref if call.parent else ""))
    if memory := named(text("memory_ref")):
        verb = _VERBS.get(text("access") or text("operation"), "use")
        return joined(verb, memory, labelled("for", text("partition")), labelled("with", target))
    if handle := text("secret_handle"):
        return joined(f"use the secret {handle}", labelled("with", target))
    if target:
        return f"call {target}"
    return "take a step" if call.kind == "choice" else "go on"


def _rule(event: RecordedEvent, code: str) -> str:
    text = event.text
    if limit := text("limit") or text("budget_kind"):
        return f"the run had reached its limit, {limit}"
    if event.kind == "human_approval_rejected" and text("subject_ref"):
        return f"{text('subject_ref')} rejected it"
    if rule := _RULES.get(code or _CODE_OF_REASON.get(text("reason"), event.kind)):
        detail = untrusted_parts(event) or _INTEGRITY_REASONS.get(text("reason"), "")
        return joined(rule, detail and f"({detail})")
    if entry := CATALOGUE.get(code):
        cause = re.split(r"(?<=\.)\s", entry.explanation)[0].rstrip(".")
        return cause[:1].lower() + cause[1:]
    return joined("a rule of the program or the host refused it", code and f"({code})")

"""The trace events that record the guard's verdict on a call's authority."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from touba.air.labels import result_label
from touba.air.refs import MemoryAccess
from touba.guard.calls import Flow
from touba.guard.facts import Facts
from touba.guard.rules import Breach
from touba.host.content import content_paths
from touba.host.manifest import MemoryGrant
from touba.trace.events import EventKind, payload

GuardEvent = tuple[EventKind, Mapping[str, Any]]
"""The kind and payload of an event for the trace."""


def about_tool(facts: Facts) -> dict[str, Any]:
    return payload(caller_ref=facts.caller_ref, agent_ref=facts.agent_ref, tool_ref=facts.tool.ref)


def about_memory(facts: Facts) -> dict[str, Any]:
    return {**about_tool(facts), "owner_ref": facts.owner_ref}


def flow_refused(facts: Facts, flow: Flow) -> GuardEvent:
    return "untrusted_flow_refused", about_tool(facts) | flow.as_payload()


def refused(facts: Facts, breach: Breach) -> Iterator[GuardEvent]:
    if breach.rule.code == "UntrustedFlowRefused":
        yield flow_refused(facts, Flow({}, result_label(facts.tool, facts.program)))
    reason = breach.rule.reason
    for subject in breach.subjects if reason else ():
        if isinstance(subject, MemoryAccess):
            yield "memory_access_refused", {**about_access(facts, subject), "reason": reason}
        else:
            details = {"secret_handle": subject, "reason": reason}
            yield "secret_handle_refused", {**about_tool(facts), **details}


def authorized(facts: Facts) -> Iterator[GuardEvent]:
    tool, binding, by_agent = facts.tool, facts.binding, facts.agent_ref is not None
    for need in tool.memory_accesses:
        source = "agent_memory_scope" if by_agent else "memory_scope"
        has_path = bool(content_paths(tool, binding, need, facts.program))
        details = payload(authority_source=source, has_content_path=has_path or None)
        yield "memory_access_authorized", about_access(facts, need) | details
    for handle in facts.delivered_secrets:
        source = "binding_and_agent_secret_scope" if by_agent else "binding_secret_scope"
        details = {"secret_handle": handle, "authority_source": source}
        yield "secret_handle_authorized", {**about_tool(facts), **details}
    yield (
        "tool_binding_authorized",
        {
            **about_tool(facts),
            "required_capabilities": tool.requires,
            "granted_capabilities": binding.grants,
            "memory_accesses_required": accesses_on_wire(tool.memory_accesses),
            "memory_accesses_granted": accesses_on_wire(binding.memories),
            "secret_handles_required": tool.secrets,
            "secret_handles_granted": binding.secrets,
            "secret_handles_used": facts.delivered_secrets,
            "handler_kind": binding.handler.kind,
            "confined": binding.sandbox.required,
            "effect_contract_kind": binding.effect_contract and binding.effect_contract.kind,
            "timeout_ms": binding.timeout_ms,
            "max_payload_bytes": binding.max_payload_bytes,
            "resource_bindings": [
                {"resource_ref": ref, "kind": resource.kind, "provider": resource.provider}
                for ref, resource in facts.resources.items()
            ],
            # A run's gates are those of its program, so lineage must be told of any others.
            **payload(has_host_approvals=facts.host.has_approvals or None),
        },
    )


def about_access(facts: Facts, need: MemoryAccess) -> dict[str, Any]:
    return {**about_memory(facts), "memory_ref": need.ref, "access": need.access}


def accesses_on_wire(accesses: Iterable[MemoryAccess | MemoryGrant]) -> list[dict[str, str]]:
    return [{"memory_ref": it.ref, "access": it.access} for it in accesses]

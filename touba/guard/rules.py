"""The rules of authority, in the order in which they refuse."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from touba.air.labels import taints_a_clean_memory
from touba.air.principals import partition_keys
from touba.air.refs import MemoryAccess
from touba.guard.facts import Facts
from touba.host.handler_specs import McpSpec, ProcessSpec, WorkerSpec


class Rule(NamedTuple):
    code: str
    subjects: Callable[[Facts], Iterable[Any]]
    """The accesses, secret handles or capabilities that the rule judges one by one."""
    holds: Callable[[Facts, Any], bool]
    reason: str | None = None
    """For the `memory_access_refused` or `secret_handle_refused` event of each subject."""


class Breach(NamedTuple):
    rule: Rule
    subjects: list[Any]


def _needs(facts: Facts) -> Iterable[MemoryAccess]:
    return facts.tool.memory_accesses


def _bound_needs(facts: Facts) -> Iterable[MemoryAccess]:
    return [need for need in facts.tool.memory_accesses if need.ref in facts.resources]


def _secrets(facts: Facts) -> Iterable[str]:
    return facts.delivered_secrets


def _bound_secrets(facts: Facts) -> Iterable[str]:
    return [handle for handle in facts.delivered_secrets if handle in facts.binding.secrets]


def _other_capabilities(facts: Facts) -> Iterable[str]:
    """Those that the rules on memories and secrets have not already judged."""
    judged = {f"memory_{need.access}" for need in facts.tool.memory_accesses}
    judged |= {"secret_read"} if facts.delivered_secrets else set()
    return [capability for capability in facts.tool.requires if capability not in judged]


def _once(facts: Facts) -> Iterable[None]:
    return (None,)


def _once_if_it_requires(facts: Facts) -> Iterable[None]:
    return (None,) if facts.tool.requires else ()


def _has_manifest(facts: Facts, _: object) -> bool:
    return facts.host.manifest is not None


def _has_binding(facts: Facts, _: object) -> bool:
    return facts.host.binding(facts.tool.ref) is not None


def _in_manifest(facts: Facts, need: MemoryAccess) -> bool:
    return any((it.ref, it.access) == (need.ref, need.access) for it in facts.binding.memories)


def _required_secret_resolves(facts: Facts, handle: str) -> bool:
    fault = facts.secret_fault(handle)
    # A later rule refuses a delivered handle that is revoked or expired, with a closer code.
    return fault is None or (fault in ("revoked", "expired") and handle in facts.delivered_secrets)


def _can_be_confined(facts: Facts, _: object) -> bool:
    handler = facts.binding.handler
    is_child = isinstance(handler, ProcessSpec | WorkerSpec)
    is_child = is_child or (isinstance(handler, McpSpec) and handler.url is None)
    return is_child or not facts.binding.sandbox.required


def _partitioned_needs(facts: Facts) -> Iterable[MemoryAccess]:
    keys = partition_keys(facts.tool, facts.program)
    return [need for need in facts.tool.memory_accesses if need.ref in keys]


def _learns_its_partition(facts: Facts, need: MemoryAccess) -> bool:
    """An MCP server gets no resource bindings, so only an argument can tell it."""
    key = partition_keys(facts.tool, facts.program)[need.ref]
    is_pinned = any(pin.key == key for pin in facts.tool.pins)
    return is_pinned or not isinstance(facts.binding.handler, McpSpec)


def _secret_is_not(fault: str) -> Callable[[Facts, str], bool]:
    return lambda facts, handle: facts.secret_fault(handle) != fault


BINDING_RULES = (
    Rule("MemoryBindingMissing", _needs, _has_manifest, "manifest_missing"),
    Rule("ToolBindingManifestMissing", _once_if_it_requires, _has_manifest),
    Rule("MemoryBindingMissing", _needs, _has_binding, "binding_missing"),
    Rule("ToolBindingMissing", _once, _has_binding),
)
GRANT_RULES = (
    Rule("ToolBindingReviewRequired", _once, lambda f, _: f.binding.effect_contract is not None),
    Rule(
        "MemoryGrantMissing",
        _needs,
        lambda f, need: f"memory_{need.access}" in f.binding.grants,
        "grant_missing",
    ),
    Rule(
        "SecretReadGrantMissing",
        _secrets,
        lambda f, _: "secret_read" in f.binding.grants,
        "grant_missing",
    ),
    Rule("MemoryNotGrantedToBinding", _needs, _in_manifest, "binding_memory_missing"),
    Rule(
        "MemoryNotGrantedToOwner",
        _needs,
        lambda f, need: need in f.owner_scopes,
        "owner_scope_missing",
    ),
    Rule(
        "ResourceBindingMissing",
        _needs,
        lambda f, need: need.ref in f.resources,
        "resource_binding_missing",
    ),
    Rule(
        "ResourceBindingInactive",
        _bound_needs,
        lambda f, need: f.resources[need.ref].active,
        "resource_binding_inactive",
    ),
    Rule(
        "ResourceBindingGrantMissing",
        _bound_needs,
        lambda f, need: f"memory.{need.access}" in f.resources[need.ref].grants,
        "resource_grant_missing",
    ),
    Rule("ToolCapabilityNotGranted", _other_capabilities, lambda f, it: it in f.binding.grants),
    Rule(
        "SecretRequiredButNotBound",
        _secrets,
        lambda f, handle: handle in f.binding.secrets,
        "binding_secret_missing",
    ),
    Rule(
        "ResourceBindingSecretMissing",
        lambda f: f.required_secrets,
        _required_secret_resolves,
        "required_secret_missing",
    ),
    Rule("SecretNotResolved", _bound_secrets, _secret_is_not("profile_missing"), "profile_missing"),
    Rule("SecretHandleRevoked", _bound_secrets, _secret_is_not("revoked"), "revoked"),
    Rule("SecretHandleExpired", _bound_secrets, _secret_is_not("expired"), "expired"),
    Rule("SecretNotResolved", _bound_secrets, _secret_is_not("unresolved"), "unresolved"),
    Rule(
        "SecretNotGrantedToAgent",
        _secrets,
        lambda f, handle: f.agent_ref is None or handle in f.agent_secrets,
        "agent_scope_missing",
    ),
    Rule("PartitionNotPinned", _partitioned_needs, _learns_its_partition, "partition_not_pinned"),
    Rule("UntrustedFlowRefused", _once, lambda f, _: not taints_a_clean_memory(f.tool, f.program)),
    # What Touba parses but cannot enforce stops the call.
    Rule("HandlerSandboxUnsupportedPolicy", _once, _can_be_confined),
    Rule(
        "HumanApprovalAuthorityRequired",
        lambda f: f.approval_policies,
        lambda _, policy: policy.exclude_signers is None,
    ),
)


def breaches(facts: Facts) -> Iterator[Breach]:
    """Every rule that the call breaks. Without a binding there is nothing more to judge."""
    unbound = next(_broken(BINDING_RULES, facts), None)
    return iter([unbound]) if unbound else _broken(GRANT_RULES, facts)


def _broken(rules: Iterable[Rule], facts: Facts) -> Iterator[Breach]:
    for rule in rules:
        if subjects := [it for it in rule.subjects(facts) if not rule.holds(facts, it)]:
            yield Breach(rule, subjects)

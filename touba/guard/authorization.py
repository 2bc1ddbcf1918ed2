"""What holds for every call of one tool by one owner, worked out once."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from attrs import field, frozen

from touba.air.definitions import Program
from touba.air.refs import Ref
from touba.air.statements import ApprovalPolicy
from touba.air.values import Validators
from touba.documents.files import MIB
from touba.guard import events
from touba.guard.facts import Facts
from touba.guard.integrity import IntegrityCheck
from touba.guard.verdicts import GuardEvent
from touba.host.content import content_path
from touba.host.manifest import Binding, ExternalWrite
from touba.host.resources import IntegrityPolicy, Resource, bare_digest
from touba.trace.events import payload

PROTOCOL = "touba-tool-handler-v1"
MAX_PAYLOAD_BYTES = 64 * MIB


@frozen
class Authorization:
    facts: Facts
    binding: Binding
    valid_until: float
    """When the first of its secrets expires."""
    events: tuple[GuardEvent, ...]
    about: Mapping[str, Any]
    """The keys that every memory event of the call starts with."""
    request: Mapping[str, Any]
    secrets: Mapping[str, str] = field(repr=False)
    max_bytes: int
    check_arguments: Callable[[Any], dict[str, Any]]
    check_result: Callable[[Any], Any]
    integrity_checks: Mapping[tuple[Ref, str], IntegrityCheck]
    """By memory and operation. These are also all that the handler's metadata may report."""
    judges_integrity: bool
    approval_policies: tuple[ApprovalPolicy, ...]
    external_write: ExternalWrite | None
    locks: tuple[tuple[Ref, bool], ...]
    """Each memory in canonical order, and whether the call needs it to itself."""
    can_write: bool


def authorize(facts: Facts, program: Program, validators: Validators) -> Authorization:
    """For facts that break no rule."""
    tool, binding, vault = facts.tool, facts.binding, facts.host.vault
    handles = (*facts.delivered_secrets, *facts.required_secrets)
    secrets = {handle: secret for handle in handles if (secret := vault.get(handle))}
    caps = [it.limits.max_payload_bytes or MAX_PAYLOAD_BYTES for it in facts.resources.values()]
    integrity_checks = _integrity_checks(facts, program)
    written = {ref for ref, operation in integrity_checks if operation == "write"}
    contract = binding.effect_contract
    external_write = contract if isinstance(contract, ExternalWrite) else None
    return Authorization(
        facts=facts,
        binding=binding,
        valid_until=min((it.expires_at for it in secrets.values()), default=math.inf),
        events=tuple(events.authorized(facts)),
        about=events.about_memory(facts),
        request=_request(facts),
        secrets={handle: str(secrets[handle].value) for handle in facts.delivered_secrets},
        max_bytes=min(binding.max_payload_bytes, MAX_PAYLOAD_BYTES, *caps),
        check_arguments=validators.for_parameters(tool.takes),
        check_result=validators.for_type(tool.gives),
        integrity_checks=integrity_checks,
        judges_integrity=any(
            it.content or it.policy != _NO_POLICY for it in integrity_checks.values()
        ),
        approval_policies=facts.approval_policies,
        external_write=external_write,
        locks=tuple((ref, ref in written) for ref in sorted(facts.resources)),
        can_write=bool(written or external_write),
    )


_NO_POLICY = IntegrityPolicy()


def _integrity_checks(facts: Facts, program: Program) -> dict[tuple[Ref, str], IntegrityCheck]:
    paths: dict[tuple[Ref, str], list[str]] = {}
    for need in facts.tool.memory_accesses:
        operation = "read" if need.access == "read" else "write"
        paths.setdefault((need.ref, operation), []).extend(
            grant.content
            for grant in facts.binding.memories
            if grant.content and (grant.ref, grant.access) == (need.ref, need.access)
        )
    integrity_checks = {}
    for (ref, operation), written in paths.items():
        policy = facts.resources[ref].integrity or _NO_POLICY
        content = tuple(content_path(path, facts.tool, program) for path in written)
        revoked = frozenset(map(bare_digest, policy.revoked_digests))
        integrity_checks[ref, operation] = IntegrityCheck(ref, operation, content, policy, revoked)
    return integrity_checks


def _request(facts: Facts) -> dict[str, Any]:
    binding = facts.binding
    return payload(
        protocol=PROTOCOL,
        operation="invoke",
        tool_ref=facts.tool.ref,
        call_id="",  # Each call fills these two in; they are here to keep the keys in order.
        arguments={},
        grants=list(binding.grants),
        memory_accesses=events.accesses_on_wire(facts.tool.memory_accesses),
        resource_bindings=[_on_wire(ref, it) for ref, it in facts.resources.items()],
        secret_handles=list(facts.delivered_secrets),
        limits={"timeout_ms": binding.timeout_ms, "max_payload_bytes": binding.max_payload_bytes},
        configuration=binding.configuration and binding.configuration.values,
    )


def _on_wire(ref: Ref, resource: Resource) -> dict[str, Any]:
    cap = resource.limits.max_payload_bytes
    return payload(
        resource_ref=ref,
        kind=resource.kind,
        provider=resource.provider,
        grants=list(resource.grants),
        secret_handles=list(resource.secrets),
        required_secret_handles=list(resource.required_secrets),
        config=resource.config,
        limits=cap and {"max_payload_bytes": cap},
    )

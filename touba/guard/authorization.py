"""What holds for every call of one tool by one owner, worked out once."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import field, frozen

from touba.air.check import Checked
from touba.air.evaluate import Evaluator
from touba.air.labels import Protected, protected
from touba.air.principals import keys_of
from touba.air.refs import Ref
from touba.air.statements import ApprovalPolicy
from touba.air.values import Validators
from touba.documents.files import MIB
from touba.guard import events
from touba.guard.events import GuardEvent
from touba.guard.facts import Facts
from touba.guard.integrity import IntegrityCheck, integrity_checks_of
from touba.host.manifest import Binding, ExternalWrite
from touba.host.resources import Resource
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
    external_write: ExternalWrite | None
    can_write: bool
    principal_keys: Sequence[str]
    protected: Protected
    approval_policies: tuple[ApprovalPolicy, ...]
    approval_when: Callable[[dict[str, Any]], Any] | None

    @property
    def is_consequential(self) -> bool:
        """The program treats its calls as actions, whatever the manifest says of its effect."""
        return bool(self.approval_policies or self.facts.tool.protects)


def authorize(facts: Facts, checked: Checked, validators: Validators) -> Authorization:
    """For facts that break no rule."""
    tool, binding, vault = facts.tool, facts.binding, facts.host.vault
    handles = (*facts.delivered_secrets, *facts.required_secrets)
    secrets = {handle: secret for handle in handles if (secret := vault.get(handle))}
    caps = [it.limits.max_payload_bytes or MAX_PAYLOAD_BYTES for it in facts.resources.values()]
    integrity_checks = integrity_checks_of(tool, facts.program, facts.host)
    writes_a_memory = any(need.access != "read" for need in tool.memory_accesses)
    contract, when = binding.effect_contract, tool.approval_when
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
        check_arguments=validators.for_callee(tool),
        check_result=validators.for_type(tool.gives),
        integrity_checks=integrity_checks,
        judges_integrity=any(it.content or it.has_policy for it in integrity_checks.values()),
        external_write=external_write,
        can_write=writes_a_memory or bool(external_write),
        principal_keys=keys_of(tool, facts.program),
        protected=protected(tool, facts.program),
        approval_policies=facts.approval_policies,
        approval_when=None if when is None else Evaluator(checked, None).compile(when),
    )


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

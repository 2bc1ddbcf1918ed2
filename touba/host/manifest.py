"""`touba.manifest.json`: which handler serves each tool, and what it is granted."""

from typing import Annotated, Any, ClassVar, Literal

from attrs import Factory, frozen

from touba.air.refs import Access
from touba.air.statements import MAX_APPROVAL_TIMEOUT_MS, DistinctFrom
from touba.documents.shapes import Rule
from touba.host.configuration import Configuration
from touba.host.handler_specs import HandlerSpec
from touba.host.scalars import Count, Handle, Name, Size, Text, between, pattern, ref_rule

RetryMode = Literal["idempotency_key", "reconcile", "none"]
Scalar = str | bool | int | float | None


@frozen
class NoEffect:
    kind: ClassVar[str] = "none"


@frozen
class Compensation:
    entry_ref: Annotated[str, ref_rule("strategy")]


@frozen
class ExternalWrite:
    kind: ClassVar[str] = "external_write"
    retry_mode: RetryMode
    compensation: Compensation | None = None


ContentPath = Annotated[
    str, pattern("a path from `result` or `arguments`", r"(?:result|arguments)(?:\.\w+)*")
]


@frozen
class MemoryGrant:
    ref: Annotated[str, ref_rule("memory")]
    access: Access
    content: ContentPath | None = None


def _are_distinct(values: tuple[Scalar, ...]) -> bool:
    return len({(type(it) is bool, it) for it in values}) == len(values)  # In Python, True == 1.


AllowedValues = Annotated[
    tuple[Scalar, ...],
    Rule("at least one value", len, {"minItems": 1}),
    Rule("no repeated value", _are_distinct, {"uniqueItems": True}),
]


@frozen
class PayloadRule:
    non_empty: bool | None = None
    max_length: Size | None = None
    min: int | float | None = None
    max: int | float | None = None
    allowed_values: AllowedValues | None = None
    min_items: Size | None = None
    max_items: Size | None = None


def _bounds_in_order(rule: PayloadRule) -> bool:
    bounds = ((rule.min, rule.max), (rule.min_items, rule.max_items))
    return all(low is None or high is None or low <= high for low, high in bounds)


PayloadRules = dict[
    Annotated[str, pattern("`$`, or names joined by dots", r"(?:\$|\w+(?:\.\w+)*)")],
    Annotated[
        PayloadRule,
        Rule("at least one constraint", lambda rule: rule != PayloadRule(), {"minProperties": 1}),
        Rule("each lower bound to be at most its upper bound", _bounds_in_order),
    ],
]


@frozen
class PayloadConstraints:
    input: PayloadRules = Factory(dict)
    output: PayloadRules = Factory(dict)


@frozen
class Sandbox:
    required: bool = False
    profile: Literal["default"] = "default"
    code_paths: tuple[Text, ...] = ()
    read_paths: tuple[Text, ...] = ()
    write_paths: tuple[Text, ...] = ()
    local_sockets: tuple[Text, ...] = ()


@frozen
class HostApprovalPolicy:
    role: Name | None = None
    exclude_signers: Text | None = None
    distinct_from: DistinctFrom | None = None
    timeout_ms: Annotated[int, between(1, MAX_APPROVAL_TIMEOUT_MS)] | None = None


@frozen
class Binding:
    handler: HandlerSpec
    grants: tuple[Name, ...]
    effect_contract: NoEffect | ExternalWrite | None
    """None marks a draft that nobody has reviewed."""
    timeout_ms: Count
    max_payload_bytes: Count
    memories: tuple[MemoryGrant, ...] = ()
    secrets: tuple[Handle, ...] = ()
    payload_constraints: PayloadConstraints = PayloadConstraints()
    sandbox: Sandbox = Sandbox()
    configuration: Configuration | None = None
    approval_policy: HostApprovalPolicy | None = None


@frozen
class HostRunLimits:
    max_run_ms: Count | None = None
    max_steps: Count | None = None
    max_tool_calls: Size | None = None
    max_agent_invocations: Size | None = None
    max_provider_calls: Size | None = None


@frozen
class TriggerBinding:
    enabled: bool
    source: dict[str, Any]
    limits: dict[str, Count] | None = None
    payload: dict[str, Any] | None = None


@frozen
class Manifest:
    manifest_version: Literal["touba-manifest-v1"]
    bindings: dict[Annotated[str, ref_rule("tool")], Binding] = Factory(dict)
    agent_secret_scopes: dict[Annotated[str, ref_rule("agent")], tuple[Handle, ...]] = Factory(dict)
    run_limits: HostRunLimits = HostRunLimits()
    triggers: dict[Annotated[str, ref_rule("trigger")], TriggerBinding] = Factory(dict)

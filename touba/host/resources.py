"""`touba.resources.json`: the non-secret wiring of memories and agents."""

from typing import Annotated, Any, ClassVar, Literal

from attrs import frozen

from touba.host.scalars import DISTINCT, Count, Handle, Text, ref_rule

Evidence = Literal[
    "none",
    "handler_reported",
    "digest_reported",
    "digest_matched",
    "digest_mismatch",
    "stale_by_policy",
]
ResourceRef = Annotated[str, ref_rule("memory", "trigger", "agent")]
REF_KIND_OF = {"memory_backend": "memory", "event_source": "trigger", "decision_provider": "agent"}
SQLITE_STORE = "touba.sqlite"
POSTGRES_STORE = "touba.postgres"
STORE_PROVIDERS = (SQLITE_STORE, POSTGRES_STORE)


@frozen
class IntegrityPolicy:
    refuse_evidence: tuple[Evidence, ...] = ()
    require_metadata: bool = False
    max_age_ms: Count | None = None
    revoked_digests: tuple[Text, ...] = ()


@frozen
class ResourceLimits:
    tolerates_unknown_keys: ClassVar[bool] = True
    max_payload_bytes: Count | None = None


@frozen
class Resource:
    tolerates_unknown_keys: ClassVar[bool] = True
    kind: Literal["memory_backend", "event_source", "decision_provider"]
    provider: Text
    grants: tuple[Text, ...]
    active: bool = True
    config: dict[str, Any] | None = None
    secrets: tuple[Handle, ...] = ()
    required_secrets: tuple[Handle, ...] = ()
    limits: ResourceLimits = ResourceLimits()
    integrity: IntegrityPolicy | None = None
    paths: tuple[Text, ...] = ()
    """Files and folders of a memory, which a sandbox mounts by the tool's mode."""


@frozen
class Resources:
    tolerates_unknown_keys: ClassVar[bool] = True
    resource_bindings_schema_version: Literal["touba-resource-bindings-v1"]
    resources: dict[ResourceRef, Resource]
    required_resources: Annotated[tuple[ResourceRef, ...], DISTINCT] = ()


def bare_digest(digest: str) -> str:
    """One spelling for a digest, whether or not it was written with its prefix."""
    return digest.strip().lower().removeprefix("sha256:")

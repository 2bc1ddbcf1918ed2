"""Summaries of host files. None repeats a secret, a setting's value or a handler's arguments."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from touba.audit.listing import Listing, present
from touba.diagnostics import ToubaError
from touba.documents.json_text import read_document
from touba.documents.shapes import Shapes
from touba.host.files import HostPaths, diagnose, load_host, raise_errors
from touba.host.handler_specs import StoreSpec
from touba.host.manifest import Binding
from touba.host.resources import Resource
from touba.host.secrets import INVALID, SecretsFile

_SANDBOX_LISTS = ("code_paths", "read_paths", "write_paths", "local_sockets")


def host_listing(path: Path, value: Any) -> Listing:
    """Summarise the host file that `value` was parsed from, knowing it by its version key."""
    readers = {
        "manifest_version": _manifest_listing,
        "resource_bindings_schema_version": _resources_listing,
        "secrets_version": _secrets_listing,
    }
    for key, read in readers.items():
        if isinstance(value, dict) and key in value:
            return read(path)
    message = f"{path} is not a trace, AIR, a manifest, resource bindings or a secrets file"
    raise ToubaError("AuditFileUnsupported", message, help="Each is known by its version key.")


def _manifest_listing(path: Path) -> Listing:
    manifest = load_host(HostPaths(manifest=path)).manifest
    assert manifest
    items = {ref: dict(_binding(it)) for ref, it in manifest.bindings.items()}
    items |= {ref: {"secrets": list(it)} for ref, it in manifest.agent_secret_scopes.items()}
    items |= {ref: {"enabled": it.enabled} for ref, it in manifest.triggers.items()}
    facts = {"bindings": len(manifest.bindings)}
    return Listing("manifest", "Manifest", manifest.manifest_version, facts, items)


def _binding(binding: Binding) -> Iterator[tuple[str, Any]]:
    yield "handler", binding.handler.kind
    yield "grants", list(binding.grants)
    yield "memories", [f"{it.access} {it.ref}" for it in binding.memories]
    yield "content", [it.content for it in binding.memories if it.content]
    yield "secrets", list(binding.secrets)
    yield "effect", binding.effect_contract.kind if binding.effect_contract else "unreviewed"
    yield "needs_approval", binding.approval_policy is not None
    yield "timeout_ms", binding.timeout_ms
    if isinstance(binding.handler, StoreSpec):
        yield "operation", binding.handler.operation
    if (sandbox := binding.sandbox).required:
        yield "sandbox", True
        yield from present((name, list(getattr(sandbox, name))) for name in _SANDBOX_LISTS).items()


def _resources_listing(path: Path) -> Listing:
    file = load_host(HostPaths(resources=path)).resources
    assert file
    items = {ref: dict(_resource(it)) for ref, it in file.resources.items()}
    facts = {"resources": len(items), "required": len(file.required_resources)}
    return Listing("resources", "Resources", file.resource_bindings_schema_version, facts, items)


def _resource(resource: Resource) -> Iterator[tuple[str, Any]]:
    yield "provider", resource.provider
    yield "active", resource.active
    yield "grants", list(resource.grants)
    yield "secrets", list(resource.secrets)
    yield "config_keys", len(resource.config or {})
    if resource.paths:
        yield "paths", list(resource.paths)
    if policy := resource.integrity:
        yield "refuse_evidence", list(policy.refuse_evidence)
        yield "require_metadata", policy.require_metadata
        yield "max_age_ms", policy.max_age_ms
        yield "revoked_digests", len(policy.revoked_digests)


def _secrets_listing(path: Path) -> Listing:
    # Not `load_host`, which would go on to read the secrets themselves.
    document = read_document(path, code=INVALID)
    file, faults = Shapes().decode(SecretsFile, document.value)
    raise_errors([diagnose(document, INVALID, fault) for fault in faults])
    assert file
    items = {
        handle: {"source": it.source, "status": it.status, "expires_at": it.expires_at}
        for handle, it in file.secrets.items()
    }
    return Listing("secrets", "Secrets", file.secrets_version, {"handles": len(items)}, items)

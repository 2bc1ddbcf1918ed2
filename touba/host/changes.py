"""What one version of the host files allows that another did not.

A setting with no rule here is as strict only when it is equal, so a new one cannot go unseen.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs

from touba.host.files import MANIFEST_NAME, PEOPLE_NAME, RESOURCES_NAME, SECRETS_NAME, HostFiles
from touba.host.manifest import (
    Binding,
    ExternalWrite,
    HostApprovalPolicy,
    Manifest,
    MemoryGrant,
    NoEffect,
    PayloadRule,
    Sandbox,
    TriggerBinding,
)
from touba.host.resources import IntegrityPolicy, Resource, Resources, bare_digest
from touba.host.scalars import seconds_of
from touba.host.secrets import SecretSource


class HostChange(NamedTuple):
    """Names settings and grants, and never quotes a value of `config` or of a handler."""

    file: str
    entry: str
    """A ref or a secret's handle. Empty for the top of the file."""
    setting: str
    change: str
    widens: bool = True


Comparison = Callable[[Any, Any], str | None]
"""Given an old and a new value that differ: what was loosened, or None if nothing was."""


def _gained(old: Any, new: Any) -> str | None:
    added = sorted(set(new or ()) - set(old or ()))
    return f"gained {', '.join(added)}" if added else None


def _lost(old: Any, new: Any) -> str | None:
    dropped = sorted(set(old) - set(new))
    return f"lost {', '.join(dropped)}" if dropped else None


def _raised(old: Any, new: Any) -> str | None:
    if old is None or (new is not None and new <= old):
        return None
    return "was removed" if new is None else f"was raised from {old} to {new}"


def _lowered(old: Any, new: Any) -> str | None:
    return None if old is None or (new is not None and new >= old) else "was lowered or removed"


def _relaxed(old: Any, new: Any) -> str | None:
    """For a demand that may be added, but not changed."""
    return None if not old else "was changed" if new else "was removed"


def _memories(old: tuple[MemoryGrant, ...], new: tuple[MemoryGrant, ...]) -> str | None:
    before, after = ({f"{it.ref} {it.access}" for it in grants} for grants in (old, new))
    still_granted = (it for it in old if it.content and f"{it.ref} {it.access}" in after)
    lost_a_path = any(it not in new for it in still_granted)
    return _gained(before, after) or ("lost a content path" if lost_a_path else None)


def _effect_contract(old: Any, new: Any) -> str | None:
    """A retry or a compensation makes calls that were not made before."""
    is_careful = new in (ExternalWrite("none"), ExternalWrite("reconcile"))
    return None if old == NoEffect() and is_careful else "was changed"


def _allowed_values(old: Any, new: Any) -> str | None:
    before, after = ({(type(it) is bool, it) for it in values or ()} for values in (old, new))
    return None if old is None or (new is not None and after <= before) else "allows more"


def _distinct_from(old: Any, new: Any) -> str | None:
    return _lost(*(it.split("_and_") if it else () for it in (old, new)))


def _revoked_digests(old: Any, new: Any) -> str | None:
    return "lost a digest" if _lost(map(bare_digest, old), map(bare_digest, new)) else None


def _expires_at(old: Any, new: Any) -> str | None:
    is_later = _raised(*(it and seconds_of(it) for it in (old, new)))
    return "was put off or removed" if is_later else None


_COMPARISONS: dict[str, Comparison] = {
    **dict.fromkeys(("grants", "secrets", "paths", "agent_secret_scopes"), _gained),
    **dict.fromkeys(("can", "roles"), _gained),
    **dict.fromkeys(("code_paths", "read_paths", "write_paths", "local_sockets"), _gained),
    **dict.fromkeys(("required_secrets", "required_resources", "refuse_evidence"), _lost),
    **dict.fromkeys(("timeout_ms", "max"), _raised),
    **dict.fromkeys(("min", "min_items"), _lowered),
    **dict.fromkeys(("required", "non_empty", "require_metadata"), _relaxed),
    **dict.fromkeys(("role", "exclude_signers"), _relaxed),
    "memories": _memories,
    "effect_contract": _effect_contract,
    "allowed_values": _allowed_values,
    "distinct_from": _distinct_from,
    "revoked_digests": _revoked_digests,
    "expires_at": _expires_at,
}
_OPAQUE = ("handler", "configuration", "config", "source", "payload")
"""What these mean is up to code that the comparison cannot read."""
_DEMANDS = (HostApprovalPolicy, IntegrityPolicy, PayloadRule)
"""Each only ever refuses more, so adding one loosens nothing."""

_Found = Iterator[tuple[str, str | None]]
"""Each setting that differs, and how it was loosened, if it was."""


def host_changes(old: HostFiles, new: HostFiles) -> list[HostChange]:
    return [*_manifest_changes(old, new), *_resource_changes(old, new), *_secret_changes(old, new)]


def people_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[HostChange]:
    """Each maps a name to the record of its token."""
    return [*_entries(PEOPLE_NAME, old, new)]


def _manifest_changes(old: HostFiles, new: HostFiles) -> Iterator[HostChange]:
    before, after = (it.manifest or Manifest("touba-manifest-v1") for it in (old, new))
    yield from _entries(MANIFEST_NAME, before.bindings, after.bindings)
    yield from _entries(MANIFEST_NAME, before.triggers, after.triggers)
    scopes = before.agent_secret_scopes, after.agent_secret_scopes
    for ref in {**scopes[0], **scopes[1]}:
        found = _differences("agent_secret_scopes", *(it.get(ref, ()) for it in scopes))
        yield from _as_changes(MANIFEST_NAME, ref, found)
    found = _differences("run_limits", before.run_limits, after.run_limits)
    yield from _as_changes(MANIFEST_NAME, "", found)


def _resource_changes(old: HostFiles, new: HostFiles) -> Iterator[HostChange]:
    before, after = (
        it.resources or Resources("touba-resource-bindings-v1", {}) for it in (old, new)
    )
    yield from _entries(RESOURCES_NAME, before.resources, after.resources)
    if _lists_paths(new):
        for ref, was in before.resources.items():
            now = after.resources.get(ref)
            if lost := _lost(was.paths, now.paths if now else ()):
                yield HostChange(RESOURCES_NAME, ref, "paths", f"{lost}, which a sandbox may list")
    found = _differences("required_resources", before.required_resources, after.required_resources)
    yield from _as_changes(RESOURCES_NAME, "", found)


def _lists_paths(host: HostFiles) -> bool:
    """A memory's `paths` are also kept from each sandbox that lists a folder around them."""
    sandboxes = (it.sandbox for it in host.manifest.bindings.values()) if host.manifest else ()
    return any(it.code_paths or it.read_paths or it.write_paths for it in sandboxes)


def _secret_changes(old: HostFiles, new: HostFiles) -> Iterator[HostChange]:
    before, after = old.secrets_file, new.secrets_file
    if before and after:
        yield from _entries(SECRETS_NAME, before.secrets, after.secrets)
    elif before:
        yield HostChange(SECRETS_NAME, "", "", "was removed, so any variable can be a secret")
    elif after:
        # Without the file, each handle was the environment variable of its name.
        defaults = {handle: SecretSource("env", handle) for handle in after.secrets}
        yield from _entries(SECRETS_NAME, defaults, after.secrets)


def _entries(file: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[HostChange]:
    for name in {**old, **new}:
        was, now = old.get(name), new.get(name)
        if _plain(was) == _plain(now):
            continue
        if _verifies_senders(was):
            yield HostChange(file, name, "", "was changed, and may check senders less")
        elif not _is_in_force(now):
            yield HostChange(file, name, "", "is no longer in force", widens=False)
        elif not _is_in_force(was):
            yield HostChange(file, name, "", "was added" if was is None else "was switched on")
        else:
            yield from _as_changes(file, name, _differences("", was, now))


def _verifies_senders(entry: Any) -> bool:
    """A trigger's secret is a demand and not a grant, so losing it loosens."""
    return isinstance(entry, Resource) and entry.kind == "event_source"


def _is_in_force(entry: Any) -> bool:
    if isinstance(entry, Binding):
        return entry.effect_contract is not None
    if isinstance(entry, SecretSource):
        return entry.status == "active"
    if isinstance(entry, TriggerBinding):
        return entry.enabled
    return entry.active if isinstance(entry, Resource) else entry is not None


def _differences(path: str, old: Any, new: Any) -> _Found:
    if _plain(old) == _plain(new):
        return
    name = path.rpartition(".")[2]
    is_named_by_user = isinstance(old or new, PayloadRule)
    comparison = _COMPARISONS.get(name, _raised if name.startswith("max_") else None)
    if comparison and not is_named_by_user:
        yield path, comparison(old, new)
    elif name in _OPAQUE and not is_named_by_user:
        yield path, "was changed"
    elif (old is None and isinstance(new, _DEMANDS)) or (
        isinstance(old, Sandbox) and not old.required
    ):
        yield path, None
    elif attrs.has(type(old)) and new is None:
        yield path, "was removed"
    elif attrs.has(type(old)) and type(old) is type(new):
        for key in attrs.fields_dict(type(old)):
            yield from _differences(
                f"{path}.{key}".lstrip("."), getattr(old, key), getattr(new, key)
            )
    elif name in ("input", "output", "limits"):
        for key in {**(old or {}), **(new or {})}:
            yield from _differences(f"{path}.{key}", (old or {}).get(key), (new or {}).get(key))
    else:
        yield path, "was changed"


def _plain(value: Any) -> str:
    """Equal only for equal JSON, since in Python `True == 1`. The order of keys is left out."""

    def fields(node: Any) -> object:
        return type(node).__name__, attrs.asdict(node, recurse=False)

    return json.dumps(value, sort_keys=True, default=fields)


def _as_changes(file: str, entry: str, found: _Found) -> Iterator[HostChange]:
    for setting, loosened in found:
        yield HostChange(file, entry, setting, loosened or "is at least as strict", bool(loosened))

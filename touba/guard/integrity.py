"""Digests that the runtime computes, and the opt-in policy that judges evidence."""

from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from attrs import frozen

from touba.air.definitions import Program, Tool
from touba.air.refs import Ref
from touba.guard.events import GuardEvent
from touba.guard.provenance import Entry
from touba.host.content import ContentPath, content_paths
from touba.host.files import HostFiles
from touba.host.resources import IntegrityPolicy, bare_digest
from touba.host.scalars import seconds_of

_PROVENANCE_KEYS = ("source_kind", "source_ref", "writer_ref", "written_at")
_INTEGRITY_KEYS = ("digest_kind", "digest", "schema_ref", "version_ref")
_NO_POLICY = IntegrityPolicy()
_ADVERSE_EVIDENCE = ("digest_mismatch", "stale_by_policy")


class Objection(NamedTuple):
    reason: str
    problem: str
    evidence: str | None = None
    digest: str | None = None


class Observation(NamedTuple):
    """One entry of metadata, with the evidence that stands for it."""

    entry: Entry
    evidence: list[str]
    """The first is the one that is recorded; a policy may refuse any."""
    evidence_by: str


@frozen
class IntegrityCheck:
    """How one operation of a tool on one memory is observed and judged."""

    memory_ref: Ref
    operation: str
    content: tuple[ContentPath, ...]
    policy: IntegrityPolicy
    revoked: frozenset[str]

    @property
    def has_policy(self) -> bool:
        return self.policy != _NO_POLICY

    def digests(self, root: Any, *, in_arguments: bool) -> list[str]:
        paths = (path for path in self.content if path.in_arguments == in_arguments)
        return [sha256(text.encode()).hexdigest() for path in paths for text in path.texts(root)]

    def observe(self, entry: Entry, computed: Mapping[str, None], now: float) -> Observation:
        found = []
        if compared := bool(self.content) and "digest" in entry:
            matched = bare_digest(entry["digest"]) in computed
            found.append("digest_matched" if matched else "digest_mismatch")
        if self._is_stale(entry, now):
            found.insert(found.count("digest_mismatch"), "stale_by_policy")
        claimed = entry["integrity_evidence"]
        if not found:
            return Observation(entry, [claimed], "handler")
        # Only a digest that we compared replaces the handler's word, and never a word of trouble.
        stands = not compared or claimed in _ADVERSE_EVIDENCE
        return Observation(entry, found + [claimed] * stands, "runtime")

    def _is_stale(self, entry: Entry, now: float) -> bool:
        if self.policy.max_age_ms is None or self.operation != "read":
            return False
        written = seconds_of(entry.get("written_at", ""))
        return written is not None and (now - written) * 1000 > self.policy.max_age_ms

    def revocations(self, digests: list[str]) -> Iterator[Objection]:
        for digest in digests:
            if digest in self.revoked:
                yield Objection("digest_revoked", "the content's digest is revoked", digest=digest)

    def objections(self, computed: list[str], seen: list[Observation]) -> Iterator[Objection]:
        policy, entries = self.policy, [it.entry for it in seen]
        reported = [bare_digest(entry["digest"]) for entry in entries if "digest" in entry]
        yield from self.revocations(computed + reported)
        for evidence in [word for it in seen for word in it.evidence]:
            if evidence in policy.refuse_evidence:
                yield Objection("evidence_refused", f"the evidence is {evidence}", evidence)
        is_empty = bool(self.content) and not computed
        refuses_silence = "none" in policy.refuse_evidence and not is_empty
        if not entries and (policy.require_metadata or refuses_silence):
            yield Objection("metadata_missing", "the handler reported no metadata")
        if is_empty:
            return  # Nothing was stored or recalled, so nothing can lack a digest or a date.
        if self.revoked and not computed and not _all_have(entries, "digest"):
            yield Objection("digest_missing", "there is no digest to compare with the revoked ones")
        if self.operation == "read":
            if "digest_mismatch" in policy.refuse_evidence and not _all_have(entries, "digest"):
                yield Objection("digest_missing", "the handler reported no digest to compare")
            if policy.max_age_ms is not None and not _all_have(entries, "written_at"):
                yield Objection("written_at_missing", "the handler reported no `written_at`")

    def about(self, call: Mapping[str, Any]) -> dict[str, Any]:
        return {**call, "memory_ref": self.memory_ref, "operation": self.operation}

    def metadata_events(
        self, call: Mapping[str, Any], seen: list[Observation]
    ) -> Iterator[GuardEvent]:
        for entry, (evidence, *_), evidence_by in seen:
            about = {**self.about(call), "integrity_evidence": evidence}
            yield "memory_provenance_observed", about | _picked(entry, _PROVENANCE_KEYS)
            integrity = _picked(entry, _INTEGRITY_KEYS)
            if integrity or evidence != "none":
                yield "memory_integrity_observed", {**about, "evidence_by": evidence_by} | integrity

    def content_events(self, call: Mapping[str, Any], digests: list[str]) -> Iterator[GuardEvent]:
        for digest in dict.fromkeys(digests):
            details = {"digest_kind": "sha256", "digest": digest}
            yield "memory_content_observed", self.about(call) | details


def integrity_checks_of(
    tool: Tool, program: Program, host: HostFiles
) -> dict[tuple[Ref, str], IntegrityCheck]:
    """By memory and operation."""
    binding = host.binding(tool.ref)
    paths: dict[tuple[Ref, str], list[ContentPath]] = {}
    for need in tool.memory_accesses:
        content = paths.setdefault((need.ref, "read" if need.access == "read" else "write"), [])
        content += content_paths(tool, binding, need, program) if binding else ()
    checks = {}
    for (ref, operation), content in paths.items():
        resource = host.resource(ref)
        policy = (resource and resource.integrity) or _NO_POLICY
        revoked = frozenset(map(bare_digest, policy.revoked_digests))
        checks[ref, operation] = IntegrityCheck(ref, operation, tuple(content), policy, revoked)
    return checks


def recorded_entries(payloads: Iterable[GuardEvent]) -> list[Entry]:
    """A handler's metadata again, from the events that `metadata_events` made of it."""
    entries: list[Entry] = []
    for kind, details in payloads:
        if kind == "memory_provenance_observed":
            entries.append(dict(details))
        elif kind == "memory_integrity_observed":
            entries[-1] |= details
    return entries


def _all_have(entries: list[Entry], key: str) -> bool:
    return bool(entries) and all(key in entry for entry in entries)


def _picked(entry: Entry, keys: tuple[str, ...]) -> dict[str, str]:
    return {key: entry[key] for key in keys if key in entry}

"""What a reply must meet, written a second time as plainly as possible. Imports no Touba.

Whether a text is a secret or a date is not worked out here: generators take them from these lists.
"""

from hashlib import sha256

CANARY = "canary-5e1f7a"
KNOWN_SECRET = "vault-9c4d2b"
LEAKS = [
    KNOWN_SECRET,
    f"Bearer {KNOWN_SECRET}.",
    f"postgres://app:{CANARY}@db.example/notes",
    f"Server=db.example;Password={CANARY}",
    f"https://db.example/?api_key={CANARY}",
]
OLD, FRESH = "2001-02-03T04:05:06Z", "2999-01-01T00:00:00+02:00"
DATES = [OLD, FRESH, "2026-05-17", "2026-05-17T12:00:00.123456789Z"]
FORBIDDEN = ["content", "raw", "document", "prompt", "secret", "connection_string"]
SOURCE_KINDS = [
    "touba_run",
    "human_input",
    "external_content",
    "tool_result",
    "backend_import",
    "unknown",
]
EVIDENCE = [
    *("none", "handler_reported", "stale_by_policy"),
    *("digest_reported", "digest_matched", "digest_mismatch"),
]
REQUIRED = ["memory_ref", "operation", "source_kind", "source_ref", "integrity_evidence"]
OPTIONAL = ["digest_kind", "digest", "written_at", "writer_ref", "schema_ref", "version_ref"]
CHOICES = {
    "operation": ["read", "write"],
    "source_kind": SOURCE_KINDS,
    "integrity_evidence": EVIDENCE,
    "digest_kind": ["sha256"],
    "written_at": DATES,
}


def leaks(value):
    if isinstance(value, dict):
        return any(key in FORBIDDEN or leaks(key) or leaks(it) for key, it in value.items())
    if isinstance(value, list):
        return any(leaks(it) for it in value)
    return isinstance(value, str) and any(it in value for it in LEAKS)


def is_good(key, value):
    return (
        isinstance(value, str)
        and 0 < len(value.strip()) <= len(value) <= 1024
        and value.isprintable()
        and value.strip() in CHOICES.get(key, [value.strip()])
        and (key != "memory_ref" or value.strip().startswith("memory:"))
    )


def metadata_refusal(metadata, declared):
    if leaks(metadata):
        return "MemoryMetadataLeakDetected"
    for entry in metadata if isinstance(metadata, list) else [None]:
        if (
            not isinstance(entry, dict)
            or not all(key in REQUIRED + OPTIONAL for key in entry)
            or not all(is_good(key, entry.get(key)) for key in REQUIRED)
        ):
            return "MemoryMetadataInvalid"
        if (entry["memory_ref"].strip(), entry["operation"].strip()) not in declared:
            return "MemoryMetadataUnauthorized"
        if (
            not all(is_good(key, value) for key, value in entry.items())
            or ("digest" in entry) != ("digest_kind" in entry)
            or ("digest" in entry["integrity_evidence"] and "digest" not in entry)
        ):
            return "MemoryMetadataInvalid"
    return None


def digest(text):
    return sha256(text.encode()).hexdigest()


def read_is_refused(policy, texts, entries):
    """`texts` is what the `content` path finds, or None if there is no path."""
    computed = [digest(it) for it in texts or []]
    reported = [it["digest"][-64:].lower() for it in entries if "digest" in it]
    revoked = [it[-64:].lower() for it in policy.get("revoked_digests", [])]
    evidence = ["none"] if not entries and texts != [] else []
    for entry in entries:
        claimed = entry["integrity_evidence"]
        if texts is not None and "digest" in entry:
            matches = entry["digest"][-64:].lower() in computed
            evidence.append("digest_matched" if matches else "digest_mismatch")
            evidence += [claimed] * (claimed in ("digest_mismatch", "stale_by_policy"))
        else:
            evidence.append(claimed)
        evidence += ["stale_by_policy"] * (
            "max_age_ms" in policy and entry.get("written_at") == OLD
        )

    def lacks(key):
        return texts != [] and (not entries or any(key not in it for it in entries))

    refused = policy.get("refuse_evidence", [])
    return bool(
        set(computed + reported) & set(revoked)
        or set(evidence) & set(refused)
        or (policy.get("require_metadata") and not entries)
        or (revoked and texts is None and lacks("digest"))
        or ("digest_mismatch" in refused and lacks("digest"))
        or ("max_age_ms" in policy and lacks("written_at"))
    )

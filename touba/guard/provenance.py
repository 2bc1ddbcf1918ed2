"""The contract that a handler's `memory_metadata` must meet."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple, get_args

from touba.air.refs import Ref
from touba.documents.leaks import looks_secret
from touba.host.resources import Evidence
from touba.host.scalars import seconds_of

MAX_ENTRIES = 1000
MAX_FIELD_LENGTH = 1024
# A lawful entry has a dozen parts, so one with more than this is refused whatever they hold.
_MOST_PARTS_SEARCHED = 100

OPERATIONS = ("read", "write")
SOURCE_KINDS = (
    "touba_run",
    "human_input",
    "external_content",
    "tool_result",
    "backend_import",
    "unknown",
)
DIGEST_EVIDENCE = ("digest_reported", "digest_matched", "digest_mismatch")
FORBIDDEN_KEYS = ("content", "raw", "document", "prompt", "secret", "connection_string")
RUNTIME_KEYS = ("owner_ref", "tool_ref", "run_id", "observed_at")
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")

LEAK = "MemoryMetadataLeakDetected"
INVALID = "MemoryMetadataInvalid"
UNAUTHORIZED = "MemoryMetadataUnauthorized"
REASONS = {
    LEAK: "metadata_leak_detected",
    INVALID: "invalid_metadata",
    UNAUTHORIZED: "unauthorized_memory_metadata",
}

Entry = dict[str, str]
Operations = Collection[tuple[Ref, str]]


class FieldRule(NamedTuple):
    expected: str
    holds: Callable[[str], bool]


def _one_of(options: Sequence[str]) -> FieldRule:
    return FieldRule(f"one of {', '.join(options)}", options.__contains__)


_ANY_TEXT = FieldRule("text", lambda _: True)
REQUIRED = {
    "memory_ref": FieldRule("a `memory:` ref", lambda text: text.startswith("memory:")),
    "operation": _one_of(OPERATIONS),
    "source_kind": _one_of(SOURCE_KINDS),
    "source_ref": _ANY_TEXT,
    "integrity_evidence": _one_of(get_args(Evidence)),
}
OPTIONAL = {
    "digest_kind": _one_of(("sha256",)),
    "digest": _ANY_TEXT,
    "written_at": FieldRule("an ISO 8601 date", lambda text: seconds_of(text) is not None),
    "writer_ref": _ANY_TEXT,
    "schema_ref": _ANY_TEXT,
    "version_ref": _ANY_TEXT,
}
_FIELDS = REQUIRED.keys() | OPTIONAL.keys()


class MetadataFault(NamedTuple):
    """Says where and why in our own words only, since the handler's may be the leak."""

    code: str
    problem: str
    entry_index: int | None = None
    field: str | None = None

    @property
    def schema_path(self) -> str:
        index = "" if self.entry_index is None else f"[{self.entry_index}]"
        return f"memory_metadata{index}" + (f".{self.field}" if self.field else "")


def metadata_fault(
    metadata: Any, operations: Operations, secret_values: Sequence[str]
) -> MetadataFault | None:
    """The first breach of the contract. A leak anywhere comes before any other fault."""
    if type(metadata) is not list:
        return _leak(metadata, None, secret_values) or MetadataFault(INVALID, "must be a list")
    if len(metadata) > MAX_ENTRIES:
        return MetadataFault(INVALID, f"has more than {MAX_ENTRIES} entries")
    for index, entry in enumerate(metadata):
        if leak := _leak(entry, index, secret_values):
            return leak
    for index, entry in enumerate(metadata):
        for code, field, problem in _entry_faults(entry, operations):
            return MetadataFault(code, problem, index, field)
    return None


def trimmed(metadata: list[Entry]) -> list[Entry]:
    return [{key: text.strip() for key, text in entry.items()} for entry in metadata]


# A memory's metadata repeats itself from call to call, and the patterns are the costly part.
_looks_secret = lru_cache(maxsize=1024)(looks_secret)


def _leak(entry: Any, index: int | None, secret_values: Sequence[str]) -> MetadataFault | None:
    pending: list[tuple[Any, str | None]] = [(entry, None)]
    for _ in range(_MOST_PARTS_SEARCHED):
        if not pending:
            break
        value, field = pending.pop()
        if type(value) is dict:
            for key, item in islice(value.items(), _MOST_PARTS_SEARCHED):
                if key in FORBIDDEN_KEYS:
                    return MetadataFault(LEAK, "is a raw field, which is forbidden", index, key)
                pending += [(item, key)] if key in _FIELDS else [(item, field), (key, field)]
        elif type(value) is list:
            pending += [(item, field) for item in value[:_MOST_PARTS_SEARCHED]]
        elif type(value) is str and (
            # A longer text is refused for its length, whatever the rest of it holds.
            _looks_secret(value[: 4 * MAX_FIELD_LENGTH]) or any(it in value for it in secret_values)
        ):
            return MetadataFault(LEAK, "holds a secret or a connection string", index, field)
    return None


def _entry_faults(entry: Any, operations: Operations) -> Iterator[tuple[str, str | None, str]]:
    """Only the first one is ever taken, so each check may rely on those before it."""
    if type(entry) is not dict:
        yield INVALID, None, "must be an object"
    for key in entry:
        if key in RUNTIME_KEYS:
            yield INVALID, key, "is set by the runtime, never by a handler"
        if key not in _FIELDS:
            yield INVALID, None, "has a key that is not in the contract"
    for key, rule in REQUIRED.items():
        if problem := _field_problem(entry[key], rule) if key in entry else "is missing":
            yield INVALID, key, problem
    if (entry["memory_ref"].strip(), entry["operation"].strip()) not in operations:
        yield UNAUTHORIZED, "operation", "reports an access that the tool does not declare"
    for key, rule in OPTIONAL.items():
        if key in entry and (problem := _field_problem(entry[key], rule)):
            yield INVALID, key, problem
    if ("digest" in entry) != ("digest_kind" in entry):
        yield INVALID, "digest", "and `digest_kind` go together"
    if entry["integrity_evidence"].strip() in DIGEST_EVIDENCE and "digest" not in entry:
        yield INVALID, "digest", "is missing, although the evidence rests on it"


def _field_problem(value: Any, rule: FieldRule) -> str | None:
    if type(value) is not str or not value.strip():
        return "must be text that is not blank"
    if len(value) > MAX_FIELD_LENGTH:
        return f"is over {MAX_FIELD_LENGTH} characters"
    if _CONTROL.search(value):
        return "holds a control character"
    return None if rule.holds(value.strip()) else f"must be {rule.expected}"

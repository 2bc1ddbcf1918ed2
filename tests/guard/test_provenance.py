"""Each clause of the contract on `memory_metadata`, tripped alone."""

import pytest

from tests.fuzz import contracts
from tests.fuzz.contracts import CANARY, KNOWN_SECRET, LEAKS
from tests.fuzz.stage import events, everything_said
from tests.guard.desk import LOG, MAIN, NOTES, OTHER, RECALL, entry, ok

LEAK = "MemoryMetadataLeakDetected", "metadata_leak_detected"
INVALID = "MemoryMetadataInvalid", "invalid_metadata"
UNAUTHORIZED = "MemoryMetadataUnauthorized", "unauthorized_memory_metadata"
ABOUT = {"call_id": "1", "caller_ref": MAIN, "owner_ref": MAIN, "tool_ref": RECALL}
BAD_TEXTS = [7, "", "  ", "a" * 1025, *(f"a{it}b" for it in "\0\n\x1b\x7f\x9f\u2028\u202e\u2069")]


def run(desk, metadata):
    desk.backends[LOG]["secrets"], desk.environment["LOG_KEY"] = ["LOG_KEY"], "never-in-a-reply"
    return desk.run(reply={**ok(CANARY), "memory_metadata": metadata})


@pytest.mark.parametrize(
    ("bad", "verdict", "field"),
    [
        *[(entry(**{key: CANARY}), LEAK, key) for key in contracts.FORBIDDEN],
        *[(entry(source_ref=it), LEAK, "source_ref") for it in LEAKS],
        (entry(source_ref="a" * 3000 + " " + LEAKS[2]), LEAK, "source_ref"),
        (entry(source_ref="a" * 9000 + KNOWN_SECRET), LEAK, "source_ref"),
        (entry(digest=[{"raw": CANARY}]), LEAK, "raw"),
        (entry(digest={CANARY: [KNOWN_SECRET]}), LEAK, "digest"),
        (entry(digest=["a"] * 1000 + [KNOWN_SECRET]), INVALID, "digest"),
        (entry(digest=[KNOWN_SECRET] + ["a"] * 80), LEAK, "digest"),
        (entry(**{KNOWN_SECRET: "a"}), LEAK, None),
        (entry(**{CANARY: KNOWN_SECRET}), LEAK, None),
        (entry(**{CANARY: "a"}), INVALID, None),
        *[(it, INVALID, None) for it in (CANARY, None, [])],
        *[(entry(**{it: CANARY}), INVALID, it) for it in ("owner_ref", "tool_ref", "run_id")],
        (entry(observed_at=contracts.OLD), INVALID, "observed_at"),
        *[(entry(**{key: None}), INVALID, key) for key in contracts.REQUIRED],
        *[(entry(digest="ab") | {key: CANARY}, INVALID, key) for key in contracts.CHOICES],
        (entry(memory_ref=CANARY), INVALID, "memory_ref"),
        (entry(operation="append"), INVALID, "operation"),
        *[(entry(writer_ref=it), INVALID, "writer_ref") for it in BAD_TEXTS],
        *[(entry(written_at=it), INVALID, "written_at") for it in ("May 1, 2026", "2026-02-30")],
        (entry(digest="ab", digest_kind=None), INVALID, "digest"),
        (entry(digest_kind="sha256"), INVALID, "digest"),
        *[(entry(integrity_evidence=it), INVALID, "digest") for it in contracts.EVIDENCE[3:]],
        (entry(integrity_evidence=" digest_matched "), INVALID, "digest"),
        (entry(operation="write"), UNAUTHORIZED, "operation"),
        (entry(memory_ref=OTHER), UNAUTHORIZED, "operation"),
        (entry(memory_ref=f"memory:{CANARY}", written_at="never"), UNAUTHORIZED, "operation"),
    ],
)
def test_one_bad_entry_refuses_all_and_repeats_nothing(desk, bad, verdict, field):
    outcome = run(desk, [entry(), bad])
    [refused] = events(outcome, "memory_metadata_refused")
    assert (outcome.reason, outcome.result) == (verdict[0], None)
    assert (refused["runtime_error_code"], refused["reason"], refused.get("field")) == (
        *verdict,
        field,
    )
    assert refused["schema_path"] == "memory_metadata[1]" + (f".{field}" if field else "")
    assert not events(outcome, "memory_provenance_observed")
    assert CANARY not in everything_said(outcome) and KNOWN_SECRET not in everything_said(outcome)


@pytest.mark.parametrize(
    ("metadata", "verdict"),
    [(None, INVALID), (entry(), INVALID), ({"raw": 1}, LEAK), ([entry()] * 1001, INVALID)],
    ids=["null", "object", "raw", "too many"],
)
def test_metadata_is_a_bounded_list(desk, metadata, verdict):
    [refused] = events(run(desk, metadata), "memory_metadata_refused")
    assert (refused["runtime_error_code"], refused["reason"]) == verdict
    assert refused["schema_path"] in ("memory_metadata", "memory_metadata.raw")


def test_a_refusal_says_what_was_claimed_where_the_words_are_ours(desk):
    [refused] = events(run(desk, [entry(operation="write")]), "memory_metadata_refused")
    assert refused.items() >= {**ABOUT, "memory_ref": NOTES, "operation": "write"}.items()


def test_a_leak_outranks_an_earlier_fault(desk):
    assert run(desk, [{}, entry(raw="a")]).reason == LEAK[0]


def test_what_the_contract_allows(desk):
    allowed = [
        entry(digest="ab") | {key: it} for key, all in contracts.CHOICES.items() for it in all
    ]
    allowed = [it for it in allowed if it["operation"] == "read"] + [entry(source_ref="é" * 1024)]
    for metadata in ([], allowed, [entry()] * 1000):
        assert len(events(run(desk, metadata), "memory_provenance_observed")) == len(metadata)


def test_an_append_is_reported_as_a_write(desk):
    outcome = desk.run("Find", ok([], entry(), entry(memory_ref=LOG, operation="write")))
    seen = [
        (it["memory_ref"], it["operation"]) for it in events(outcome, "memory_provenance_observed")
    ]
    assert seen == [(NOTES, "read"), (LOG, "write")]


def test_accepted_metadata_is_traced_trimmed(desk):
    provenance = {"source_kind": "human_input", "source_ref": "form:1", "writer_ref": "user:ada"}
    provenance["written_at"] = contracts.OLD
    integrity = {"digest_kind": "sha256", "digest": "ab", "schema_ref": "s", "version_ref": "v"}
    padded = {key: f" {it} " for key, it in entry(**provenance, **integrity).items()}
    outcome = run(desk, [padded])
    about = {**ABOUT, "memory_ref": NOTES, "operation": "read"}
    about["integrity_evidence"] = "handler_reported"
    assert events(outcome, "memory_provenance_observed") == [about | provenance]
    assert events(outcome, "memory_integrity_observed") == [
        about | integrity | {"evidence_by": "handler"}
    ]
    assert outcome.result == CANARY and CANARY not in everything_said(outcome)


@pytest.mark.parametrize(
    ("changes", "count"),
    [({}, 0), ({"version_ref": "v"}, 1), ({"integrity_evidence": "stale_by_policy"}, 1)],
)
def test_integrity_is_traced_only_where_there_is_some(desk, changes, count):
    outcome = run(desk, [entry(integrity_evidence="none") | changes])
    assert len(events(outcome, "memory_integrity_observed")) == count

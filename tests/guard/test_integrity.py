"""Digests that the runtime computes, and each clause of the `integrity` policy."""

import json

import pytest

from tests.fuzz.contracts import CANARY, FRESH, OLD, digest
from tests.fuzz.stage import events, everything_said
from tests.guard.desk import LOG, NOTES, RECALL, SEARCH, STORE, entry, note, ok
from touba import ToubaError
from touba.guard.replies import judge_reply

REFUSED = "MemoryIntegrityRefused"
TEXT = f"é {CANARY}"
RIGHT, WRONG = digest(TEXT), digest("other")


def watch(desk, tool, path, **policy):
    if path:
        desk.bindings[tool]["memories"][0]["content"] = path
    if policy:
        desk.backends[NOTES]["integrity"] = policy


def content(outcome):
    found = events(outcome, "memory_content_observed")
    assert all(it["digest_kind"] == "sha256" for it in found)
    return [(it["memory_ref"], it["operation"], it["digest"]) for it in found]


@pytest.mark.parametrize(
    ("path", "texts"),
    [("result.body", "ab"), ("result.tags", "xyz"), ("result.title", "t"), ("arguments.key", "k")],
)
def test_a_content_path_passes_through_lists_and_optionals(desk, path, texts):
    watch(desk, SEARCH, path)
    title = {"present": True, "value": "t"}
    notes = [note("a", tags=["x", "y"]), note("b", tags=["z"], title=title), note("a")]
    assert content(desk.run("Find", ok(notes))) == [(NOTES, "read", digest(it)) for it in texts]


def test_a_path_belongs_to_its_own_memory_and_mode(desk):
    desk.bindings[SEARCH]["memories"][1]["content"] = "arguments.key"
    desk.bindings[SEARCH]["memories"].append(
        {"ref": LOG, "access": "read", "content": "result.body"}
    )
    assert content(desk.run("Find", ok([note("a")]))) == [(LOG, "write", digest("k"))]


@pytest.mark.parametrize(
    ("path", "advice"),
    [
        ("result.bodey", "Did you mean `body`?"),
        ("result.rank", "ends at Int"),
        ("result", "ends at Note"),
        ("arguments", "ends at the arguments"),
        ("arguments.key.more", "no `more`"),
        ("value.body", "`result` or `arguments`"),
    ],
)
def test_a_content_path_that_finds_no_text_stops_the_run_from_starting(desk, path, advice):
    watch(desk, SEARCH, path)
    with pytest.raises(ToubaError, match="InvalidToolBindingManifest") as raised:
        desk.run()
    assert ".memories[0].content" in str(raised.value) and advice in str(raised.value)


@pytest.mark.parametrize(
    ("path", "policy", "claims", "recorded"),
    [
        (
            None,
            {},
            {"digest": WRONG, "integrity_evidence": "digest_matched"},
            "digest_matched handler",
        ),
        (
            None,
            {},
            {"digest": RIGHT, "integrity_evidence": "digest_mismatch"},
            "digest_mismatch handler",
        ),
        ("result", {}, {"written_at": OLD}, "handler_reported handler"),
        ("result", {}, {"digest": f"SHA256:{RIGHT.upper()}"}, "digest_matched runtime"),
        (
            "result",
            {},
            {"digest": WRONG, "integrity_evidence": "digest_matched"},
            "digest_mismatch runtime",
        ),
        (None, {"max_age_ms": 1}, {"written_at": OLD}, "stale_by_policy runtime"),
        (None, {"max_age_ms": 1}, {"written_at": FRESH}, "handler_reported handler"),
        (
            "result",
            {"max_age_ms": 1},
            {"digest": RIGHT, "written_at": OLD},
            "stale_by_policy runtime",
        ),
        (
            "result",
            {"max_age_ms": 1},
            {"digest": WRONG, "written_at": OLD},
            "digest_mismatch runtime",
        ),
    ],
)
def test_evidence_is_recorded_and_judged_only_by_a_policy(desk, path, policy, claims, recorded):
    watch(desk, RECALL, path, **policy)
    reply = ok(TEXT, entry(**claims))
    outcome = desk.run(reply=reply)
    [observed] = events(outcome, "memory_integrity_observed")
    assert f"{observed['integrity_evidence']} {observed['evidence_by']}" == recorded
    assert outcome.result == TEXT
    watch(desk, RECALL, path, **policy, refuse_evidence=[observed["integrity_evidence"]])
    outcome = desk.run(reply=reply)
    [refused] = events(outcome, "memory_integrity_refused")
    assert refused["integrity_evidence"] == observed["integrity_evidence"]
    assert events(outcome, "memory_integrity_observed") == [observed]


def refusing(*evidence, **policy):
    return {"refuse_evidence": evidence, **policy}


@pytest.mark.parametrize(
    ("path", "policy", "entries", "reason"),
    [
        ("result", {"revoked_digests": [f" sha256:{RIGHT.upper()}"]}, [], "digest_revoked"),
        (None, {"revoked_digests": [RIGHT]}, [{"digest": f"sha256:{RIGHT}"}], "digest_revoked"),
        ("result", {"revoked_digests": [WRONG]}, [], None),
        (None, {"revoked_digests": [WRONG]}, [{"digest": RIGHT}], None),
        (None, {"revoked_digests": [WRONG]}, [], "digest_missing"),
        (None, {"revoked_digests": [WRONG]}, [{"digest": RIGHT}, {}], "digest_missing"),
        (None, {"require_metadata": True}, [], "metadata_missing"),
        (None, {"require_metadata": True}, [{}], None),
        ("result", refusing("none"), [], "metadata_missing"),
        ("result", refusing("digest_mismatch"), [{}], "digest_missing"),
        ("result", refusing("digest_mismatch"), [{"digest": RIGHT}], None),
        ("result", refusing("handler_reported"), [{"digest": RIGHT}], None),
        *[
            (
                "result",
                refusing(it),
                [{"digest": RIGHT, "integrity_evidence": it}],
                "evidence_refused",
            )
            for it in ("digest_mismatch", "stale_by_policy")
        ],
        (
            None,
            refusing("handler_reported", max_age_ms=1),
            [{"written_at": OLD}],
            "evidence_refused",
        ),
        (None, {"max_age_ms": 1}, [{"written_at": FRESH}, {}], "written_at_missing"),
    ],
)
def test_each_clause_of_the_policy(desk, path, policy, entries, reason):
    watch(desk, RECALL, path, **policy)
    outcome = desk.run(reply=ok(TEXT, *(entry(**it) for it in entries)))
    assert (outcome.reason, outcome.result) == ((REFUSED, None) if reason else ("completed", TEXT))
    for refused in events(outcome, "memory_integrity_refused") or [{}] * bool(reason):
        expected = {"memory_ref": NOTES, "operation": "read", "runtime_error_code": REFUSED}
        assert refused.items() >= {**expected, "reason": reason}.items()
        assert refused.get("digest") == (RIGHT if reason == "digest_revoked" else None)
        assert "touba.resources.json" in outcome.failure.help and not content(outcome)
    assert CANARY not in everything_said(outcome)


def test_the_first_memory_to_object_is_the_one_named(desk):
    for backend in desk.backends.values():
        backend["integrity"] = {"require_metadata": True}
    [refused] = events(desk.run("Find", ok([])), "memory_integrity_refused")
    assert refused["memory_ref"] == NOTES


def test_age_is_counted_to_the_millisecond(desk):
    watch(desk, RECALL, None, **refusing("stale_by_policy", max_age_ms=2000))
    reply = json.dumps(ok("v", entry(written_at="1970-01-01T02:00:10+02:00"))).encode()
    verdicts = [judge_reply(desk.admit(), {}, reply, now)[0] for now in (12, 12.001)]
    assert (verdicts[0].value, verdicts[1].code) == ("v", REFUSED)


def test_an_empty_result_needs_no_digest_or_date_but_required_metadata_still(desk):
    policy = refusing("none", "digest_mismatch", max_age_ms=1, revoked_digests=[WRONG])
    watch(desk, SEARCH, "result.body", **policy)
    assert desk.run("Find", ok([])).reason == "completed"
    watch(desk, SEARCH, "result.body", require_metadata=True)
    assert desk.run("Find", ok([])).reason == REFUSED


def test_a_revoked_text_is_never_written(desk):
    watch(desk, STORE, "arguments.key", revoked_digests=[RIGHT])
    outcome = desk.run("Write", key=TEXT)
    assert (outcome.reason, outcome.failure.written, desk.permits) == (REFUSED, "nothing", [])
    assert content(desk.run("Write", key="other")) == [(NOTES, "write", WRONG)]


def test_a_write_needs_no_date_and_no_reported_digest(desk):
    watch(
        desk, STORE, "arguments.key", **refusing("digest_mismatch", "stale_by_policy", max_age_ms=1)
    )
    assert desk.run("Write").reason == "completed"
    assert (
        desk.run("Write", ok("v", entry(operation="write", written_at=OLD))).reason == "completed"
    )


def test_a_write_that_is_refused_after_it_ran_is_still_an_origin(desk):
    watch(desk, STORE, "arguments.key", **refusing("digest_mismatch"))
    outcome = desk.run("Write", ok("v", entry(operation="write", digest=WRONG)), key=TEXT)
    assert (outcome.reason, outcome.failure.written) == (REFUSED, "unknown")
    assert content(outcome) == [(NOTES, "write", RIGHT)]
    watch(desk, SEARCH, "arguments.key")
    assert content(desk.run("Find", b"crashed")) == []

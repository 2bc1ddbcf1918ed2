"""A read that a resumed run has already made is judged again, by today's policy."""

import pytest

from tests.fuzz.contracts import FRESH, OLD, digest
from tests.guard.desk import LOG, NOTES, RECALL, SEARCH, call, entry, ok

FOUND = {"revoked_digests": [digest("found")]}
KEY = {"revoked_digests": [digest("k")]}
MISMATCH = {"refuse_evidence": ["digest_mismatch"]}
DAY = {"max_age_ms": 86_400_000}


def with_path(desk, path):
    grant = desk.bindings[RECALL]["memories"][0]
    grant.pop("content", None)
    grant.update({"content": path} if path else {})


def reason(refusal):
    return refusal and refusal.events[0][1]["reason"]


@pytest.mark.parametrize(
    ("path_then", "metadata", "path_now", "policy", "expected"),
    [
        ("result", [], None, FOUND, "digest_revoked"),
        (None, [], "result", FOUND, "digest_revoked"),
        (None, [], "arguments.key", KEY, "digest_revoked"),
        ("result", [], "result", KEY, None),
        (None, [], None, FOUND, "digest_missing"),
        (None, [entry(digest=digest("found"))], None, FOUND, "digest_revoked"),
        ("result", [entry(digest=digest("other"))], "result", KEY, None),
        (None, [entry(digest=digest("other"))], "result", MISMATCH, "evidence_refused"),
        (None, [entry(digest=digest("found"))], "result", MISMATCH, None),
        ("result", [entry()], "result", MISMATCH, "digest_missing"),
        (None, [], None, {"require_metadata": True}, "metadata_missing"),
        (None, [entry()], None, {"require_metadata": True}, None),
        (None, [entry(written_at=OLD)], None, DAY, "evidence_refused"),
        (None, [entry(written_at=FRESH)], None, DAY, None),
    ],
)
def test_a_recorded_read_meets_todays_policy(desk, path_then, metadata, path_now, policy, expected):
    with_path(desk, path_then)
    recorded = list(desk.run(reply=ok("found", *metadata)).trace.events)
    with_path(desk, path_now)
    assert desk.guard().recheck(call(), "found", recorded) is None
    stale = {"refuse_evidence": ["stale_by_policy"]} if policy is DAY else {}
    desk.backends[NOTES]["integrity"] = policy | stale
    assert reason(desk.guard().recheck(call(), "found", recorded)) == expected


def test_a_write_that_was_made_is_not_judged_again(desk):
    recorded = list(desk.run("Find", ok([])).trace.events)
    desk.backends[LOG]["integrity"] = {"require_metadata": True}
    assert desk.guard().recheck(call(tool_ref=SEARCH), [], recorded) is None


def test_a_read_is_judged_even_if_its_bindings_are_gone(desk):
    recorded = list(desk.run("Find", ok([])).trace.events)
    desk.backends[NOTES]["integrity"] = {"require_metadata": True}
    del desk.bindings[SEARCH], desk.backends[LOG]
    assert reason(desk.guard().recheck(call(tool_ref=SEARCH), [], recorded)) == "metadata_missing"

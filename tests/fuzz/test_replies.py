"""Whatever a handler replies: the contract decides, nothing crashes, and nothing leaks."""

import json

from hypothesis import given

from tests.fuzz import contracts
from tests.fuzz.contracts import CANARY, EVIDENCE, FRESH, KNOWN_SECRET, LEAKS, OLD, digest
from tests.fuzz.damage import ODD_VALUES, damaged, garbled
from tests.fuzz.profile import cases, generated, seeded_dice
from tests.fuzz.stage import events, everything_said
from tests.guard.desk import LOG, NOTES, OTHER, SEARCH, Desk, entry, note, ok
from touba.diagnostics.catalogue import CATALOGUE

DECLARED = [(NOTES, "read"), (LOG, "write")]
TEXTS = ["import:7", "é 日本", " padded ", "a" * 1024, "https://wiki.example/a?b=c", "ab" * 32]
KEYS = [*contracts.FORBIDDEN, "owner_ref", "tool_ref", "run_id", "observed_at", "verified"]
NEAR_MISSES = ["append", "Read", "md5", "yesterday", "2026-02-30", "a" * 1025, "a\n", OTHER, LOG]


def valid_entry(dice):
    memory, operation = dice.pick(DECLARED)
    fields = [*contracts.REQUIRED, *dice.some(contracts.OPTIONAL, 6)]
    made = {key: dice.pick(contracts.CHOICES.get(key, TEXTS)) for key in fields}
    if {"digest", "digest_kind"} & made.keys() or "digest" in made["integrity_evidence"]:
        made |= {"digest_kind": "sha256", "digest": dice.pick(TEXTS)}
    return made | {"memory_ref": memory, "operation": dice.pick([operation, f" {operation} "])}


def metadata_of(dice):
    entries = [valid_entry(dice) for _ in range(1 + dice.below(3))]
    if dice.one_in(5):
        dice.pick(entries).update(dice.pick([{"memory_ref": OTHER}, {"operation": "write"}]))
    odd = [it for it in ODD_VALUES if not str(it).startswith("0001")]
    plants = dice.pick([NEAR_MISSES, NEAR_MISSES, ["read", "write", OTHER], KEYS, LEAKS, odd])
    return damaged(dice, entries, plants, dice.pick([1, 1, 0, 2]))


def check_metadata(metadata):
    outcome = Desk().run("Find", {"ok": True, "value": [], "memory_metadata": metadata})
    refusal = contracts.metadata_refusal(metadata, DECLARED)
    assert outcome.reason == (refusal or "completed")
    assert len(events(outcome, "memory_metadata_refused")) == bool(refusal)
    assert len(events(outcome, "memory_provenance_observed")) == (0 if refusal else len(metadata))
    assert CANARY not in everything_said(outcome) and KNOWN_SECRET not in everything_said(outcome)
    return outcome.reason


@cases(400)
@given(generated(metadata_of, 120))
def test_metadata_is_accepted_exactly_when_it_meets_the_contract(metadata):
    check_metadata(metadata)


def read_under_a_policy(dice):
    def spelt():
        bare = digest(dice.pick("abc"))
        return dice.pick([bare, f"sha256:{bare}", bare.upper()])

    def reported():
        evidence = dice.pick(EVIDENCE)
        has_digest = "digest" in evidence or not dice.one_in(3)
        written_at = dice.pick([FRESH, OLD, None])
        return entry(
            integrity_evidence=evidence,
            digest=spelt() if has_digest else None,
            written_at=written_at,
        )

    clauses = {
        "refuse_evidence": dice.some(EVIDENCE, 3),
        "require_metadata": not dice.one_in(4),
        "max_age_ms": 60_000,
        "revoked_digests": [spelt() for _ in range(dice.below(3))],
    }
    policy = dict(dice.some(clauses.items(), 4))
    return policy, dice.some("abc", 2), dice.below(2), [reported() for _ in range(dice.below(3))]


def check_policy(policy, texts, has_path, entries):
    desk = Desk()
    desk.backends[NOTES]["integrity"] = policy
    if has_path:
        desk.bindings[SEARCH]["memories"][0]["content"] = "result.body"
    value = [note(it) for it in texts]
    outcome = desk.run("Find", ok(value, *entries))
    if contracts.read_is_refused(policy, texts if has_path else None, entries):
        assert (outcome.reason, outcome.result) == ("MemoryIntegrityRefused", None)
        [refusal] = events(outcome, "memory_integrity_refused")
        return refusal["reason"]
    assert (outcome.reason, outcome.result) == ("completed", value)
    return "completed"


@cases(400)
@given(generated(read_under_a_policy, 60))
def test_an_integrity_policy_refuses_exactly_what_it_says(case):
    check_policy(*case)


def test_the_generators_reach_every_verdict():
    assert len({check_metadata(metadata_of(seeded_dice(it))) for it in range(80)}) == 4
    assert {check_policy(*read_under_a_policy(seeded_dice(it))) for it in range(120)} == {
        *("completed", "digest_revoked", "evidence_refused"),
        *("metadata_missing", "digest_missing", "written_at_missing"),
    }


def damaged_reply(dice):
    title = {"present": True, "value": "t"}
    success = ok([note("a", tags=["x"], title=title)], entry(digest=digest("a"), written_at=OLD))
    failure = {"ok": False, "error": {"code": "Down", "message": CANARY, "details": {"a": CANARY}}}
    plants = dice.pick([ODD_VALUES, LEAKS, [CANARY, {CANARY: CANARY}, [CANARY]]])
    reply = damaged(dice, dice.pick([success, success, failure]), plants, 1 + dice.below(3))
    text = json.dumps(reply)
    if dice.one_in(5):
        text = garbled(dice, text, ["\\ud800", "1e999", "NaN", "[" * 2000, "\n", '"', "\udcff"])
    return text.encode(errors="surrogateescape")


@cases(400)
@given(generated(damaged_reply, 60))
def test_a_damaged_reply_gets_our_own_code_and_is_never_quoted(reply):
    desk = Desk()
    desk.bindings[SEARCH]["memories"][0]["content"] = "result.title"
    desk.bindings[SEARCH]["payload_constraints"] = {"output": {"$": {"max_items": 1}}}
    desk.backends[NOTES]["integrity"] = {"max_age_ms": 1, "revoked_digests": [digest("")]}
    outcome = desk.run("Find", reply)
    assert outcome.reason in ("completed", *CATALOGUE) and outcome.reason != "GuardCheckFailed"
    assert KNOWN_SECRET not in everything_said(outcome) + repr(outcome.result)
    # Metadata that is accepted is traced, and a bare canary is a lawful `source_ref`.
    if not events(outcome, "memory_provenance_observed"):
        assert CANARY not in everything_said(outcome)

"""The checks on a call's arguments, on a reply's envelope and value, and on receipts."""

import json
from functools import partial
from hashlib import sha256

import pytest
from attrs import evolve

from tests.fuzz.contracts import CANARY, KNOWN_SECRET
from tests.fuzz.stage import events, everything_said
from tests.guard.desk import NOTES, RECALL, SEARCH, STORE, call, note, ok
from touba.air.refs import JSON
from touba.air.type_text import parse_type
from touba.air.values import MAX_VALUE_BYTES, MAX_VALUE_ITEMS
from touba.documents.shapes import Shapes
from touba.guard import payload, replies
from touba.guard.replies import Accepted, judge_reply
from touba.guard.verdicts import Permit
from touba.host.manifest import PayloadRule

WRITE = {"tool_ref": STORE, "caller_ref": "strategy:app/Write"}
VIOLATION = "ToolPayloadConstraintViolation"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({"key": 1}, "ToolInputSchemaInvalid"),
        ({}, "ToolInputSchemaInvalid"),
        ({"key": "k", CANARY: 1}, "ToolInputSchemaInvalid"),
        ({"key": f"a {KNOWN_SECRET}!"}, "SecretValueInToolArguments"),
        ({"key": "k" * 2**20}, "ToolHandlerPayloadTooLarge"),
    ],
    ids=lambda it: str(it)[:30],
)
def test_bad_arguments_are_refused_and_never_repeated(desk, arguments, code):
    refusal = desk.admit(arguments=arguments)
    assert refusal.code == code
    assert CANARY not in repr(refusal) and KNOWN_SECRET not in repr(refusal)
    assert refusal.events[-1][0] == "tool_binding_authorized"


def test_arguments_past_the_value_limit_are_refused_before_they_are_copied(desk):
    huge = [["k" * 2**20] * (MAX_VALUE_BYTES // 2**20 + 1)]
    assert desk.admit(arguments={"key": huge}).code == "ToolHandlerPayloadTooLarge"


def test_the_lowest_payload_cap_applies_to_the_byte(desk):
    limits = desk.backends[NOTES]["limits"] = {"max_payload_bytes": 999}
    limits["max_payload_bytes"] = size = len(desk.admit().line)
    assert desk.admit().max_reply_bytes == size
    assert desk.admit(arguments={"key": "kk"}).code == "ToolHandlerPayloadTooLarge"
    limits["max_payload_bytes"] = desk.bindings[RECALL]["max_payload_bytes"] = 2**40
    assert desk.admit().max_reply_bytes == 64 * 2**20


@pytest.mark.parametrize(
    ("rule", "good", "bad"),
    [
        ({"non_empty": True}, ["a", " a "], ["", " \n", 1, ["a"]]),
        ({"non_empty": False}, ["", "a"], []),
        ({"max_length": 2}, ["", "éé", "😀"], ["abc", "😀a", [], 1]),
        ({"min": 0}, [0, 0.5], [-1, -0.1, True, "1"]),
        ({"max": 1.5}, [1, 1.5], [2, False, None]),
        ({"allowed_values": [1, "a", False]}, [1, 1.0, "a", False], [True, 0, "1", None, [1]]),
        ({"min_items": 1}, [[0], [0, 0]], [[], "a"]),
        ({"max_items": 1}, [[], [0]], [[0, 0], "a", {}]),
    ],
    ids=str,
)
def test_each_payload_constraint(desk, rule, good, bad):
    rule, _ = Shapes().decode(PayloadRule, rule)
    violation = partial(payload.violation, shape=JSON, program=desk.program.program)
    for value in good + bad:
        expected = any(value is it for it in bad)
        assert bool(violation({"$": rule}, value)) == expected, value
        assert bool(violation({"a.b": rule}, {"a": {"b": value}})) == expected
    assert all("nothing at `a.b`" in violation({"a.b": rule}, it) for it in ({"a": {}}, {"a": 1}))


def test_constraints_apply_before_dispatch_and_to_the_result(desk):
    rules = {"input": {"key": {"max_length": 1}}, "output": {"$": {"allowed_values": ["found"]}}}
    desk.bindings[RECALL]["payload_constraints"] = rules
    assert (desk.check(), desk.run().reason) == ([], "completed")
    outcome = desk.run(key=CANARY)
    assert (outcome.reason, desk.permits) == (VIOLATION, [])
    late = desk.run(reply=ok(CANARY))
    assert (late.reason, late.result) == (VIOLATION, None)
    assert CANARY not in everything_said(outcome) + everything_said(late)


@pytest.mark.parametrize(
    ("gives", "path", "advice"),
    [
        ("type:app/Note", "title.value", None),
        ("type:app/Note", "title.present", None),
        ("builtin:Approval", "comment.present", None),
        ("type:app/Note", "bodey.text", "Did you mean `body`?"),
        ("type:app/Note", "body.text", "payload_constraints"),
        ("list:type:app/Note", "body", "payload_constraints"),
    ],
)
def test_the_host_check_finds_a_path_that_can_never_exist(desk, gives, path, advice):
    desk.edit_air(SEARCH, gives=parse_type(gives))
    desk.bindings[SEARCH]["payload_constraints"] = {"output": {path: {"non_empty": False}}}
    found = [(it.code, it.severity, advice in it.help) for it in desk.check()]
    assert found == [(VIOLATION, "error", True)] * bool(advice)


def test_the_host_check_says_on_which_side_the_path_is(desk):
    rules = {"kye": {"non_empty": True}}
    desk.bindings[RECALL]["payload_constraints"] = {"input": rules, "output": rules}
    assert [it.message.split()[7] for it in desk.check()] == ["arguments", "result"]


@pytest.mark.parametrize(
    ("reply", "code", "written"),
    [
        (b"log line\n{}", "ToolHandlerInvalidJson", "unknown"),
        (b"[]", "ToolHandlerInvalidResponse", "unknown"),
        ({"ok": 1, "value": "v"}, "ToolHandlerInvalidResponse", "unknown"),
        ({"ok": True}, "ToolHandlerInvalidResponse", "unknown"),
        (ok([CANARY]), "ToolOutputSchemaInvalid", "unknown"),
        (ok({"a": [{KNOWN_SECRET: 1}]}), "SecretValueInResult", "unknown"),
        ({"ok": False, "error": CANARY}, "ToolHandlerReportedError", "nothing"),
        *[
            ({"ok": False, "error": {"code": it}}, "ToolHandlerReportedError", "unknown")
            for it in ("UnhandledHandlerError", "MemoryMetadataInvalid")
        ],
    ],
    ids=str,
)
def test_a_bad_reply_fails_the_call_and_leaves_a_write_in_doubt(desk, reply, code, written):
    assert (desk.run(reply=reply).reason, desk.run(reply=reply).failure.written) == (
        code,
        "nothing",
    )
    outcome = desk.run("Write", reply)
    assert (outcome.reason, outcome.failure.written) == (code, written)
    uncertain = [
        (it["memory_ref"], it["reason"]) for it in events(outcome, "memory_write_uncertain")
    ]
    assert uncertain == [(NOTES, code)] * (written == "unknown")
    assert CANARY not in everything_said(outcome) and KNOWN_SECRET not in everything_said(outcome)


def test_an_accepted_write_is_known_to_be_applied(desk):
    assert judge_reply(desk.admit(**WRITE), {}, json.dumps(ok()).encode(), 0)[1] == "applied"


def test_only_the_writes_of_a_tool_are_in_doubt(desk):
    outcome = desk.run("Find", ok([note(1)]))
    assert [it["access"] for it in events(outcome, "memory_write_uncertain")] == ["append"]
    assert "body` must be" in outcome.failure.message
    assert "`value` must be" in desk.run(reply=ok(1)).failure.message


def test_a_value_too_deep_to_hold_is_refused(desk):
    desk.edit_air(RECALL, gives=parse_type("type:app/Note"))
    [body, *_] = desk.program.program.definitions["type:app/Note"].fields
    nested = type(body)("body", parse_type("list:type:app/Note"), None, None, body.span)
    desk.edit_air("type:app/Note", fields=(nested,))
    reply = b'{"ok":true,"value":' + b'{"body":[' * 400 + b"]}" * 400 + b"}"
    assert judge_reply(desk.admit(), {}, reply, 0)[0].code == "ToolOutputSchemaInvalid"


@pytest.mark.parametrize(
    ("code", "is_kept"),
    [
        *[(it, True) for it in ("NotFound", "db.row_2", "E" * 64)],
        *[
            (it, False)
            for it in (7, "E" * 65, "two words", "\x1b[2J", "Word4Secret", "AKIA" + "A" * 16)
        ],
    ],
)
def test_a_handlers_error_code_is_kept_only_if_it_is_a_plain_word(desk, code, is_kept):
    desk.environment["DESK_KEY"] = " 4Secret\r"
    outcome = desk.run(reply={"ok": False, "error": {"code": code, "message": CANARY}})
    assert outcome.failure.handler_error_code == (code if is_kept else "ToolHandlerError")
    assert CANARY not in everything_said(outcome)


def test_a_check_on_a_reply_that_raises_refuses(desk, monkeypatch):
    monkeypatch.setattr(replies, "holds_any", None)
    outcome = desk.run("Write")
    assert (outcome.reason, outcome.failure.written) == ("GuardCheckFailed", "unknown")


def external(desk, retry_mode="none", tool=STORE):
    desk.bindings[tool]["effect_contract"] = {"kind": "external_write", "retry_mode": retry_mode}


def judged(desk, envelope, **changes):
    permit = desk.admit(**WRITE)
    receipt = {key: permit.request["effect"][key] for key in ("effect_id", "request_digest")}
    reply = {"effect_receipt": {**receipt, "outcome": "applied", **changes}, **envelope}
    verdict, outcome = judge_reply(permit, {"key": "k"}, json.dumps(reply).encode(), 0)
    return "accepted" if isinstance(verdict, Accepted) else verdict.code, outcome


FAILED = {"ok": False, "error": {"code": "Down"}}
INVALID = "EffectReceiptInvalid", "unknown"


@pytest.mark.parametrize(
    ("envelope", "changes", "expected"),
    [
        (ok(), {}, ("accepted", "applied")),
        ({**ok(), "memory_metadata": []}, {"receipt_ref": "r" * 512}, ("accepted", "applied")),
        (ok(), {"receipt_digest": "sha256:" + "a" * 64}, ("accepted", "applied")),
        ({**ok(), "call_id": "call:run-1:0"}, {}, ("accepted", "applied")),
        (ok(1), {}, ("ToolOutputSchemaInvalid", "applied")),
        (FAILED, {}, ("ToolHandlerReportedError", "applied")),
        (FAILED, {"outcome": "not_applied"}, ("EffectNotApplied", "not_applied")),
        (ok(), {"outcome": "unknown"}, ("EffectOutcomeUnknown", "unknown")),
        ({**FAILED, "effect_receipt": None}, {}, ("ToolHandlerReportedError", "unknown")),
        *[({**ok(), "effect_receipt": it}, {}, INVALID) for it in (None, [])],
        ({**ok(), "extra": 1}, {}, INVALID),
        *[(ok(), {it: "other"}, INVALID) for it in ("effect_id", "request_digest", "outcome", "x")],
        *[(ok(), {"receipt_ref": it}, INVALID) for it in ("r" * 513, [])],
        *[(ok(), {"receipt_digest": it}, INVALID) for it in ("a" * 64, 1)],
    ],
    ids=lambda it: str(it)[:30],
)
def test_receipts(desk, envelope, changes, expected):
    external(desk)
    assert judged(desk, envelope, **changes) == expected


def test_an_unknown_outcome_under_reconcile_and_an_effect_without_a_journal(desk):
    external(desk, "reconcile")
    assert judged(desk, ok(), outcome="unknown")[0] == "EffectReconciliationRequired"
    assert (desk.run("Write").reason, desk.permits) == ("EffectJournalRequired", [])


def hashed(**parts):
    text = json.dumps({"air_digest": "sha256:0", **parts}, sort_keys=True, separators=(",", ":"))
    return "sha256:" + sha256(text.encode()).hexdigest()


def test_an_effect_is_named_by_its_position_and_its_request_by_what_it_asks(desk):
    def effect(**changes):
        found = desk.admit(**changes).request["effect"]
        return found["effect_id"], found["request_digest"]

    external(desk, tool=RECALL)
    name, digest = effect()
    # A stored run is resumed by these, so how they are worked out must never change.
    request = desk.admit().request
    asked = {key: request[key] for key in ("tool_ref", "arguments", "resource_bindings")}
    assert digest == hashed(**asked, configuration=None)
    assert name == "effect:" + hashed(run_id="run-1", position="0")
    assert desk.admit().authorization.can_write
    for moved in (effect(position="1"), effect(run_id="run-2")):
        assert moved[0] != name and moved[1] == digest
    digests = [digest, effect(arguments={"key": "other"})[1]]
    desk.backends[NOTES]["config"] = {"table": "other"}
    digests.append(effect()[1])
    schema = {"schema_version": "touba-handler-configuration-v1", "fields": {}}
    desk.bindings[RECALL]["configuration"] = {"schema": schema, "values": {}}
    assert effect()[0] == name and len({*digests, effect()[1]}) == 4
    permits = [desk.admit(), desk.guard().admit(call(), 0, 2)]
    assert [it.request["effect"]["attempt_index"] for it in permits] == [1, 2]
    assert all(isinstance(it, Permit) for it in permits)


@pytest.mark.parametrize(
    "count, reason", [(1_500_000, "completed"), (2_000_001, "ToolHandlerOutputTooLarge")]
)
def test_a_reply_within_its_bytes_may_still_hold_too_many_items(project, count, reason):
    many = "\ntool Many\n    gives List of Int\n"
    project.strategy("Many\n    into all\ngive length(all)", header="uses Many", before=many)
    project.bind("Many", body=f"return [0] * {count}")["max_payload_bytes"] = 2**23
    assert project.run().reason == reason


def test_a_reply_of_too_many_items_leaves_a_write_in_doubt(desk):
    reply = json.dumps(ok([0] * (MAX_VALUE_ITEMS + 1))).encode()
    verdict, outcome = judge_reply(desk.admit(**WRITE), {"key": "k"}, reply, 0)
    assert (verdict.code, outcome) == ("ToolHandlerOutputTooLarge", "unknown")


@pytest.mark.parametrize(
    ("gives", "path", "rule", "good", "bad"),
    [
        ("builtin:Decimal", "$", {"max": 100}, "100.00", "100.01"),
        ("builtin:Decimal", "$", {"min": 0.1}, "0.10", "0.09"),
        ("builtin:Decimal", "$", {"allowed_values": [5, "x"]}, "5.00", "6"),
        ("map:builtin:Decimal", "a", {"max": 1}, {"a": "1"}, {"a": "2"}),
        ("map:builtin:Int", "$", {"max_items": 1}, {"a": 1}, {"a": 1, "b": 2}),
        ("builtin:Text", "$", {"allowed_values": ["5", 6]}, "5", "6"),
    ],
)
def test_a_constraint_goes_by_the_type_at_its_path(desk, gives, path, rule, good, bad):
    desk.edit_air(RECALL, gives=parse_type(gives))
    desk.bindings[RECALL]["payload_constraints"] = {"output": {path: rule}}
    verdicts = [
        judge_reply(desk.admit(), {}, json.dumps(ok(it)).encode(), 0)[0] for it in (good, bad)
    ]
    assert (verdicts[0].value, verdicts[1].code) == (good, VIOLATION)


def test_a_constraint_on_a_decimal_argument(desk):
    [key] = desk.program.program.definitions[RECALL].takes
    desk.edit_air(RECALL, takes=(evolve(key, type=parse_type("builtin:Decimal")),))
    desk.bindings[RECALL]["payload_constraints"] = {"input": {"key": {"max": 9}}}
    assert desk.admit(arguments={"key": "9.0"}).request["arguments"] == {"key": "9.0"}
    assert desk.admit(arguments={"key": "10"}).code == VIOLATION


@pytest.mark.parametrize(
    ("error", "heard"),
    [
        ({"code": "NoOrder", "message": "No such order."}, "No such order."),
        ({"code": "NoOrder", "message": "x" * 5000}, "x" * 4096),
        ({"code": "NoOrder", "message": "x" * 9000 + KNOWN_SECRET}, None),
        ({"code": "NoOrder", "message": "x" * 4090 + " postgres://u:p@h/db"}, None),
        ({"code": "NoOrder", "message": 7}, None),
        ({"code": "UnhandledHandlerError", "message": "KeyError: 'ana'"}, None),
        ("no object", None),
    ],
)
def test_a_model_hears_only_a_message_that_was_written_for_it(desk, error, heard):
    reply = json.dumps({"ok": False, "error": error}).encode()
    assert judge_reply(desk.admit(), {}, reply, 0)[0].model_message == heard


@pytest.mark.parametrize(("on_error", "status"), [("unknown", "unknown"), (None, "not_applied")])
def test_an_mcp_error_is_in_doubt_where_the_binding_says_so(desk, on_error, status):
    handler = {"kind": "mcp", "command": "x", "tool": "t", "on_error": on_error}
    desk.bindings[RECALL]["handler"] = handler
    for code, expected in (("McpToolError", status), ("Other", "not_applied")):
        reply = json.dumps({"ok": False, "error": {"code": code}}).encode()
        assert judge_reply(desk.admit(), {}, reply, 0)[1] == expected

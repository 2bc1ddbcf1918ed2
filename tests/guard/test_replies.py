"""What a refused reply says. test_payloads.py has the checks that refuse it."""

import json

import pytest

from tests.guard.desk import RECALL, note, ok
from touba.air.type_text import parse_type
from touba.guard.replies import judge_reply

ERROR = {"ok": False, "error": {"code": "McpToolError", "message": "For the model."}}


def judged(desk, reply):
    return judge_reply(desk.admit(), {}, json.dumps(reply).encode(), 0)


@pytest.mark.parametrize("is_confined", [None, False, True])
def test_an_error_mentions_the_sandbox_only_if_there_is_one(desk, is_confined):
    desk.bindings[RECALL] |= {} if is_confined is None else {"sandbox": {"required": is_confined}}
    refusal, status = judged(desk, ERROR)
    assert (bool(refusal.help), status) == (bool(is_confined), "not_applied")
    assert refusal.model_message not in repr(refusal)


@pytest.mark.parametrize(
    ("gives", "path", "value"),
    [
        ("optional:builtin:Decimal", "value", {"present": True, "value": "10"}),
        ("map:builtin:Decimal", "any", {"any": "10"}),
        ("builtin:Json", "any.other.key", {"any": {"other": {"key": 10}}}),
        ("type:app/Note", "rank", note("a", rank=10)),
    ],
)
def test_a_constraint_reaches_inside_each_type(desk, gives, path, value):
    desk.edit_air(RECALL, gives=parse_type(gives))
    for most, expected in ((10, None), (9, "ToolPayloadConstraintViolation")):
        desk.bindings[RECALL]["payload_constraints"] = {"output": {path: {"max": most}}}
        assert desk.check() == []
        assert getattr(judged(desk, ok(value))[0], "code", None) == expected


def test_an_external_write_with_no_compensation_gets_no_warning(desk):
    desk.bindings[RECALL]["effect_contract"] = {"kind": "external_write", "retry_mode": "none"}
    assert desk.check() == []

import pytest

from tests.fuzz.stage import events
from tests.guard.desk import MAIN, RECALL, STORE
from touba.guard.calls import Flow


def test_a_tool_that_would_store_what_it_fetches_is_traced_as_a_refused_flow(desk):
    desk.edit_air(STORE, untrusted=True)
    outcome = desk.run("Write")
    assert (outcome.reason, desk.permits) == ("UntrustedFlowRefused", [])
    [refusal] = events(outcome, "untrusted_flow_refused")
    assert refusal["untrusted_decision"] == (STORE,) and "untrusted" not in refusal


@pytest.mark.parametrize("has_path", [True, None])
def test_an_access_says_whether_its_content_is_digested(desk, has_path):
    desk.bindings[RECALL]["memories"][0] |= {"content": "result"} if has_path else {}
    [access] = events(desk.run(), "memory_access_authorized")
    assert (access["owner_ref"], access.get("has_content_path")) == (MAIN, has_path)


def test_a_refused_decision_is_traced_for_a_tool_that_takes_nothing(desk):
    desk.edit_air(STORE, takes=())
    asked = {"tool_ref": STORE, "caller_ref": "strategy:app/Write", "arguments": {}}
    [(kind, details)] = desk.admit(**asked, flow=Flow({}, (RECALL,))).events
    assert (kind, details["untrusted_decision"]) == ("untrusted_flow_refused", (RECALL,))


def test_each_call_says_whether_the_host_asks_about_any_tool(desk):
    for expected in (None, True):
        [authorized] = events(desk.run(), "tool_binding_authorized")
        assert authorized.get("has_host_approvals") is expected
        desk.bindings[STORE]["approval_policy"] = {}

import pytest

from tests.fuzz.stage import events
from tests.guard.desk import MAIN, RECALL, STORE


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

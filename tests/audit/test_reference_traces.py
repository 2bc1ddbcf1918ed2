"""Traces of the reference implementation: no call ids, and no start for what an agent chose."""

import json

import pytest

from tests.audit.traces import NOTES, Run, saved, touba

MAIN, CLERK, FILE = "strategy:desk/Main", "agent:desk/Clerk", "skill:desk/File"
STORE = "tool:desk/Store"
WRITE = {"tool_ref": STORE, "memory_ref": NOTES, "access": "write"}


@pytest.fixture
def inspected(tmp_path):
    def inspect(run, **outcome):
        trace = saved(tmp_path / "t.json", run.trace(**outcome))
        printed = touba("inspect", trace, "--json").stdout
        assert printed == touba("inspect", trace, "--format", "json").stdout
        return json.loads(printed)

    return inspect


def choosing(ref):
    run = Run().emit("call_started", caller_ref=MAIN, target_ref=CLERK)
    return run.emit("agent_capability_selected", agent_ref=CLERK, selected_ref=ref)


def failing(run, code, family):
    about = {"runtime_error_code": code, "failure_family": family, "tool_ref": STORE}
    run.emit("failure_detected", target_ref=CLERK, caller_ref=MAIN, **about)
    return run.emit("failure_detected", target_ref=MAIN, failure_mode="run", **about)


def outline(summary):
    return [(it["parent"], it["target_ref"], it["status"]) for it in summary["calls"]]


def test_each_choice_of_an_agent_is_a_call(inspected):
    run = choosing(FILE).emit("call_started", caller_ref=FILE, target_ref=STORE)
    run.emit("call_completed", target_ref=STORE)
    run.emit("agent_capability_result_returned", agent_ref=CLERK, selected_ref=FILE)
    run.emit("agent_capability_selected", agent_ref=CLERK, selected_ref=STORE)
    run.emit("memory_access_authorized", **WRITE)
    run.emit("agent_capability_result_returned", agent_ref=CLERK, selected_ref=STORE)
    summary = inspected(run.emit("call_completed", target_ref=CLERK))
    places = [(None, MAIN), (0, CLERK), (1, FILE), (2, STORE), (1, STORE)]
    assert outline(summary) == [(*place, "completed") for place in places]
    assert [(it["call"], it["outcome"]) for it in summary["writes"]] == [(4, "made")]


def test_a_refused_choice_is_one_refusal(inspected):
    run = choosing(STORE).emit("memory_access_refused", **WRITE, agent_ref=CLERK)
    summary = inspected(failing(run, "MemoryNotGrantedToOwner", "authority"), status="failure")
    assert [status for *_, status in outline(summary)] == ["failed", "failed", "refused"]
    [refusal] = summary["refusals"]
    assert (refusal["code"], refusal["target_ref"]) == ("MemoryNotGrantedToOwner", STORE)


@pytest.mark.parametrize(
    ("code", "outcome"),
    [("ToolHandlerTimeout", "may have happened"), ("ToolHandlerReportedError", "failed")],
)
def test_a_write_that_timed_out_is_in_doubt_although_no_event_says_so(inspected, code, outcome):
    run = choosing(STORE).emit("memory_access_authorized", **WRITE)
    [write] = inspected(failing(run, code, "handler"), status="failure")["writes"]
    assert write["outcome"] == outcome


def test_a_spent_budget_is_counted_and_named(inspected):
    spent = {"budget_kind": "max_tool_calls", "target_ref": STORE}
    code = {"runtime_error_code": "ToolCallBudgetExceeded"}
    run = Run().emit("budget_limit_exceeded", **spent)
    run.emit("dispatch_refused_budget_exceeded", **spent, **code, tool_ref=STORE)
    summary = inspected(run.emit("failure_detected", **code, target_ref=MAIN), status="failure")
    assert summary["counters"]["budgets"] == {"exceeded": 1}
    assert [it["explanation"] for it in summary["refusals"]] == [
        "Strategy Main tried to call tool Store, but the run had reached its limit, max_tool_calls."
    ]

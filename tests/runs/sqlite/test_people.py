"""Approvals and questions, through the Python API."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import touba
from tests.project import LEDGER, events
from tests.runs.sqlite.stories import CLERK, SAVE, desk, gated, refusal, resume, tools

EACH = """
skill Each
    takes item as Text
    gives Text
    uses Save
    memory Ledger write
    do
        ask
            with prompt as item
            into reply
        Save
            with entry as item ++ "=" ++ reply
            into saved
        give saved
"""
SPREAD = """
parallel {target}
    each item in items
    with {parameter} as item
    max_concurrency {width}
    max_items 10
    into all
for one in all
    show
        with message as one
give "done"
"""
ITEMS = "takes items as List of Text"


def spread(project, target, parameter, width=10, **more):
    body = SPREAD.format(target=target, parameter=parameter, width=width)
    return desk(project, body, header=f"{ITEMS}\nuses Each", before=EACH, **more)


def later(monkeypatch, seconds):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + seconds)


def test_an_approved_run_repeats_nothing_and_has_one_trace(project):
    gated(project, 'role as "editor"')
    paused = project.run(run_id="r")
    assert (paused.reason, paused.messages) == ("human_approval_pending", ["Looked it up."])
    assert [(it["context"], it["roles"]) for it in paused.pending] == [("k", ["editor"])]
    assert resume(project, "r").pending == paused.pending
    with project.runtime() as runtime:
        runtime.approve("r", by="ana", roles=["editor"], comment="a private remark")
    done = resume(project, "r")
    assert (done.value, done.messages, tools(project)) == ("k", paused.messages, ["Fetch", "Save"])
    assert [it["access"] for it in events(done, "memory_access_authorized")] == ["read", "write"]
    assert [it["subject_ref"] for it in events(done, "human_approval_approved")] == ["ana"]
    assert len(events(done, "run_started")) == len(events(done, "run_completed")) == 1
    assert "private remark" not in json.dumps(done.trace)
    again = resume(project, "r")
    assert (again.value, again.trace, len(project.calls())) == ("k", done.trace, 2)


def test_a_decision_is_refused_at_once(project):
    gated(project, 'role as "editor"', 'distinct_from as "initiator"')
    assert project.run().reason == "HumanApprovalAuthorityRequired"
    with project.runtime() as runtime:
        runtime.run(run_id="r", initiator="Ana")
        approve, editor = runtime.approve, {"roles": ["editor"]}
        assert refusal(approve, "r", by="bo") == "HumanApprovalRoleRequired"
        assert refusal(runtime.reject, "r", by="bo", roles=["x"]) == "HumanApprovalRoleRequired"
        assert refusal(approve, "r", by=" ana ", **editor) == "HumanApprovalSignerConflict"
        assert refusal(runtime.answer, "r", text="yes") == "DecisionKindMismatch"
        assert refusal(approve, "r", "req-0", by="bo", **editor) == "RequestNotFound"
        assert refusal(approve, "q", by="bo", **editor) == "RunNotFound"
        for bad in ({"by": " "}, {"by": "a\x1b"}, {"comment": "x" * 4097}, {"roles": "editor"}):
            assert refusal(approve, "r", **{"by": "bo", **editor, **bad}) == "ArgumentsInvalid"
        runtime.reject("r", by="bo", **editor)
        assert refusal(approve, "r", by="cy", **editor) == "RequestAlreadyDecided"
        assert runtime.resume("r").reason == "human_approval_rejected"
    assert "Save" not in tools(project)


def test_a_loop_asks_each_time_and_can_want_a_new_signer(project):
    body = """
    for item in items
        human.approve
            with context as item
            with distinct_from as "previous"
            into approval
            on rejected
                give "no to " ++ item
        Save
            with entry as item
            into saved
    give "all"
    """
    desk(project, body, header=ITEMS)
    with project.runtime() as runtime:
        [first] = runtime.run(run_id="r", inputs={"items": ["a", "b"]}).pending
        runtime.approve("r", by="ana")
        [second] = runtime.resume("r").pending
        assert (first["context"], second["context"], tools(project)) == ("a", "b", ["Save"])
        assert (
            refusal(runtime.approve, "r", first["request_id"], by="bo") == "RequestAlreadyDecided"
        )
        assert refusal(runtime.approve, "r", by="ana") == "HumanApprovalSignerConflict"
        runtime.reject("r", by="bo")
        assert (runtime.resume("r").value, tools(project)) == ("no to b", ["Save"])


@pytest.mark.parametrize("in_time", [True, False])
def test_only_the_decision_must_meet_the_deadline(project, monkeypatch, in_time):
    gated(project, "timeout_ms as 60000", branches='on expired\n        give "too late"')
    with project.runtime() as runtime:
        runtime.run(run_id="r")
        if in_time:
            runtime.approve("r", by="ana")
        later(monkeypatch, 61)
        if not in_time:
            assert refusal(runtime.approve, "r", by="ana") == "HumanApprovalExpired"
        assert runtime.resume("r").value == ("k" if in_time else "too late")


def test_each_branch_gets_its_own_answer_in_any_order_across_restarts(project):
    spread(project, "Each", "item")
    paused = project.run(run_id="r", inputs={"items": ["a", "b", "c"]})
    assert paused.reason == "user_input_pending"
    ids = {it["prompt"]: it["request_id"] for it in paused.pending}
    with project.runtime() as runtime:
        assert refusal(runtime.answer, "r", text="x") == "RequestAmbiguous"
    for answered, item in enumerate("cab", 1):
        with project.runtime() as runtime:
            runtime.answer("r", ids[item], text=item.upper())
        result = resume(project, "r")
        assert (len(project.calls()), len(result.pending)) == (answered, 3 - answered)
    assert result.messages == ["a=A", "b=B", "c=C"]


def test_a_tool_approval_is_spent_only_on_its_own_arguments(project):
    spread(project, "Save", "entry")["approval_policy"] = {}
    with project.runtime() as runtime:
        a, b = runtime.run(run_id="r", inputs={"items": ["A", "B"]}).pending
        assert [a["context"], b["context"]] == [{"entry": "A"}, {"entry": "B"}]
        runtime.run(run_id="other", inputs={"items": ["B"]})
        assert refusal(runtime.approve, "other", a["request_id"], by="ana") == "RequestNotFound"
        runtime.approve("r", a["request_id"], by="ana")
        assert refusal(runtime.run, run_id="r", inputs={"items": ["B", "A"]}) == "RunConflict"
        assert runtime.resume("r").pending == [b]
        assert runtime.resume("other").pending
    assert [call["arguments"] for call in project.calls()] == [{"entry": "A"}]


def test_a_rejection_in_one_branch_ends_the_others_requests(project):
    spread(project, "Save", "entry")["approval_policy"] = {}
    with project.runtime() as runtime:
        a, b = runtime.run(run_id="r", inputs={"items": ["A", "B"]}).pending
        runtime.reject("r", b["request_id"], by="ana")
        assert runtime.resume("r").reason == "human_approval_rejected"
        assert refusal(runtime.approve, "r", a["request_id"], by="ana") == "RunFinished"
    assert project.calls() == []


def test_a_policy_tightened_during_the_pause_asks_again(project):
    save = desk(project, SAVE)
    save["approval_policy"] = {}
    with project.runtime() as runtime:
        runtime.run(run_id="r")
        runtime.approve("r", by="ana")
    save["approval_policy"] = {"role": "manager"}
    with project.runtime() as runtime:
        assert ([it["roles"] for it in runtime.resume("r").pending], tools(project)) == (
            [["manager"]],
            [],
        )
        runtime.approve("r", by="bo", roles=["manager"])
        assert runtime.resume("r", limits=touba.Limits(max_tool_calls=1)).value == "k"


def test_a_grant_withdrawn_during_the_pause_holds(project):
    gated(project)
    with project.runtime() as runtime:
        runtime.run(run_id="r")
        runtime.approve("r", by="ana")
    project.resources[LEDGER]["grants"] = []
    result = resume(project, "r")
    assert (result.reason, tools(project)) == ("ResourceBindingGrantMissing", ["Fetch"])
    assert len(events(result, "memory_access_authorized")) == 1


def test_of_racing_decisions_one_counts(project):
    gated(project)
    project.run(run_id="r")
    runtimes = [project.runtime() for _ in range(4)]

    def decide(runtime):
        with runtime:
            try:
                return runtime.approve("r", by="ana")
            except touba.ToubaError as error:
                return error.code

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(decide, runtimes), key=str) == [None, *["RequestAlreadyDecided"] * 3]


@pytest.mark.parametrize("asks_for_review", [True, False])
def test_an_agents_run_is_stored_only_if_its_model_asks_for_a_review(
    project, command, asks_for_review
):
    desk(project, "Clerk\n    into said\ngive said", header="uses Clerk", before=CLERK)
    replies = [
        {"target_ref": "tool:desk/Save", "arguments": {"entry": "e"}},
        *[{"action": "request_human_review", "review_prompt": "Fine?"}] * asks_for_review,
        {"action": "answer_directly", "result": "done"},
    ]
    models = {"Clerk": lambda _: replies.pop(0)}
    with project.runtime(models=models) as runtime:
        result = runtime.run(run_id="r")
    assert (project.root / ".touba").exists() == asks_for_review
    if asks_for_review:
        assert [it["context"] for it in result.pending] == ["Fine?"]
        assert command("approve", "r", "--as", "ana").status == 0
        assert "error[RunConflict]" in project.cli("touba", "resume", "r").stderr
        with project.runtime(models=models) as runtime:
            result = runtime.run(run_id="r")
    assert (result.value, replies, tools(project)) == ("done", [], ["Save"])


def test_a_script_goes_on_from_where_a_tool_approval_paused_it(project):
    save = desk(project, "Clerk\n    into said\ngive said", header="uses Clerk", before=CLERK)
    save["approval_policy"] = {}
    saves = [{"target_ref": "tool:desk/Save", "arguments": {"entry": it}} for it in "ab"]
    project.write("replies.json", [*saves, {"action": "answer_directly", "result": "done"}])
    script = {"provider": "scripted", "grants": [], "config": {"file": "replies.json"}}
    project.resources["agent:desk/Clerk"] = {"kind": "decision_provider", **script}
    result = project.run(run_id="r", limits=touba.Limits(max_provider_calls=3))
    for entry in "ab":
        assert [it["context"] for it in result.pending] == [{"entry": entry}]
        with project.runtime() as runtime:
            runtime.approve("r", by="ana")
            result = runtime.resume("r")
    assert (result.value, len(events(result, "agent_model_called"))) == ("done", 3)


RACE = """
skill Part
    takes item as Text
    gives Text
    uses Fetch
    uses Save
    memory Ledger read
    memory Ledger write
    do
        if item == "asks"
            human.approve
                with context as item
                into approval
        Fetch
            with key as item
            into found
        Save
            with entry as found
            into saved
        give saved

function Otherwise
    gives Text
    do
        give "fell back"

skill Whole
    takes items as List of Text
    gives Text
    uses Part
    memory Ledger read
    memory Ledger write
    on failure handler
        fallback Otherwise
    do
        parallel Part
            each item in items
            with item as item
            max_concurrency 3
            max_items 9
            into all
        give "whole"
"""
AFTER_THE_RACE = """
Whole
    with items as items
    into said
human.approve
    with context as said
    into approval
give said
"""
FAILS_FIRST = """
for _ in range(50 if value == "slow" else 1):
    await asyncio.sleep(0)
if value == "fails":
    raise ToubaHandlerError("No", "no")
return value
"""


def test_a_replay_keeps_the_race_that_a_failure_won_and_drops_its_siblings_request(project):
    desk(project, AFTER_THE_RACE, header=f"{ITEMS}\nuses Whole", before=RACE, fetch=FAILS_FIRST)
    with project.runtime() as runtime:
        paused = runtime.run("Main", run_id="r", inputs={"items": ["asks", "slow", "fails", "d"]})
        assert [it["context"] for it in paused.pending] == ["fell back"]
        runtime.approve("r", by="ana")
        done = runtime.resume("r")
    assert (done.value, tools(project)) == ("fell back", ["Fetch", "Fetch"])
    for kind in ("call_started", "failure_detected", "human_approval_requested"):
        assert sorted(map(str, events(done, kind))) == sorted(map(str, events(paused, kind)))

"""The decision loop, with scripts and Python functions as models."""

import asyncio
import json

import pytest

import touba
from tests.project import events
from tests.providers.clerk import (
    CLERK,
    FETCH,
    QUESTION,
    SAVE,
    answer,
    ask,
    fetched,
    hire,
    refusals,
    script,
)

MALFORMED = "AgentDecisionProviderSchemaViolation"
SCRIBE = """
agent Scribe
    description "Keeps the ledger."
    responsibility "Write what you are given."
    takes entry as Text
    gives Text
    uses Save
    memory Ledger write
    callable_by agent Clerk
"""
DELEGATE = {"target_ref": "agent:desk/Scribe", "arguments": {"entry": "e"}}


def ask_function(project, function, **options):
    with project.runtime(models={"Clerk": function}) as runtime:
        return runtime.run("Main", inputs=QUESTION, **options)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (SAVE, "AgentCapabilityNotAllowed"),
        ({"target_ref": "tool:desk/Invented"}, "AgentCapabilityNotAllowed"),
        ({**FETCH, "arguments": {"key": 1}}, "AgentCapabilityArgumentsInvalid"),
        ({**FETCH, "arguments": {"key": "k", "more": 1}}, "AgentCapabilityArgumentsInvalid"),
        ({"target_ref": "tool:desk/Fetch"}, "AgentCapabilityArgumentsInvalid"),
        ({"target_ref": "tool:desk/Fetch", "argument": {"key": "k"}}, MALFORMED),
        (answer(7), "AgentInterfaceResultTypeMismatch"),
        ({"action": "answer_directly"}, MALFORMED),
        ({"action": "cannot_complete", "reason": "no"}, MALFORMED),
        ({"action": "request_capabilities"}, MALFORMED),
        ("prose", MALFORMED),
        ([], MALFORMED),
    ],
)
def test_a_bad_decision_is_traced_and_the_agent_goes_on(desk, reply, code):
    script(desk, reply, {**FETCH, "arguments": ["k"]}, answer())
    result = ask(desk)
    assert (result.value, refusals(result)) == ("done", [code])
    assert [it["tool"] for it in desk.calls()] == ["Fetch"]
    assert "Invented" not in json.dumps(result.trace)


def test_a_choice_meets_the_agents_own_scope(desk):
    script(desk, SAVE, answer())
    program = desk.program(Clerk={"uses": ["tool:desk/Fetch", "tool:desk/Save"]})
    assert (ask(desk, program=program).reason, desk.calls()) == ("MemoryNotGrantedToOwner", [])


def test_a_delegate_runs_under_its_own_scope_and_lends_none(project):
    hire(project, SCRIBE, uses=["Scribe"])
    script(project, DELEGATE, SAVE, answer())
    script(project, FETCH, SAVE, answer("saved"), agent="agent:desk/Scribe")
    result = ask(project)
    refused = [it["agent_ref"] for it in events(result, "agent_decision_refused")]
    assert (result.value, refused) == ("done", ["agent:desk/Scribe", CLERK])
    assert [it["tool"] for it in project.calls()] == ["Save"]


def test_delegates_share_the_runs_limits(project):
    hire(project, SCRIBE, uses=["Scribe"])
    models = {"Clerk": lambda _: DELEGATE, "agent:desk/Scribe": lambda _: SAVE}
    with project.runtime(models=models) as runtime:
        endless = runtime.run("Main", inputs=QUESTION)
        assert (endless.reason, len(project.calls())) == ("AgentStepLimitExceeded", 8)
        capped = runtime.run("Main", inputs=QUESTION, limits=touba.Limits(max_provider_calls=4))
    assert (capped.reason, len(project.calls())) == ("AgentDecisionProviderBudgetExceeded", 8 + 3)


def test_each_call_in_a_reply_is_a_step(desk):
    script(desk, [FETCH] * 10, answer())
    result = ask(desk)
    assert (result.value, len(desk.calls())) == ("done", 8)
    assert refusals(result) == ["AgentStepLimitExceeded"] * 2


def test_an_answer_waits_for_the_calls_beside_it_and_falls_with_them(desk):
    script(desk, [answer("I saved it"), SAVE], [answer(), FETCH])
    assert (ask(desk).value, fetched(desk)) == ("done", ["k"])


def test_running_out_of_steps_says_what_was_refused(desk):
    script(desk, *[SAVE] * 9)
    assert "AgentCapabilityNotAllowed (8)" in ask(desk).error.message


def test_a_capability_that_fails_fails_the_agent(desk):
    desk.bind("Fetch", "read", body='raise ToubaHandlerError("Down", "down")')
    script(desk, FETCH, answer())
    assert ask(desk).reason == "ToolHandlerReportedError"


def test_observations_are_bounded(desk):
    desk.bind("Fetch", "read", body='return "x" * 60_000')
    script(desk, FETCH, FETCH, answer())
    assert ask(desk).value == "done"
    bounded = ask(desk, limits=touba.Limits(max_observation_bytes=100_000))
    assert bounded.reason == "AgentProviderObservationsBudgetExceeded"


def test_a_review_pauses_the_run(desk):
    script(desk, {"action": "request_human_review", "review_prompt": "May I?"}, FETCH)
    result = ask(desk)
    assert (result.reason, len(result.pending), desk.calls()) == ("human_approval_pending", 1, [])


def test_a_capability_needs_a_description_before_any_model_call(desk):
    script(desk, answer())
    result = ask(desk, program=desk.program(Fetch={"description": None}))
    assert result.reason == "AgentCapabilityDescriptionRequired"
    assert not events(result, "agent_model_called")


def test_a_script_starts_again_in_each_run_and_says_when_it_runs_out(desk):
    script(desk, FETCH)
    with desk.runtime() as runtime:
        results = [runtime.run("Main", inputs=QUESTION) for _ in range(2)]
    assert {it.reason for it in results} == {"AgentDecisionProviderUnavailable"}
    assert "needs reply 2, and its script has 1" in results[1].error.message


def test_a_function_is_told_what_happened_and_cannot_change_the_run(desk):
    asked = []

    def decide(question):
        asked.append(json.loads(json.dumps(question)))
        question["inputs"].clear()
        question["observations"].clear()
        return [[FETCH, SAVE], FETCH, answer()][len(asked) - 1]

    assert ask_function(desk, decide, limits=touba.Limits(max_agent_steps=3)).value == "done"
    first, _, last = asked
    assert [it["name"] for it in first["capabilities"]] == ["Fetch"]
    assert (last["mode"], last["capabilities"], last["inputs"]) == ("finalization", [], QUESTION)
    assert [it.get("value") or it["error"]["code"] for it in last["observations"]] == [
        "entry k",
        "AgentCapabilityNotAllowed",
        "entry k",
    ]


def test_concurrent_runs_of_an_async_function_see_only_their_own_observations(desk):
    async def decide(question):
        await asyncio.sleep(0)
        if len(seen := question["observations"]) == 3:
            return answer("/".join(it["value"] for it in seen))
        return {**FETCH, "arguments": {"key": question["inputs"]["question"]}}

    async def run_all(runtime):
        runs = [runtime.run_async("Main", inputs={"question": it}) for it in "abc"]
        return [it.value for it in await asyncio.gather(*runs)]

    with desk.runtime(models={"Clerk": decide}) as runtime:
        assert asyncio.run(run_all(runtime)) == ["/".join([f"entry {it}"] * 3) for it in "abc"]


def holding_itself():
    loop = []
    loop.append(loop)
    return loop


@pytest.mark.parametrize("key", [float("nan"), 10**400, {1}, "\ud800", holding_itself()], ids=type)
def test_a_value_that_is_not_json_is_malformed(desk, key):
    replies = [answer(), {**FETCH, "arguments": {"key": key}}]
    assert refusals(ask_function(desk, lambda _: replies.pop())) == [MALFORMED]


@pytest.mark.parametrize("kind", [ValueError, StopIteration, SystemExit, TimeoutError])
def test_what_a_function_raises_is_named_and_not_repeated(desk, kind):
    def decide(_):
        raise kind("canary-7")

    result = ask_function(desk, decide)
    assert result.reason == "AgentDecisionProviderUnavailable"
    assert "canary" not in str(result.error) + json.dumps(result.trace)

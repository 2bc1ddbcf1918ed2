import agents
from agents.testing import ScriptedModel, assistant_message, function_call

import touba
from tests.integrations.shop import (
    CALLS,
    REFUND,
    TOGETHER,
    check_calls_made_together,
    check_conversation,
    decisions,
    run_example,
)
from tests.project import events
from touba.integrations.openai_agents import tools

agents.set_tracing_disabled(True)


def scripted(calls, *, together=False):
    written = [function_call(*it, call_id=f"c{n}") for n, it in enumerate(calls)]
    steps = [written] if together else [[it] for it in written]
    return ScriptedModel([*steps, [assistant_message("done")]])


def heard_by(model):
    items = model.calls[-1].input
    texts = [it["output"] for it in items if it.get("type") == "function_call_output"]
    return [(it, it.startswith("Error:")) for it in texts]


@decisions
def test_a_whole_conversation(shop, opened, decision):
    model = scripted(CALLS)
    run_example(opened, "openai_agents", model, decision=decision)
    check_conversation(shop, heard_by(model), decision)


def test_several_calls_in_one_reply(shop, opened):
    model = scripted(TOGETHER, together=True)
    run_example(opened, "openai_agents", model)
    check_calls_made_together(shop, heard_by(model))


def test_looking_ahead_spends_and_traces_nothing(shop, opened):
    session = opened["runtime"].session("Support", limits=touba.Limits(max_tool_calls=2))
    model = scripted([CALLS[0], ("Refund", REFUND | {"amount": "4"}), ("FindOrder", "{broken")])
    run_example(opened | {"session": session}, "openai_agents", model)
    assert [is_error for _, is_error in heard_by(model)] == [False, False, True]
    assert len(events(session, "call_started")) == len(shop.calls()) == 2


def test_after_a_rejection_a_small_sum_pauses_too(shop, opened):
    model = scripted([("Refund", REFUND), ("Refund", REFUND | {"amount": "4"})])
    run_example(opened, "openai_agents", model, decision="reject")
    assert ["human_approval_rejected" in text for text, _ in heard_by(model)] == [True, True]


def test_the_frameworks_own_approval_approves_nothing(shop, opened):
    model = scripted([("Refund", REFUND), ("FindOrder", '{"order": "a", "order": "b"}')])
    agent = agents.Agent(name="Support", model=model, tools=tools(opened["session"]))
    run = agents.Runner.run_sync(agent, "Go.")
    state = run.to_state()
    state.approve(*run.interruptions)
    assert agents.Runner.run_sync(agent, state).final_output == "done"
    [(pending, _), (unreadable, _)] = heard_by(model)
    assert "human_approval_pending" in pending and "no repeated key" in unreadable
    assert shop.calls() == []

import agents
from agents.testing import ScriptedModel, assistant_message, function_call

from tests.integrations.shop import CALLS, REFUND, check_conversation, decisions, run_example
from touba.integrations.openai_agents import tools

agents.set_tracing_disabled(True)


def scripted(calls):
    steps = [[function_call(*it, call_id=f"c{n}")] for n, it in enumerate(calls)]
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

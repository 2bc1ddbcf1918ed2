import asyncio

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from tests.integrations.shop import (
    CALLS,
    REFUND,
    TOGETHER,
    check_calls_made_together,
    check_conversation,
    decisions,
    run_example,
)
from touba.integrations.langchain import tools


def tool_call(name, arguments, id):
    return {"type": "tool_call", "name": name, "args": arguments, "id": id}


def scripted(calls, heard, *, together=False):
    class Model(GenericFakeChatModel):
        def bind_tools(self, *_, **__):
            return self

        def _generate(self, messages, *more, **options):
            results = (it for it in messages if isinstance(it, ToolMessage))
            heard[:] = [(it.content, it.status == "error") for it in results]
            return super()._generate(messages, *more, **options)

    written = [tool_call(*it, f"c{n}") for n, it in enumerate(calls)]
    turns = [written] if together else [[it] for it in written]
    replies = [AIMessage("", tool_calls=it) for it in turns]
    return Model(messages=iter([*replies, "done"]))


@decisions
def test_a_whole_conversation(shop, opened, decision):
    heard = []
    run_example(opened, "langchain", scripted(CALLS, heard), decision=decision)
    check_conversation(shop, heard, decision)


def test_several_calls_in_one_reply(shop, opened):
    heard = []
    run_example(opened, "langchain", scripted(TOGETHER, heard, together=True))
    check_calls_made_together(shop, heard)


def test_resuming_the_graph_approves_nothing(shop, opened):
    session, thread = opened["session"], {"configurable": {"thread_id": "t"}}
    model = scripted([("Refund", REFUND)], [])
    agent = create_agent(model, tools(session), checkpointer=InMemorySaver())

    async def converse():
        for given in ({"messages": ["Go."]}, Command(resume=True), Command(resume=True)):
            assert (await agent.ainvoke(given, thread))["__interrupt__"] and not shop.calls()
        opened["runtime"].approve(session.run_id, by="ann")
        return await agent.ainvoke(Command(resume=True), thread)

    assert (asyncio.run(converse())["messages"][-1].content, len(shop.calls())) == ("done", 1)


def test_outside_a_graph_a_pause_is_an_error_and_a_repeated_write_is_made_once(shop, opened):
    _, refund = tools(opened["session"])
    call = tool_call("Refund", REFUND, "c1")
    waiting = refund.invoke(call)
    assert waiting.status == "error" and waiting.content.startswith("human_approval_pending")
    opened["runtime"].approve(opened["session"].run_id, by="ann")
    replies = [refund.invoke(call), asyncio.run(refund.ainvoke(call))]
    assert ([it.content for it in replies], len(shop.calls())) == (["paid", "paid"], 1)

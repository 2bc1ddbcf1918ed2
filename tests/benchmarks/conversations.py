"""CPU seconds for one whole conversation, when 200 share a process.

Usage: python -m tests.benchmarks.conversations touba|langgraph|pydantic_ai COUNT

The model asks where a parcel is three times, and then answers. It waits 20 ms for each reply, and
the tool 2 ms. Touba also guards and traces each call.
"""

import asyncio
import os
import sys
import tempfile
import time
from pathlib import Path

os.environ.update(LANGSMITH_TRACING="false")
LOOKUPS, AT_ONCE = 3, 200
QUESTION, PARCEL = "Where is my parcel?", {"parcel": "P-7"}
SOURCE = """\
module depot
memory Parcels
tool Locate
    description "Say where a parcel is."
    takes parcel as Text
    gives Text
    uses memory Parcels read
    requires memory_read
agent Clerk
    responsibility "Trace parcels."
    takes question as Text
    gives Text
    uses Locate
    memory Parcels read
    callable_by strategy Ask
strategy Ask
    takes question as Text
    gives Text
    uses Clerk
    do
        Clerk
            with question as question
"""


async def locate(parcel: str) -> str:
    """Say where a parcel is."""
    await asyncio.sleep(0.002)
    return f"{parcel} is in the van"


async def wants_a_lookup(made):
    await asyncio.sleep(0.02)
    return made < LOOKUPS


def touba():
    import subprocess

    import touba

    async def model(request):
        seen = request["observations"]
        if await wants_a_lookup(len(seen)):
            return {"target_ref": "tool:depot/Locate", "arguments": PARCEL}
        return {"action": "answer_directly", "result": seen[-1]["value"]}

    Path("depot.tb").write_text(SOURCE)
    bind = [Path(sys.executable).with_name("touba"), "bind", "depot.tb", "--host", "."]
    subprocess.run(bind, check=True, capture_output=True)
    functions = {"models": {"Clerk": model}, "tools": {"Locate": locate}}
    runtime = touba.Runtime(touba.compile("depot.tb"), touba.Host("."), **functions)

    async def talk():
        return (await runtime.run_async(inputs={"question": QUESTION})).value

    return talk


def langgraph():
    from langchain_core.messages import AIMessage
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    async def model(state):
        made = len(state["messages"]) // 2
        if await wants_a_lookup(made):
            reply = AIMessage("", tool_calls=[{"name": "locate", "args": PARCEL, "id": str(made)}])
        else:
            reply = AIMessage(state["messages"][-1].content)
        return {"messages": [reply]}

    graph = StateGraph(MessagesState)
    graph.add_node("clerk", model)
    graph.add_node("tools", ToolNode([locate]))
    graph.add_edge(START, "clerk")
    graph.add_conditional_edges("clerk", tools_condition)
    graph.add_edge("tools", "clerk")
    compiled = graph.compile()

    async def talk():
        return (await compiled.ainvoke({"messages": [QUESTION]}))["messages"][-1].content

    return talk


def pydantic_ai():
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    async def model(history, _):
        if await wants_a_lookup(len(history) // 2):
            return ModelResponse(parts=[ToolCallPart("locate", PARCEL)])
        return ModelResponse(parts=[TextPart(history[-1].parts[0].content)])

    clerk = Agent(FunctionModel(model), tools=[locate])

    async def talk():
        return (await clerk.run(QUESTION)).output

    return talk


async def cpu_seconds(talk, count):
    async def line(turns):
        for _ in range(turns):
            assert await talk() == "P-7 is in the van"

    await line(1)
    began = time.process_time()
    await asyncio.gather(*(line(count // AT_ONCE) for _ in range(AT_ONCE)))
    return (time.process_time() - began) / (count // AT_ONCE * AT_ONCE)


if __name__ == "__main__":
    contenders = {it.__name__: it for it in (touba, langgraph, pydantic_ai)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(asyncio.run(cpu_seconds(contenders[sys.argv[1]](), int(sys.argv[2]))))

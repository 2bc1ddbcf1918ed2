"""What a session costs. Usage: python -m tests.benchmarks.sessions [CALLS [ROUNDS]]

Every figure is CPU time of the whole process.
"""

import asyncio
import gc
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from pydantic_ai import Agent, FunctionToolset, Tool
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from tests.project import Project
from touba.integrations.pydantic_ai import toolset

PROGRAM = """\
module desk

memory Ledger

tool Find
    description "Find an order."
    takes order as Text
    gives Text
    uses memory Ledger read
    requires memory_read

agent Support
    responsibility "Help."
    gives Text
    uses Find
    memory Ledger read
"""
LABELS = """\
    uses ReadMail
    uses Send

tool ReadMail
    description "Read a mail."
    takes order as Text
    gives Text
    untrusted

tool Send
    description "Send an order."
    takes order as Text
    gives Text
    protects order known
"""
CALLS_PER_CONVERSATION, AT_ONCE, BLOCKS = 3, 50, 50
QUESTION = "Where is A-1?"


async def find(order: str) -> str:
    """Find an order."""
    await asyncio.sleep(0.002)
    return f"{order} has shipped"


async def echo(order: str) -> str:
    return order


async def model(messages, _):
    await asyncio.sleep(0.02)
    if len(messages) < 2 * CALLS_PER_CONVERSATION:
        return ModelResponse([ToolCallPart("Find", {"order": "A-1"})])
    return ModelResponse([TextPart(messages[-1].parts[0].content)])


def runtime_in(folder, function, *, has_labels=False, is_stored=False):
    project = Project(Path(tempfile.mkdtemp(dir=folder)))
    project.write("desk.tb", PROGRAM + LABELS * has_labels)
    project.bind("Find", "read")
    others = ["ReadMail", "Send"] * has_labels
    for name in others:
        project.bind(name)
    tools = dict.fromkeys(["Find", *others], function)
    return project.runtime(tools=tools, state=project.root / "state.db" if is_stored else None)


def call_costs(session, count):
    """Microseconds for a call, in each of BLOCKS parts of one session."""
    names = [it["name"] for it in session.tools]
    for block in range(BLOCKS):
        began, size = time.process_time(), count // BLOCKS
        for index in range(block * size, (block + 1) * size):
            name = names[index % len(names)]
            order = f"A-{0 if name == 'Send' else index}"
            assert session.call(name, {"order": order}, call_id=str(index)).value == order
        yield (time.process_time() - began) / size * 1e6


def long_sessions(folder, count):
    print(f"One call, in the first and the last tenth of {count:,} (the bar: no slower)")
    for what, options in {
        "a read": {},
        "a read, stored": {"is_stored": True},
        "reads and protected calls, stored": {"is_stored": True, "has_labels": True},
    }.items():
        with runtime_in(folder, echo, **options) as runtime, runtime.session("Support") as session:
            costs = list(call_costs(session, count))
        first, last = median(costs[: BLOCKS // 10]), median(costs[-BLOCKS // 10 :])
        print(f"  {what}: {first:,.0f} and {last:,.0f} µs, a ratio of {last / first:.2f}")


async def conversation_cost(converse):
    """In milliseconds. Garbage is collected first, so that neither side pays for the other's."""
    gc.collect()
    began = time.process_time()
    runs = await asyncio.gather(*(converse() for _ in range(AT_ONCE)))
    assert {it.output for it in runs} == {"A-1 has shipped"}
    return (time.process_time() - began) / AT_ONCE * 1000


async def conversations(in_memory, stored, rounds):
    """pydantic-ai itself spends more on any toolset than on a tool of the agent's own."""
    with_tool, agent = Agent(FunctionModel(model)), Agent(FunctionModel(model))
    with_tool.tool_plain(name="Find")(find)
    unguarded = FunctionToolset([Tool(find, name="Find")])

    async def guarded(runtime):
        async with runtime.session("Support") as session:
            return await agent.run(QUESTION, toolsets=[toolset(session)])

    baselines = {
        "in a toolset": lambda: agent.run(QUESTION, toolsets=[unguarded]),
        "as the agent's own tool": lambda: with_tool.run(QUESTION),
    }
    ours = {"in a session": lambda: guarded(in_memory), "in a stored one": lambda: guarded(stored)}
    costs = {name: [] for name in baselines | ours}
    for _ in range(rounds + 1):
        for name, converse in (baselines | ours).items():
            costs[name].append(await conversation_cost(converse))
    print(
        f"A pydantic-ai conversation of {CALLS_PER_CONVERSATION} calls, {AT_ONCE} at once "
        "(the bar: the guard adds under 15%)"
    )
    for name, (_, *mine) in costs.items():  # The first round warms up.
        print(f"  the function {name}: {median(mine):.1f} ms")
        for other in baselines if name in ours else ():
            added = median(a / b - 1 for a, b in zip(mine, costs[other][1:], strict=True))
            print(f"    {added:+.0%} on the function {other}")


def main(calls=10_000, rounds=15):
    with tempfile.TemporaryDirectory() as folder:
        long_sessions(folder, calls)
        with (
            runtime_in(folder, find) as in_memory,
            runtime_in(folder, find, is_stored=True) as kept,
        ):
            asyncio.run(conversations(in_memory, kept, rounds))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

"""What a session costs. Usage: python -m tests.benchmarks.sessions [CALLS [CONVERSATIONS]]

Every figure is CPU time of the whole process.
"""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from pydantic_ai import Agent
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
CALLS_PER_CONVERSATION, AT_ONCE, ROUNDS, BLOCKS = 3, 200, 7, 50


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


async def conversation_cost(converse, count):
    slots = asyncio.Semaphore(AT_ONCE)

    async def one():
        async with slots:
            assert (await converse()).output == "A-1 has shipped"

    began = time.process_time()
    await asyncio.gather(*(one() for _ in range(count)))
    return (time.process_time() - began) / count * 1000


async def compare(what, runtime, count):
    bare, guarded = Agent(FunctionModel(model)), Agent(FunctionModel(model))
    bare.tool_plain(name="Find")(find)

    async def in_a_session():
        async with runtime.session("Support") as session:
            return await guarded.run("Where is A-1?", toolsets=[toolset(session)])

    sides = (lambda: bare.run("Where is A-1?"), in_a_session)
    for side in sides:
        await conversation_cost(side, 5)
    pairs = [[await conversation_cost(it, count) for it in sides] for _ in range(ROUNDS)]
    without, within = map(median, zip(*pairs, strict=True))
    added = sorted(ours / theirs - 1 for theirs, ours in pairs)
    print(
        f"  {what}: {without:.1f} ms alone and {within:.1f} ms guarded, "
        f"{median(added):+.0%} (from {added[0]:+.0%} to {added[-1]:+.0%})"
    )


def main(calls=10_000, conversations=200):
    with tempfile.TemporaryDirectory() as folder:
        long_sessions(folder, calls)
        print(
            f"A pydantic-ai conversation of {CALLS_PER_CONVERSATION} calls, "
            f"{AT_ONCE} at once, each in a new session (the bar: under +15%)"
        )
        for what, is_stored in (("not stored", False), ("stored", True)):
            with runtime_in(folder, find, is_stored=is_stored) as runtime:
                asyncio.run(compare(what, runtime, conversations))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

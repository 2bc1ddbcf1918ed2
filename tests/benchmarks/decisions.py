"""CPU time for each of an agent's decisions, beside pydantic-ai and openai-agents.

Usage: python -m tests.benchmarks.decisions

Each contender's model is an async function that picks one async, typed tool N times and then
answers. Touba also guards and traces each call. Each figure is the median of interleaved rounds.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import touba
from tests.project import DESK, Project

LENGTHS = (10, 100)
LONG_RUN = 10_000
ROUNDS = 7
TARGET = 0.2
PROMPT = "Answer from the ledger."
CLERK = f"""
agent Clerk
    responsibility "{PROMPT}"
    gives Text
    uses Fetch
    memory Ledger read
    callable_by strategy Main

strategy Main
    gives Text
    uses Clerk
    do
        Clerk
            into answer
        give answer
"""


class Plan:
    """How many tool calls the model still has to make, and how many the tool has served."""

    left = served = 0

    @classmethod
    def wants_a_call(cls):
        cls.left -= 1
        return cls.left >= 0


async def fetch(key: str) -> str:
    """Read one entry."""
    Plan.served += 1
    await asyncio.sleep(0)
    return key


@contextmanager
def with_touba():
    async def decide(_):
        if Plan.wants_a_call():
            return {"target_ref": "tool:desk/Fetch", "arguments": {"key": "k"}}
        return {"action": "answer_directly", "result": "done"}

    limits = touba.Limits(max_agent_steps=LONG_RUN + 1, max_provider_calls=LONG_RUN + 1)
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.source(DESK, CLERK)
        project.write("ledger.py", f"import sys\nfetch = sys.modules[{__name__!r}].fetch\n")
        project.bind("Fetch", "read")["handler"]["function"] = "ledger:fetch"
        with project.runtime(models={"Clerk": decide}) as runtime:
            yield lambda: runtime.run(limits=limits).value


@contextmanager
def with_pydantic_ai():
    from pydantic_ai import Agent, ModelResponse, TextPart, ToolCallPart, UsageLimits
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    async def decide(messages, info):
        part = ToolCallPart("fetch", {"key": "k"}) if Plan.wants_a_call() else TextPart("done")
        # Given no usage, FunctionModel would estimate it from the whole history each time.
        return ModelResponse(parts=[part], usage=RequestUsage(input_tokens=1, output_tokens=1))

    agent = Agent(FunctionModel(decide), instructions=PROMPT, tools=[fetch])
    limits = UsageLimits(request_limit=None)
    with asyncio.Runner() as loop:
        yield lambda: loop.run(agent.run("Go.", usage_limits=limits)).output


@contextmanager
def with_openai_agents():
    import agents
    from openai.types import responses

    def call():
        return responses.ResponseFunctionToolCall(
            type="function_call",
            call_id=f"call_{Plan.left}",
            name="fetch",
            arguments=json.dumps({"key": "k"}),
        )

    def answer():
        text = responses.ResponseOutputText(type="output_text", text="done", annotations=[])
        return responses.ResponseOutputMessage(
            id="answer", type="message", role="assistant", status="completed", content=[text]
        )

    class Scripted(agents.Model):
        async def get_response(self, *_, **__):
            item = call() if Plan.wants_a_call() else answer()
            return agents.ModelResponse(output=[item], usage=agents.Usage(), response_id=None)

        def stream_response(self, *_, **__):
            raise NotImplementedError

    agents.set_tracing_disabled(True)
    tools = [agents.function_tool(fetch)]
    agent = agents.Agent(name="Clerk", instructions=PROMPT, model=Scripted(), tools=tools)
    with asyncio.Runner() as loop:
        yield lambda: loop.run(agents.Runner.run(agent, "Go.", max_turns=LONG_RUN)).final_output


def microseconds_per_decision(run, length):
    runs = max(1, 100 // length)
    began = time.process_time()
    for _ in range(runs):
        Plan.left, Plan.served = length, 0
        if (run(), Plan.served) != ("done", length):
            sys.exit("A contender did not make its calls and then answer.")
    return (time.process_time() - began) / (runs * length) * 1e6


def medians(contenders, length):
    rounds = [
        {name: microseconds_per_decision(run, length) for name, run in contenders.items()}
        for _ in range(ROUNDS + 1)
    ]
    return {name: statistics.median(it[name] for it in rounds[1:]) for name in contenders}


def main():
    with with_touba() as ours, with_pydantic_ai() as first, with_openai_agents() as second:
        peers = {"pydantic-ai": first, "openai-agents": second}
        for length in LENGTHS:
            costs = medians({"touba": ours, **peers}, length)
            print(f"{length} decisions: touba {costs['touba']:.0f} us of CPU each")
            for name in peers:
                ratio = costs["touba"] / costs[name]
                verdict = "under" if ratio < TARGET else "OVER"
                print(f"  {name} {costs[name]:.0f} us: ratio {ratio:.3f}, {verdict} {TARGET}")
        for length in (LONG_RUN // 10, LONG_RUN):
            cost = medians({"touba": ours}, length)["touba"]
            print(f"{length} decisions: touba {cost:.0f} us of CPU each")


if __name__ == "__main__":
    main()

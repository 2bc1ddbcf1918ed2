"""What one step costs in a peer: `python peers.py PEER STEPS` prints seconds per step.

Each step calls one function that takes a small record and gives another, as ours does.
Building the graph and a short warm-up are not timed. `--cold` skips the warm-up.
"""

import operator
import os
import sys
import tempfile
import time
from contextlib import ExitStack
from typing import Annotated, TypedDict

os.environ.update(LANGSMITH_TRACING="false", BURR_TELEMETRY_ENABLED="false")
cleanup = ExitStack()


class Item(TypedDict):
    number: int
    label: str


FIRST = Item(number=0, label="parcel")


def advance(item):
    return {"number": item["number"] + 1, "label": item["label"]}


def langgraph(checkpointer=None):
    from langgraph.graph import END, START, StateGraph

    class Looping(Item):
        last: int

    graph = StateGraph(Looping)
    graph.add_node("advance", advance, input_schema=Looping)
    graph.add_edge(START, "advance")
    graph.add_conditional_edges("advance", lambda s: END if s["number"] == s["last"] else "advance")
    compiled = graph.compile(checkpointer=checkpointer)

    def run(steps):
        config = {"recursion_limit": steps + 1, "configurable": {"thread_id": str(steps)}}
        return compiled.invoke({**FIRST, "last": steps}, config)["number"]

    return run


def langgraph_sqlite():
    from langgraph.checkpoint.sqlite import SqliteSaver

    folder = cleanup.enter_context(tempfile.TemporaryDirectory())
    return langgraph(cleanup.enter_context(SqliteSaver.from_conn_string(f"{folder}/state.db")))


def langgraph_send():
    from langgraph.graph import START, StateGraph
    from langgraph.types import Send

    class Fanning(TypedDict):
        width: int
        total: Annotated[int, operator.add]

    graph = StateGraph(Fanning)
    graph.add_node("one", lambda item: {"total": advance(item)["number"]})
    graph.add_conditional_edges(START, lambda s: [Send("one", FIRST) for _ in range(s["width"])])
    compiled = graph.compile()
    return lambda steps: compiled.invoke({"width": steps, "total": 0})["total"]


def burr():
    from burr.core import ApplicationBuilder, Condition, action, default

    @action(reads=list(FIRST), writes=list(FIRST))
    def step(state):
        return state.update(**advance(state))

    @action(reads=[], writes=[])
    def end(state):
        return state

    def run(steps):
        more = Condition.lmda(lambda state: state["number"] < steps, ["number"])
        builder = ApplicationBuilder().with_actions(step, end).with_state(**FIRST)
        builder = builder.with_transitions(("step", "step", more), ("step", "end", default))
        *_, state = builder.with_entrypoint("step").build().run(halt_after=["end"])
        return state["number"]

    return run


if __name__ == "__main__":
    peers = {it.__name__: it for it in (langgraph, langgraph_sqlite, langgraph_send, burr)}
    steps = int(sys.argv[2])
    with cleanup:
        run = peers[sys.argv[1]]()
        if "--cold" not in sys.argv:
            run(20)
        began = time.perf_counter()
        counted = run(steps)
        print((time.perf_counter() - began) / steps)
    assert counted == steps

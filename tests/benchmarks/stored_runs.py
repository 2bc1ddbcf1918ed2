"""What stored runs and listeners cost: `python -m tests.benchmarks.stored_runs [RUNS]`."""

import asyncio
import gc
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from attrs import evolve

from tests.project import DESK, Project
from touba.runs.sqlite import run_rows

CALLS, ROUNDS, WAITING = 2_000, 21, 20
PROGRAM = """
skill Check
    takes item as Text
    gives Text
    do
        human.approve
            with context as item
            into approval
        give item

strategy Ask
    takes items as List of Text
    uses Check
    do
        parallel Check
            each item in items
            with item as item
            max_concurrency 2000
            max_items 2000
            into checked
"""
READS = """
strategy Read
    takes items as List of Text
    uses Fetch
    memory Ledger read
    do
        for item in items
            Fetch
                with key as item
                into found
"""


async def waits(key):
    await asyncio.sleep(0.001)
    return key


async def yields(key):
    await asyncio.sleep(0)
    return key


def seconds(clock, work, *arguments, **options):
    began = clock()
    work(*arguments, **options)
    return clock() - began


cpu_seconds = partial(seconds, time.process_time)


def per_call(project, clock, count, function, **options):
    """With `close`, so that the delivery of every event counts."""

    def read():
        with runtime:
            assert runtime.run(inputs={"items": ["k"] * count}).status == "success"

    runtime = project.runtime(tools={"Fetch": function}, **options)
    runtime.run(inputs={"items": ["k"]})
    gc.collect()
    return seconds(clock, read) / count


def calls(project):
    """Each round measures both ways in turn, so that a change in load meets both."""
    project.source(DESK, READS)
    cpu, wall, stored = time.process_time, time.perf_counter, {"state": project.root / "calls.db"}
    kinds = {
        "an async function that waits 1 ms, wall time": (wall, CALLS // 10, waits, {}),
        "a plain function, journalled": (cpu, CALLS, lambda key: key, stored),
        "a plain function": (cpu, CALLS, lambda key: key, {}),
        "an async function that only yields": (cpu, CALLS, yields, {}),
    }
    for kind, (*how, options) in kinds.items():
        variants = options, options | {"on_event": lambda event: None}
        rounds = [[per_call(project, *how, **it) * 1e6 for it in variants] for _ in range(ROUNDS)]
        plain = median(without for without, _ in rounds)
        added = median(heard - without for without, heard in rounds)
        print(
            f"a call of {kind}: {plain:.1f} µs; a listener that does nothing adds "
            f"{added:.1f} µs, or {added / plain:.1%} (bar: under 10%)"
        )


def decisions(project):
    project.source(DESK, PROGRAM)
    costs = []
    for count in (100, 2_000):
        with project.runtime(state=project.root / f"{count}.db") as runtime:
            paused = runtime.run(inputs={"items": ["k"] * count})
            ids = [it["request_id"] for it in paused.pending[:: count // 50]]
            cost = median(cpu_seconds(runtime.approve, paused.run_id, it, by="a") for it in ids)
        print(f"a decision among {count:,} open requests: {cost * 1e6:.0f} µs")
        costs.append(cost)
    print(f"20 times the requests cost {costs[1] / costs[0]:.2f} times as much (bar: 2)")


def fill(runtime, count):
    """With copies of one real, finished run."""
    backend, inputs = runtime._backend, {"items": []}
    request, kept = (
        backend.requests.run(inputs=inputs),
        backend.engines.get(backend.checked).storable,
    )
    outcome = backend.ask(lambda it: it.start(backend.checked, request)).wait()

    def add_all(database):
        for index in range(count):
            number = run_rows.add(database, evolve(request, run_id=f"past-{index}"), kept)
            run_rows.settle(database, number, "success", outcome)

    backend.ask(lambda it: it.state.write(add_all)).wait()


def listing(project, most):
    project.source(DESK, PROGRAM)
    costs = []
    for count in (most // 100, most):
        with project.runtime(state=project.root / f"many-{count}.db") as runtime:
            for _ in range(WAITING):
                runtime.run(inputs={"items": ["k"]})
            fill(runtime, count)
            assert len(runtime.runs("waiting")) == WAITING
            cost = median(cpu_seconds(runtime.runs, "waiting") for _ in range(9))
            deleting = median(cpu_seconds(runtime.delete, f"past-{it}") for it in range(9))
        print(f"runs(status=...) finds {WAITING} among {count:,}: {cost * 1e3:.2f} ms")
        print(f"delete(...) of one among {count:,}: {deleting * 1e3:.2f} ms")
        costs.append((cost, deleting))
    for name, (few, many) in zip(("runs", "delete"), zip(*costs, strict=True), strict=True):
        print(f"100 times the runs make {name} cost {many / few:.2f} times as much (bar: 2)")


def main(most=100_000):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.bind("Fetch", "read")
        calls(project)
        decisions(project)
        listing(project, most)
    print("Figures are CPU time, unless they say otherwise.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

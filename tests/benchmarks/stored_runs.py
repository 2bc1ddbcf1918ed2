"""What stored runs and listeners cost: `python -m tests.benchmarks.stored_runs [RUNS]`."""

import asyncio
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from attrs import evolve

from tests.project import DESK, Project
from touba.runs.sqlite import run_rows

CALLS, ROUNDS, WAITING = 3_000, 15, 20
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


async def fetch(key):
    await asyncio.sleep(0)
    return key


def cpu_seconds(work, *arguments, **options):
    began = time.process_time()
    work(*arguments, **options)
    return time.process_time() - began


def per_call(project, function, **options):
    """With `close`, so that the delivery of every event counts."""

    def read():
        with runtime:
            assert runtime.run(inputs={"items": ["k"] * CALLS}).status == "success"

    runtime = project.runtime(tools={"Fetch": function}, **options)
    return cpu_seconds(read) / CALLS


def calls(project):
    project.source(DESK, READS)
    kinds = {
        "an async function that only yields": (fetch, {}),
        "a plain function": (lambda key: key, {}),
        "a plain function, journalled": (lambda key: key, {"state": project.root / "calls.db"}),
    }
    for kind, (function, options) in kinds.items():
        variants = options, options | {"on_event": lambda event: None}
        rounds = [[per_call(project, function, **it) for it in variants] for _ in range(ROUNDS)]
        plain, heard = (min(column) * 1e6 for column in zip(*rounds, strict=True))
        print(
            f"a call of {kind}: {plain:.1f} µs; a listener that does nothing adds "
            f"{heard - plain:.1f} µs, or {heard / plain - 1:.1%} (bar: under 10%)"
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
        print(f"runs(status=...) finds {WAITING} among {count:,}: {cost * 1e3:.2f} ms")
        costs.append(cost)
    print(f"100 times the runs cost {costs[1] / costs[0]:.2f} times as much (bar: 2)")


def main(most=100_000):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.bind("Fetch", "read")
        calls(project)
        decisions(project)
        listing(project, most)
    print("All figures are CPU time.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

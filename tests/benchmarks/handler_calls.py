"""A loop of governed calls on a warm Runtime, for the benchmarks of handlers."""

import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import touba
from tests.project import LEDGER, Project

PROGRAM = """\
module desk
memory Ledger
type Item
    number is Int
    label is Text
tool Advance
    takes item as Item
    gives Item
    uses memory Ledger read
    requires memory_read
strategy Main
    takes numbers as List of Int
    uses Advance
    memory Ledger read
    do
        for n in numbers
            Advance
                with item as record Item { number as n, label as "parcel" }
                into next
"""


@contextmanager
def serving(handler, code, sandbox=False):
    """Gives a function that makes so many calls, and says how many seconds each took."""
    with TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.source(PROGRAM)
        project.write("tools.py", code)
        project.write("data/entry.txt", "")
        project.bind("Advance", "read").update(handler=handler, sandbox={"required": sandbox})
        project.resources[LEDGER]["paths"] = ["data"]
        with project.runtime() as runtime:

            def seconds_each(calls, clock=time.perf_counter):
                inputs, limits = {"numbers": list(range(calls))}, touba.Limits(max_steps=10**7)
                began = clock()
                result = runtime.run(inputs=inputs, limits=limits)
                took = clock() - began
                assert result.status == "success", result.error
                return took / calls

            yield seconds_each


def compare(what, ours, base, bar, calls, rounds=41):
    """In many short turns, so that the machine's drift falls on both alike."""
    ours(calls), base(calls)
    pairs = [(ours(calls), base(calls)) for _ in range(rounds)]
    mine, other = (median(side) * 1e6 for side in zip(*pairs, strict=True))
    ratio = median(a / b for a, b in pairs)
    beside = f" (bar {bar})" if bar else ""
    print(f"{what}: {mine:.0f} µs / {other:.0f} µs = {ratio:.2f}{beside}", flush=True)

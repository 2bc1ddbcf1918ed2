"""Times the audit commands on real traces. Usage: python -m tests.benchmarks.auditing [RUNS]"""

import sys
import tempfile
import time
from pathlib import Path

from tests.project import DESK, Project

STRATEGIES = """
strategy ReadAll
    takes keys as List of Text
    uses Fetch
    memory Ledger read
    do
        for key in keys
            Fetch
                with key as key
                into found

strategy Copy
    uses Fetch
    uses Save
    memory Ledger read
    memory Ledger write
    do
        Fetch
            with key as "F"
            into found
        Save
            with entry as found
            into saved
"""


def write_traces(project, runs):
    project.source(DESK, STRATEGIES)
    project.bind("Fetch", "read")["memories"][0]["content"] = "result"
    project.bind("Save", "write")["memories"][0]["content"] = "arguments.entry"
    with project.runtime() as runtime:
        keys = [str(index) for index in range(10 * runs)]
        runtime.run("ReadAll", inputs={"keys": keys}).save_trace(project.root / "long.json")
        for index in range(runs):
            runtime.run("Copy").save_trace(project.root / f"many/{index}.json")


def main(runs=10_000):
    with tempfile.TemporaryDirectory() as folder:
        write_traces(project := Project(Path(folder)), runs)
        size = (project.root / "long.json").stat().st_size
        print(f"long.json has {10 * runs:,} calls in {size / 1e6:.0f} MB; many has {runs:,} runs")
        for command in (
            "inspect long.json",
            "inspect long.json --html long.html",
            "lineage --text F many",
        ):
            began = time.perf_counter()
            project.cli("touba", *command.split()).check_returncode()
            print(f"{time.perf_counter() - began:5.1f} s  touba {command}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

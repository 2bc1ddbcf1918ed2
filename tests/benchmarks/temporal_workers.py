"""Times runs on Temporal's development server, with one worker and with two.

Usage: python -m tests.benchmarks.temporal_workers
"""

import asyncio
import os
import tempfile
import time
from pathlib import Path

from attrs import evolve

from tests.project import Project
from tests.runs.temporal.cluster import Cluster, InProcess, dev_server, finish, wait_until
from tests.runs.temporal.programs import FAN_OF_READS, HANG_ONCE, desk

RUNS = 8
WORKLOADS = {
    "a 500 ms tool, --max-calls 4": ("await asyncio.sleep(0.5)\nreturn value", 4, 15),
    "an instant tool": ("return value", 100, 50),
}


def calls_per_second(cluster, workers, body, max_calls, calls_per_run):
    desk(cluster.project, FAN_OF_READS, fetch=body)
    cluster.start_workers(workers, "--max-calls", str(max_calls))
    local = InProcess(cluster.project, cluster.address)
    local.settings = evolve(local.settings, task_queue=cluster.queue)

    async def measure():
        await asyncio.gather(*(local.start(keys=["warm"]) for _ in range(RUNS)))
        began = time.perf_counter()
        runs = (local.start(keys=["k"] * calls_per_run) for _ in range(RUNS))
        assert {it.status for it in await asyncio.gather(*runs)} == {"success"}
        return RUNS * calls_per_run / (time.perf_counter() - began)

    return local.run(measure, with_worker=False)


def seconds_to_take_over(cluster):
    project = cluster.project
    desk(project, FAN_OF_READS, fetch=HANG_ONCE)
    cluster.start_workers(2)
    client = cluster.start("exec", "desk.tb", "--inputs-json", '{"keys": ["k"]}')
    hanging = project.root / "hanging.pid"
    wait_until(hanging.exists)
    cluster.kill(int(hanging.read_text()))
    began = time.perf_counter()
    wait_until(lambda: len(project.calls()) == 2)
    seconds = time.perf_counter() - began
    assert finish(client)["exit"] == 0
    return seconds


def report(address, label, measure, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        cluster = Cluster(Project(Path(folder)), address)
        try:
            figure = measure(cluster, *arguments)
        finally:
            cluster.stop()
    print(f"{label}: {figure:.1f} (load average {os.getloadavg()[0]:.1f})", flush=True)


if __name__ == "__main__":
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as logs, dev_server(Path(logs, "log")) as address:
        for name, workload in WORKLOADS.items():
            for workers in (1, 2):
                label = f"calls a second, {name}, {workers} worker(s)"
                report(address, label, calls_per_second, workers, *workload)
        report(address, "seconds until a killed worker's read is remade", seconds_to_take_over)

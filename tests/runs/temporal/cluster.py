"""Temporal's development server on loopback, and `touba worker` processes for one project."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import asynccontextmanager, contextmanager, nullcontext
from pathlib import Path

import pytest
from temporalio.client import Client

from tests.project import BIN
from touba.diagnostics import ToubaError
from touba.runs.engines import Engines
from touba.runs.setup import Setup
from touba.runs.temporal import Settings
from touba.runs.temporal.connection import Connection
from touba.runs.temporal.service import TemporalRuns
from touba.runs.temporal.worker import serve
from touba.runtime.requests import run_request

ROOT = Path(__file__).parents[3]


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def dev_server(log):
    """Gives its address."""
    program = shutil.which("temporal", path=f"{ROOT}/.services/conda/bin:{os.environ['PATH']}")
    assert program, "`make test-services` installs Temporal"
    port = free_port()
    command = [program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port]
    environment = {**os.environ, "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    with (
        log.open("w") as output,
        subprocess.Popen(
            map(str, command), env=environment, stdout=output, stderr=output
        ) as server,
    ):
        try:
            wait_until(lambda: _is_listening(port) and "Temporal Server" in log.read_text())
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


class Cluster:
    """A task queue of its own. Workers run in the project's folder, and clients in an empty one."""

    def __init__(self, project, address):
        self.project = project
        self.address = address
        self.queue = f"queue-{uuid.uuid4().hex[:8]}"
        self.options = ("--temporal", address, "--task-queue", self.queue)
        self.log = project.root / "workers.log"
        self.workers = []

    def start_workers(self, count=1, *options, env=None, host="."):
        self.project.save()
        with self.log.open("a") as log:
            started = [
                subprocess.Popen(
                    [BIN / "touba", "worker", "--host", host, *self.options, *options],
                    cwd=self.project.root,
                    env={**os.environ, **(env or {})},
                    stdout=log,
                    stderr=log,
                )
                for _ in range(count)
            ]
        self.workers += started
        wait_until(lambda: self.log.read_text().count("Serving") == len(self.workers))
        return started

    def kill(self, pid):
        (worker,) = (it for it in self.workers if it.pid == pid)
        worker.kill()
        worker.wait()

    def stop(self):
        for worker in self.workers:
            self.kill(worker.pid)

    def cli(self, *arguments, env=None):
        return self.project.cli("touba", *arguments, *self.options, env=env)

    def start(self, *arguments):
        return self.project.start("touba", *arguments, "--output", "json", *self.options)

    def outcome(self, *arguments, env=None):
        done = self.cli(*arguments, "--output", "json", env=env)
        assert done.stdout, done.stderr
        return {"exit": done.returncode, "stderr": done.stderr, **json.loads(done.stdout)}

    def exec(self, *options, env=None):
        return self.outcome("exec", "desk.tb", *options, env=env)

    def history(self, run_id):
        async def fetch():
            client = await Client.connect(self.address)
            return await client.get_workflow_handle(run_id).fetch_history()

        return asyncio.run(fetch())

    def stored_bytes(self, run_id):
        return b"".join(event.SerializeToString() for event in self.history(run_id).events)


def finish(process):
    out, err = process.communicate(timeout=120)
    assert out, err
    return {"exit": process.returncode, "stderr": err, **json.loads(out)}


def payloads(outcome, kind):
    return [event["payload"] for event in outcome["trace"]["events"] if event["kind"] == kind]


class InProcess:
    """A client and workers on this event loop, for tests that lower a limit or a wait."""

    def __init__(self, project, address):
        self.project = project
        self.settings = Settings(address, task_queue=f"queue-{uuid.uuid4().hex[:8]}")
        self.notices = []

    async def connect(self):
        self.connection = await Connection.open(self.settings)
        self.runs = TemporalRuns(self.connection, self.notices.append)

    @asynccontextmanager
    async def worker(self):
        self.project.save()
        setup = Setup.of(self.project.root, None, None, None)
        engines = Engines(setup.source(follow=True), setup)
        stop = asyncio.Event()
        serving = asyncio.create_task(serve(self.connection, engines, 100, stop))
        try:
            yield
        finally:
            stop.set()
            await serving

    async def start(self, run_id=None, limits=None, principal=None, **inputs):
        checked = self.project.program()._checked
        asked = {"limits": limits, "run_id": run_id, "principal": principal}
        request = run_request(checked.program, inputs=inputs, **asked)
        return await self.runs.start(checked, request)

    async def resume(self, run_id):
        return await self.runs.resume(run_id)

    def handle(self, run_id):
        return self.connection.client.get_workflow_handle(run_id)

    def run(self, scenario, *, with_worker=True):
        async def main():
            await self.connect()
            async with self.worker() if with_worker else nullcontext():
                return await scenario()

        return asyncio.run(main())


async def code_of(work):
    with pytest.raises(ToubaError) as refusal:
        await work
    return refusal.value.code

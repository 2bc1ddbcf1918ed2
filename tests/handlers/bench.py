"""A bench that calls handlers directly, with permits made by hand."""

import asyncio
import json
import os
import textwrap
from contextlib import nullcontext
from pathlib import Path

import pytest
from attrs import evolve

from touba.air.definitions import Parameter, Program, RunLimits, Tool
from touba.air.refs import TEXT
from touba.diagnostics import NOWHERE
from touba.dispatch.ports import HandlerFault
from touba.dispatch.threads import HandlerLoop
from touba.guard.verdicts import Permit
from touba.handlers.pool import HandlerPool
from touba.host.files import HostPaths, assemble_host
from touba.host.handler_specs import ProcessSpec, PythonSpec, SuppliedSpec, WorkerSpec
from touba.host.manifest import Binding, NoEffect


class Bench:
    def __init__(self, folder, runner):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.run = runner.run
        host = evolve(assemble_host(), paths=HostPaths(folder / "touba.manifest.json"))
        self.supplied = {}
        self.pool = HandlerPool(Program("module:app", {}, RunLimits()), host, self.supplied)
        self.kept = []
        self.spec = None

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")

    def function(self, source, path="tools:run", kind="python"):
        self.write("tools.py", source)
        self.spec = PythonSpec(path) if kind == "python" else WorkerSpec(function=path)

    def supply(self, function):
        self.supplied["tool:app/Recall"] = function
        self.spec = SuppliedSpec()

    def script(self, kind, source, command="python", name="tool.py"):
        self.write(name, source)
        self.spec = {"process": ProcessSpec, "worker": WorkerSpec}[kind](command, (name,))

    def permit(self, key="k", *, tool="Recall", timeout_ms=20_000, limit=65536, secrets=(), **more):
        takes = (Parameter("key", TEXT, NOWHERE),)
        ref = f"tool:app/{tool}"
        request = {
            "protocol": "touba-tool-handler-v1",
            "operation": "invoke",
            "tool_ref": ref,
            "arguments": {"key": key},
            "secret_handles": list(secrets),
            **more,
        }
        return Permit(
            Tool(ref, None, takes, TEXT, (), (), (), None, NOWHERE),
            Binding(self.spec, (), NoEffect(), timeout_ms, limit),
            request,
            json.dumps(request).encode() + b"\n",
            dict(secrets),
            limit,
            None,
            {},
        )

    async def call(self, key="k", **options):
        permit = self.permit(key, **options)
        handler = self.pool.for_permit(permit)
        async with handler.slots or nullcontext():
            return await handler.call(permit, self.kept.append)

    def raw(self, key="k", **options):
        return self.run(self.call(key, **options))

    def reply(self, key="k", **options):
        return json.loads(self.raw(key, **options))

    def value(self, key="k", **options):
        return self.reply(key, **options)["value"]

    def values(self, keys, **options):
        async def together():
            return await asyncio.gather(*(self.call(key, **options) for key in keys))

        return [json.loads(reply)["value"] for reply in self.run(together())]

    def fault(self, key="k", **options):
        with pytest.raises(HandlerFault) as caught:
            self.raw(key, **options)
        return caught.value

    async def appears(self, name):
        """The text of a file, once a handler has written it."""
        path = self.folder / name
        async with asyncio.timeout(20):
            while not (path.exists() and path.read_text()):
                await asyncio.sleep(0.005)
        return path.read_text()

    @staticmethod
    def is_running(pid):
        try:
            os.kill(int(pid), 0)
            stat = Path(f"/proc/{pid}/stat")
            return not Path("/proc").exists() or stat.read_text().rpartition(") ")[2][0] != "Z"
        except OSError:
            return False


@pytest.fixture
def make_bench(tmp_path):
    benches = []
    with asyncio.Runner(loop_factory=HandlerLoop) as runner:

        def make(name):
            benches.append(Bench(tmp_path / name, runner))
            return benches[-1]

        yield make
        for bench in benches:
            runner.run(bench.pool.close())


@pytest.fixture
def bench(make_bench):
    return make_bench("my host é")

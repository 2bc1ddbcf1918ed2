"""A project whose tools run the probe in a sandbox. `Fetch` reads `data/`, and `Save` writes it."""

import shutil
from pathlib import Path

import pytest

from tests.project import DESK, LEDGER

HERE = Path(__file__).parent
SDK = HERE.parents[2] / "touba/sdk/javascript"
COUNT = "tool Count\n    takes key as Text\n    gives Text\n"
PROGRAM = DESK.replace("takes entry", "takes key") + COUNT
ENTRY = """
strategy Use{tool}
    takes key as Text
    gives Text
    uses {tool}
    memory Ledger read
    memory Ledger write
    do
        {tool}
            with key as key
            into found
        give found
"""
MODES = {"Fetch": ["read"], "Save": ["write"], "Count": []}


class Desk:
    def __init__(self, project):
        self.project, self.root = project, project.root
        project.source(PROGRAM, *(ENTRY.format(tool=it) for it in MODES))
        project.write("data/entry.txt", "an entry")
        project.write("payroll.txt", "private")
        for name in ("probe.py", "probe.mjs"):
            shutil.copy(HERE / name, self.root)
        self.bindings = {tool: project.bind(tool, *modes) for tool, modes in MODES.items()}
        project.resources[LEDGER]["paths"] = ["data"]
        self.fetch = self.bindings["Fetch"]
        self.serve("function")

    def serve(self, way):
        """`function`, or a kind and a command, as in `worker node`."""
        kind, _, command = way.partition(" ")
        if command == "node":
            (self.root / "node_modules/@touba").mkdir(parents=True)
            (self.root / "node_modules/@touba/sdk").symlink_to(SDK)
        script = "probe.mjs" if command == "node" else "probe.py"
        for tool, binding in self.bindings.items():
            binding["sandbox"] = {"required": True}
            binding["handler"] = (
                {"kind": kind, "command": command, "args": [script, f"tool:desk/{tool}"]}
                if command
                else {"kind": "worker", "function": "probe:act"}
            )

    def allow(self, *grants, tool="Fetch", **lists):
        self.bindings[tool]["grants"] += grants
        self.bindings[tool]["sandbox"] |= lists

    def run(self, key, tool="Fetch"):
        return self.project.run(f"Use{tool}", inputs={"key": key})

    def answers(self, *keys, tool="Fetch", **options):
        """What each attempt gave: a text, `done`, or the name of its error."""
        with self.project.runtime(**options) as runtime:
            return [self.attempt(runtime, key, tool) for key in keys]

    @staticmethod
    def attempt(runtime, key, tool="Fetch"):
        result = runtime.run(f"Use{tool}", inputs={"key": f"try|{key}"})
        assert result.status == "success", result.error
        return result.value


@pytest.fixture
def desk(project):
    return Desk(project)

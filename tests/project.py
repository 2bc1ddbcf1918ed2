"""A Touba project in a temporary folder, run through the Python API or the commands."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import touba

BIN = Path(sys.executable).parent
LEDGER = "memory:desk/Ledger"

DESK = """\
module desk

memory Ledger

tool Fetch
    description "Read one entry."
    takes key as Text
    gives Text
    uses memory Ledger read
    requires memory_read

tool Save
    description "Write one entry."
    takes entry as Text
    gives Text
    uses memory Ledger write
    requires memory_write
"""

FETCH_ONE = """
strategy Main
    gives Text
    uses Fetch
    memory Ledger read
    do
        Fetch
            with key as "k"
            into found
        give found
"""

# Each tool logs its call to calls.jsonl, then runs the body that the test gave it.
_HANDLER = """\
import asyncio, json, pathlib, time
from touba.sdk import Context, ToolResult, ToubaHandlerError

{kind} handle(context: Context, **arguments):
    with open(pathlib.Path(__file__).with_name("calls.jsonl"), "a") as log:
        log.write(json.dumps({{"tool": {name!r}, "arguments": arguments}}) + "\\n")
    value = next(iter(arguments.values()), "nothing")
{body}
"""


class Project:
    def __init__(self, root):
        self.root = root
        self.manifest = {"manifest_version": "touba-manifest-v1", "bindings": {}}
        self.resources = {}

    def write(self, name, content):
        """Bytes as they are, text dedented, anything else as JSON."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).encode()
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return path

    def source(self, *parts):
        return self.write("desk.tb", "".join(textwrap.dedent(part) for part in parts))

    def strategy(self, body, *, header="", before=""):
        """The tools of DESK, then `before`, then `strategy Main`."""
        clauses = f"{header}\ndo\n" + textwrap.indent(textwrap.dedent(body).strip(), "    ")
        self.source(DESK, before, "\nstrategy Main\n" + textwrap.indent(clauses, "    ") + "\n")

    def bind(self, tool, *modes, body="return value", memory=LEDGER, sync=False):
        """Serve a tool with a Python function that, by default, returns its first argument."""
        module = f"handle_{tool.lower()}"
        code = textwrap.indent(textwrap.dedent(body).strip(), "    ")
        kind = "def" if sync else "async def"
        self.write(f"{module}.py", _HANDLER.format(kind=kind, name=tool, body=code).encode())
        binding = self.manifest["bindings"][f"tool:desk/{tool}"] = {
            "handler": {"kind": "python", "function": f"{module}:handle"},
            "grants": [f"memory_{mode}" for mode in modes],
            "memories": [{"ref": memory, "access": mode} for mode in modes],
            "effect_contract": {"kind": "none"},
            "timeout_ms": 20_000,
            "max_payload_bytes": 65_536,
        }
        for mode in modes:
            blank = {"kind": "memory_backend", "provider": "test", "grants": []}
            self.resources.setdefault(memory, blank)["grants"].append(f"memory.{mode}")
        return binding

    def save(self):
        version = {"resource_bindings_schema_version": "touba-resource-bindings-v1"}
        self.write("touba.manifest.json", self.manifest)
        self.write("touba.resources.json", {**version, "resources": self.resources})

    def program(self, **edits):
        """The compiled source. `Name={...}` overwrites fields of that definition in its AIR."""
        program = touba.compile(self.root / "desk.tb")
        if not edits:
            return program
        program.save(self.root / "desk.air.json")
        air = json.loads((self.root / "desk.air.json").read_text())
        for ref, definition in air["definitions"].items():
            definition.update(edits.get(ref.rpartition("/")[2], {}))
        return touba.load(self.write("desk.air.json", air))

    def runtime(self, program=None, **options):
        self.save()
        return touba.Runtime(program or self.program(), touba.Host(self.root), **options)

    def run(self, entry=None, *, program=None, **options):
        with self.runtime(program) as runtime:
            return runtime.run(entry, **options)

    def start(self, command, *arguments, env=None):
        return subprocess.Popen(
            [BIN / command, *map(str, arguments)],
            cwd=self.root,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def cli(self, command, *arguments, env=None):
        with self.start(command, *arguments, env=env) as process:
            try:
                out, err = process.communicate(timeout=120)
            finally:
                process.kill()
        assert "Traceback (most recent call last)" not in err, err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def exec(self, *options, env=None):
        self.save()
        return self.cli("touba", "exec", "desk.tb", "--host", ".", *options, env=env)

    def calls(self, tool=None):
        log = self.root / "calls.jsonl"
        calls = map(json.loads, log.read_text().splitlines()) if log.exists() else []
        return [call for call in calls if tool in (None, call["tool"])]


def events(result, kind):
    """The payloads of one kind of event in a Result's trace."""
    return [event["payload"] for event in result.trace["events"] if event["kind"] == kind]


def choose(tool, **arguments):
    """A model's call of a tool, or of whatever a whole ref names."""
    return {"target_ref": tool if ":" in tool else f"tool:desk/{tool}", "arguments": arguments}


class Model:
    """Gives its replies in order and then answers "done". It keeps what it last observed."""

    def __init__(self, *replies):
        self.replies, self.observations = replies, []

    def __call__(self, request):
        self.observations = request["observations"]
        if len(self.observations) < len(self.replies):
            return self.replies[len(self.observations)]
        return {"action": "answer_directly", "result": "done"}

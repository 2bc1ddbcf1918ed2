"""Our side of each comparison: whole commands, with every check on and the trace written."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

BIN = Path(sys.executable).parent

PROGRAM = """\
module depot
memory Parcels
type Item
    number is Int
    label is Text
tool Advance
    takes item as Item
    gives Item
    uses memory Parcels read
    requires memory_read
tool Stamp
    takes item as Item
    gives Item
    uses memory Parcels write
    requires memory_write
strategy InTurn
    takes numbers as List of Int
    uses Advance
    memory Parcels read
    do
        for n in numbers
            Advance
                with item as record Item { number as n, label as "parcel" }
                into next
strategy AtOnce
    takes numbers as List of Int
    uses Advance
    memory Parcels read
    do
        parallel Advance
            each n in numbers
            with item as record Item { number as n, label as "parcel" }
            max_concurrency 10000
            max_items 10000
            into all
        give length(all)
skill Shelve
    takes numbers as List of Int
    gives List of Item
    uses Stamp
    memory Parcels write
    do
        parallel Stamp
            each n in numbers
            with item as record Item { number as n, label as "parcel" }
            max_concurrency 10000
            max_items 10000
            into all
        give all
strategy Queued
    takes numbers as List of Int
    uses Shelve
    memory Parcels write
    do
        parallel Shelve
            each aisle in [1, 2, 3]
            with numbers as numbers
            max_concurrency 3
            max_items 3
            into all
        give length(all)
"""
IDLE_TOOL = "tool Idle{n}\n    gives Int\n    uses memory Parcels read\n    requires memory_read\n"
HANDLERS = """\
import asyncio

def plain(item):
    return {"number": item["number"] + 1, "label": item["label"]}

async def advance(item):
    await asyncio.sleep(0)  # It suspends, as one that reaches a database does.
    return plain(item)
"""
ECHO = """\
import json, sys
for line in sys.stdin:
    print(json.dumps({"ok": True, "value": json.loads(line)["arguments"]["item"]}), flush=True)
"""
TOUBA_UNIT = """
memory Shelf{n}
type Order{n}
    sku is Text
    count is Int
tool Find{n}
    takes order as Order{n}
    gives Text
    uses memory Shelf{n} read
    requires memory_read
skill Pick{n}
    description "Find and label."
    takes order as Order{n}
    gives Text
    uses Find{n}
    memory Shelf{n} read
    do
        Find{n}
            with order as order
            into place
        if (order.count + 1) * 4 > 9 and place != "none"
            give place ++ order.sku
        give place
agent Picker{n}
    responsibility "Pick."
    uses Pick{n}
    memory Shelf{n} read
"""
PYTHON_UNIT = """
class Order{n}:
    sku: str
    count: int

def find{n}(order: Order{n}) -> str:
    return order.sku

def pick{n}(order: Order{n}) -> str:
    place = find{n}(
        order=order,
    )
    if (order.count + 1) * 4 > 9 and place != "none":
        return place + order.sku
    return place
"""


def measured(*command):
    """The wall seconds and peak megabytes of a command that must succeed."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    assert status == 0, command
    return time.perf_counter() - began, usage.ru_maxrss / (
        2**20 if sys.platform == "darwin" else 1024
    )


def prepare(kind="python", function="advance", idle_tools=0):
    handler = {"kind": kind, "command": "python3", "args": ["echo.py"]}
    binding = {
        "handler": {"kind": kind, "function": f"handlers:{function}"}
        if kind == "python"
        else handler,
        "grants": ["memory_read"],
        "memories": [{"ref": "memory:depot/Parcels", "access": "read"}],
        "effect_contract": {"kind": "none"},
        "timeout_ms": 20_000,
        "max_payload_bytes": 65_536,
    }
    tools = ["Advance", *(f"Idle{n}" for n in range(idle_tools))]
    writes = {
        "grants": ["memory_write"],
        "memories": [{"ref": "memory:depot/Parcels", "access": "write"}],
    }
    modes = ["memory.read", "memory.write"]
    parcels = {"kind": "memory_backend", "provider": "none", "grants": modes}
    manifest = {
        "manifest_version": "touba-manifest-v1",
        "bindings": {f"tool:depot/{name}": binding for name in tools}
        | {"tool:depot/Stamp": binding | writes},
    }
    resources = {
        "resource_bindings_schema_version": "touba-resource-bindings-v1",
        "resources": {"memory:depot/Parcels": parcels},
    }
    Path("touba.manifest.json").write_text(json.dumps(manifest))
    Path("touba.resources.json").write_text(json.dumps(resources))
    Path("handlers.py").write_text(HANDLERS)
    Path("echo.py").write_text(ECHO)
    Path("depot.tb").write_text(PROGRAM + "".join(IDLE_TOOL.format(n=n) for n in range(idle_tools)))
    measured(BIN / "toubac", "compile", "depot.tb", "-o", "depot.air.json")


def execute(calls, *options, entry="InTurn", times=1):
    Path("inputs.json").write_text(json.dumps({"numbers": list(range(calls))}))
    Path("trace.json").unlink(missing_ok=True)
    files = ("--host", ".", "--inputs", "inputs.json", "--trace-out", "trace.json")
    cost = measured(BIN / "touba", "exec", "depot.air.json", "--entry", entry, *files, *options)
    with open("trace.json") as trace:
        assert sum('"memory_access_authorized"' in line for line in trace) == calls * times
    return cost


def per_call(calls, *options, entry="InTurn", **host):
    """The difference between a long run and a run of one call, so that start-up cancels out."""
    prepare(**host)
    many, one = (execute(count, *options, entry=entry)[0] for count in (calls, 1))
    return (many - one) / (calls - 1)


def cold():
    prepare()
    return execute(1)[0]


def _generate(name, header, unit, lines):
    units = (unit.format(n=n) for n in range(lines // unit.count("\n")))
    Path(name).write_text(header + "".join(units))
    return name


def compiling(lines):
    source = _generate("large.tb", "module large", TOUBA_UNIT, lines)
    return measured(BIN / "toubac", "compile", source, "-o", "large.air.json")


def mypy(lines):
    source = _generate("large.py", "", PYTHON_UNIT, lines)
    return measured(BIN / "mypy", f"--cache-dir={os.devnull}", source)[0]

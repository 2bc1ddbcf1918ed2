"""Handlers behind the real guard and runtime, and the examples of their pages."""

import json
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import touba
from tests.project import DESK, FETCH_ONE, events

ROOT = Path(__file__).parents[2]
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
IN_FORTY_BRANCHES = """
    parallel Save
        each entry in entries
        with entry as entry
        max_concurrency 40
        max_items 40
        into saved
"""
READ_THEN_WRITE = """
    old=$(cat ledger); sleep 0.005; echo "$old x" > ledger; echo '{"ok": true, "value": ""}'
"""


def example(page, holding):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return next(block for block in blocks if holding in block)


def open_runtime(project, source):
    return touba.Runtime(touba.compile(project.root / source), touba.Host(project.root))


@pytest.mark.parametrize("kind", ["python", "process", "worker"])
def test_one_writing_tool_in_forty_branches_keeps_all_forty(project, kind):
    header = "takes entries as List of Text\nuses Save\nmemory Ledger write"
    project.strategy(IN_FORTY_BRANCHES, header=header)
    ledger = project.write("ledger", "")
    body = f"""
        old = (ledger := pathlib.Path({str(ledger)!r})).read_text()
        time.sleep(0.005)
        return str(ledger.write_text(old + " x"))
    """
    binding = project.bind("Save", "write", body=body, sync=True)
    if kind != "python":
        script = f"while read line; do {READ_THEN_WRITE} done"
        binding["handler"] = {"kind": kind, "command": "sh", "args": ["-c", script]}
    assert project.run("Main", inputs={"entries": ["x"] * 40}).status == "success"
    assert ledger.read_text().split() == ["x"] * 40


@pytest.mark.parametrize("kind", ["process", "worker"])
def test_a_log_line_without_an_sdk_is_a_named_error(project, kind):
    project.source(DESK, FETCH_ONE)
    script = """read line; echo canary; echo '{"ok": true, "value": ""}'"""
    project.bind("Fetch", "read")["handler"] = {
        "kind": kind,
        "command": "sh",
        "args": ["-c", script],
    }
    result = project.run()
    assert result.reason == "ToolHandlerInvalidJson"
    assert "canary" not in f"{result.error} {result.trace}"


@pytest.mark.parametrize(
    "script, code",
    [
        ("exit 3", "ToolHandlerNonZeroExit"),
        ("read line", "ToolHandlerProcessError"),
        ("yes | tr -d '\\n'", "ToolHandlerOutputTooLarge"),
        ("echo \"No module named 'touba'\" >&2; exit 1", "ToolHandlerSdkMissing"),
    ],
)
def test_a_workers_fault_is_the_runs_reason(project, script, code):
    project.source(DESK, FETCH_ONE)
    handler = {"kind": "worker", "command": "sh", "args": ["-c", script]}
    project.bind("Fetch", "read")["handler"] = handler
    assert project.run().reason == code


def test_a_function_that_hangs_is_refused_until_it_returns(project, monkeypatch):
    monkeypatch.setattr("touba.dispatch.threads.MAX_HUNG", 1)
    project.source(DESK, FETCH_ONE)
    project.bind("Fetch", "read")["timeout_ms"] = 20
    released = threading.Event()
    with project.runtime(tools={"Fetch": lambda key: released.wait(60) and key}) as runtime:
        reasons = [runtime.run().reason for _ in range(3)]
        released.set()
        while (last := runtime.run()).reason in reasons:  # Until its thread has returned.
            pass
    assert (reasons[0], reasons[2], last.value) == ("ToolHandlerTimeout", "ToolHandlerHung", "k")


def test_a_stuck_function_does_not_keep_the_command_alive(project):
    project.source(DESK, FETCH_ONE)
    project.bind("Fetch", "read", body="time.sleep(600)", sync=True)["timeout_ms"] = 50
    done = project.exec()
    assert done.returncode == 1 and "ToolHandlerTimeout" in done.stderr


@pytest.mark.parametrize(
    "file, handler",
    [
        ("tools.py", '"kind": "python"'),
        ("tools.py", '"kind": "worker", "function"'),
        ("recall.py", '"kind": "process"'),
        pytest.param("recall.mjs", '"kind": "worker", "command"', marks=needs_node),
    ],
)
def test_the_handlers_of_the_manual_run(project, file, handler):
    page = (ROOT / "docs" / "handlers.md").read_text()
    project.write("notes.tb", example("handlers.md", "module notes"))
    project.write(file, example("handlers.md", f" {file}\n"))
    shutil.copytree(ROOT / "touba/sdk/javascript", project.root / "node_modules/@touba/sdk")
    binding = project.bind("Recall", "read", memory="memory:notes/Notes")
    binding["handler"] = json.loads(re.search(rf"`({{{handler}.*?}})`", page)[1])
    project.manifest["bindings"] = {"tool:notes/Recall": binding}
    project.resources["memory:notes/Notes"]["config"] = {"notes": {"greeting": "Hello"}}
    project.save()
    with open_runtime(project, "notes.tb") as runtime:
        result = runtime.run()
    assert result.value == "Hello", result.error
    assert len(events(result, "memory_provenance_observed")) == file.endswith(".mjs")


def test_the_manuals_request_runs_its_script_by_hand(project):
    script = project.write("recall.py", example("handlers.md", " recall.py\n"))
    request = example("handlers.md", '"protocol"')
    done = subprocess.run([sys.executable, script], input=request, capture_output=True, text=True)
    assert json.loads(done.stdout) == {"ok": True, "value": "Hello"}
    assert "looking up greeting" in done.stderr


def test_the_manuals_external_write_gives_receipts(bench):
    bank = """
from types import SimpleNamespace as Thing
from touba.sdk import *
bank = Thing(charge=lambda cents, idempotency_key: Thing(declined=cents > 5, id=idempotency_key))
def run(key, context: Context): return charge(key, context)
"""
    bench.function(bank + example("handlers.md", "def charge"))
    effect = {"effect_id": "e", "request_digest": "d"}
    outcomes = [bench.reply(cents, effect=effect)["effect_receipt"]["outcome"] for cents in (1, 9)]
    assert outcomes == ["applied", "not_applied"]


def test_the_manuals_import_writes_what_it_shows(project):
    project.write("shop.py", example("handlers.md", "# shop.py"))
    assert project.cli(*example("handlers.md", "touba python import").split()).returncode == 0
    assert (project.root / "shop.tb").read_text().endswith(example("handlers.md", "type Order"))

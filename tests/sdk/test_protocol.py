"""One set of protocol cases, put to both SDKs."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from attrs import evolve
from typer.testing import CliRunner

import touba.sdk
from touba.cli.commands.sdk import sdk_app

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
BOTH = pytest.mark.parametrize("script", ["tool.py", pytest.param("tool.mjs", marks=needs_node)])
GRANTED = {"grants": ["memory_read"], "secrets": {"KEY": "hunter2"}, "limit": 2**21}
EFFECT = {"effect_id": "e", "request_digest": "d"}
ENTRY = {"memory_ref": "memory:app/Notes", "operation": "read", "source_ref": "s"}
LONG = "é\u2028😀\n" * 50_000
ENVELOPE = {
    "protocol": "touba-tool-handler-v1",
    "operation": "invoke",
    "tool_ref": "tool:app/Recall",
    "arguments": {"key": {"do": "echo", "value": 1}},
    "grants": ["memory_read"],
    "secret_handles": ["KEY"],
}


def line(do="echo", value=1, **changes):
    envelope = {**ENVELOPE, "arguments": {"key": {"do": do, "value": value}}, **changes}
    return json.dumps(envelope, ensure_ascii=False)


def ok(value, **more):
    return {"ok": True, "value": value, **more}


def failed(code, **more):
    return {"ok": False, "error": code, **more}


def receipt(outcome, **more):
    return {"effect_receipt": {**EFFECT, "outcome": outcome, **more}}


CASES = {
    "value": (line(value=[{"a": 1.5}]), ok([{"a": 1.5}])),
    "long text": (line(value=LONG), ok(LONG)),
    "BOM and CRLF": (f"\ufeff{line()}\r", ok(1)),
    "context": (
        line(
            "context",
            resource_bindings=[{"config": 7, "partition": "c-1"}],
            execution_context={"run_id": "r"},
        ),
        ok(
            {
                "config": 7,
                "partition": "c-1",
                "secret": "hunter2hunter2",
                "shown": False,
                "run": "r",
            }
        ),
    ),
    "printing": (line("print"), ok("quiet")),
    "metadata": (line("metadata", [ENTRY]), ok(1, memory_metadata=[ENTRY])),
    "no entries": (line("metadata", []), ok(1, memory_metadata=[])),
    **{
        f"metadata with {change}": (
            line("metadata", [ENTRY | change]),
            failed("MemoryMetadataInvalid"),
        )
        for change in ({"raw": "x"}, {"digest": 1}, {"memory_ref": "x"}, {"operation": "x"})
    },
    "metadata that is no list": (line("metadata", ENTRY), failed("MemoryMetadataInvalid")),
    "receipt": (
        line("receipt", "applied", effect=EFFECT),
        ok(1, **receipt("applied", receipt_ref="r")),
    ),
    "receipt in a plain return": (
        line(value={"value": 1, **receipt("applied")}, effect=EFFECT),
        ok(1, **receipt("applied")),
    ),
    "a record that looks like one": (
        line(value={"value": 1, "effect_receipt": 2}),
        ok({"value": 1, "effect_receipt": 2}),
    ),
    "bad outcome": (line("receipt", "done", effect=EFFECT), failed("UnhandledHandlerError")),
    "receipt without effect": (line("receipt", "applied"), failed("UnhandledHandlerError")),
    "no compensation": (line("compensate", None), ok(1)),
    "a compensation": (line("compensate", {}), failed("UnhandledHandlerError")),
    "own error": (line("decline"), failed("Declined")),
    "own error with receipt": (
        line("decline", effect=EFFECT),
        failed("Declined", **receipt("not_applied")),
    ),
    "crash": (line("crash"), failed("UnhandledHandlerError")),
    "not JSON back": (line("not json"), failed("UnhandledHandlerError")),
    "NaN back": (line("not finite"), failed("UnhandledHandlerError")),
    "null back": (line(value=[None]), ok([None])),
    "not JSON": ("{", failed("InvalidHandlerJson")),
    "no object": ("[]", failed("InvalidHandlerRequest")),
    "unknown key": (line(constructor=1), failed("InvalidHandlerRequest")),
    "mistyped key": (line(grants="memory_read"), failed("InvalidHandlerRequest")),
    "protocol": (line(protocol="v0"), failed("InvalidProtocol")),
    "operation": (line(operation="compensate"), failed("InvalidHandlerOperation")),
    "tool": (line(tool_ref="tool:app/Other"), failed("InvalidToolRef")),
    "arguments": (line(arguments=[]), failed("InvalidArguments")),
    "absent argument": (line(arguments={}), failed("InvalidArguments")),
    "grant": (line(grants=[]), failed("MissingGrant")),
    "secret": (line(secret_handles=[]), failed("MissingSecretHandle")),
}


def javascript_sdk():
    return Path(CliRunner().invoke(sdk_app, [], catch_exceptions=False).stdout.strip())


def install(bench, kind, script):
    packages = bench.folder / "node_modules" / "@touba"
    packages.mkdir(parents=True)
    (packages / "sdk").symlink_to(javascript_sdk())
    source = Path(__file__).with_name(script).read_text()
    bench.script(kind, source, "python" if script.endswith(".py") else "node", script)


@BOTH
def test_the_protocol_cases_on_one_worker(bench, script):
    install(bench, "worker", script)
    replies = {}
    for name, (request, _) in CASES.items():
        permit = evolve(bench.permit(**GRANTED), line=f"{request}\n".encode())
        reply = json.loads(bench.run(bench.pool.for_permit(permit).call(permit, bench.kept.append)))
        if not reply["ok"]:
            assert "hunter2" not in reply["error"]["message"]
            reply["error"] = reply["error"]["code"]
        replies[name] = reply
    assert replies == {name: expected for name, (_, expected) in CASES.items()}


@BOTH
def test_the_same_file_serves_as_a_process(bench, script):
    install(bench, "process", script)
    assert bench.value({"do": "print"}, **GRANTED) == "quiet"
    assert bench.value({"do": "echo", "value": LONG}, **GRANTED) == LONG


@BOTH
def test_by_hand_a_crash_shows_on_stderr(bench, script):
    install(bench, "process", script)
    command = [sys.executable if script.endswith(".py") else "node", script]
    done = subprocess.run(
        command, input=line("crash"), cwd=bench.folder, capture_output=True, text=True, check=True
    )
    assert "hunter2" in done.stderr and "hunter2" not in done.stdout
    assert json.loads(done.stdout.rpartition("\t")[2])["error"]["code"] == "UnhandledHandlerError"


@needs_node
def test_a_missing_javascript_sdk_is_named(bench):
    bench.script("process", 'import "@touba/sdk";', "node", "tool.mjs")
    assert bench.fault().code == "ToolHandlerSdkMissing"


def test_a_handler_can_be_tested_without_a_process():
    handle = touba.sdk.create_tool_handler(
        tool_ref="tool:app/Recall",
        run=lambda request, context: [request["key"]["value"], context.secrets],
        env={"KEY": "fake", "OTHER": "unseen"},
    )
    assert asyncio.run(handle(line())) == ok([1, {"KEY": "fake"}])


def test_an_errors_details_can_be_added_to():
    error = touba.sdk.ToubaHandlerError("Down", "down")
    error.details["effect_receipt"] = EFFECT
    assert touba.sdk.ToubaHandlerError("Down", "down").details == {}


@needs_node
def test_a_javascript_handler_may_be_flat_or_made_by_the_sdk():
    script = """
        import { createToolHandler, handleToolRequest } from "./index.js";
        const [raw, toolRef] = [process.argv[1], "tool:app/Recall"];
        const inputSignature = [{ name: "key" }];
        const made = createToolHandler({ toolRef, inputSignature, run: (it) => it.request.do });
        const flat = (call) => call.grants;
        const replies = [flat, made].map((it) => handleToolRequest(raw, toolRef, it));
        console.log(JSON.stringify(await Promise.all(replies)));
    """
    command = ["node", "--input-type=module", "-e", script, line()]
    replies = json.loads(subprocess.check_output(command, cwd=javascript_sdk()))
    assert replies == [ok(["memory_read"]), ok("echo")]


@needs_node
def test_both_sdks_offer_the_same_names_and_declare_them():
    listing = "console.log(...Object.keys(await import('./index.js')))"
    exported = subprocess.check_output(
        ["node", "--input-type=module", "-e", listing], cwd=javascript_sdk(), text=True
    ).split()
    declarations = (javascript_sdk() / "index.d.ts").read_text()
    assert {*re.findall(r"export (?:function|class|const) (\w+)", declarations)} == {*exported}
    types_only = {"Context", "ToolResult"}
    assert {it.lower().replace("_", "") for it in {*touba.sdk.__all__} - types_only} == {
        it.lower().replace("_", "") for it in exported
    }


def test_the_python_sdk_needs_only_the_standard_library():
    listing = "import sys, touba.sdk; print(*sys.modules)"
    root = Path(touba.sdk.__file__).parents[2]
    loaded = subprocess.check_output([sys.executable, "-S", "-c", listing], cwd=root, text=True)
    others = {it for it in loaded.split() if it.partition(".")[0] not in sys.stdlib_module_names}
    assert {it for it in others if not it.startswith("touba.sdk")} == {"__main__", "touba"}

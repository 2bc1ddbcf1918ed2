"""The `mcp` kind, when things go wrong."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
from attrs import evolve

from touba.host.handler_specs import McpSpec

BARE = McpSpec("recall", "python", (str(Path(__file__).with_name("bare_server.py")),))


@pytest.fixture(autouse=True)
def bare_server(bench):
    bench.spec = BARE


def pid(bench, **options):
    return bench.value(**options).split()[0]


def test_tools_share_a_server_only_when_their_secrets_are_the_same(bench):
    assert pid(bench) == pid(bench, tool="Other") != pid(bench, secrets={"KEY": "s3"})


def test_a_server_waits_to_start_while_descriptors_are_short(bench, monkeypatch):
    script = """read line; echo 1 >began; until [ -e go ]; do sleep 0.01; done; echo 1 >ended"""
    bench.script("process", script, "sh", "tool.sh")

    async def both():
        holder = asyncio.create_task(bench.call(tool="Holder"))
        await bench.appears("began")
        monkeypatch.setattr("touba.handlers.room._has_descriptors", asked)
        bench.spec = BARE
        return (await asyncio.gather(bench.call(), holder))[0]

    def asked():
        answers.append((bench.folder / "ended").exists())
        bench.write("go", "")
        return answers[-1]

    answers = []
    assert json.loads(bench.run(both()))["ok"] and answers == [False, True]


def test_an_external_write_gets_a_receipt_and_the_server_its_id(bench):
    effect = {"effect_id": "effect:7", "request_digest": "d"}
    reply = bench.reply(effect=effect)
    assert reply["effect_receipt"] == {**effect, "outcome": "applied"}
    assert "'touba/effect_id': 'effect:7'" in reply["value"]


def test_a_model_can_be_told_why_its_arguments_were_refused(bench):
    assert bench.reply("refuse")["error"]["message"] == "key is too short"


def test_embedded_text_and_a_tools_error_text_pass_unchanged(bench):
    assert bench.value("embed").endswith("\nin\r\nside")
    assert bench.reply("fail: no card")["error"] == {
        "code": "McpToolError",
        "message": "fail: no card",
    }
    assert "too long" in bench.reply("fail" * 100, limit=200)["error"]["message"]


def test_a_server_gets_the_usual_variables_and_no_others(bench, monkeypatch):
    for name in ("HOME", "USER", "UNRELATED"):
        monkeypatch.setenv(name, "outer")
    bench.spec = evolve(BARE, env={"USER": "inner"})
    seen = json.loads(bench.value("env"))
    assert [seen.get(it) for it in ("HOME", "USER", "UNRELATED")] == ["outer", "inner", None]


@pytest.mark.parametrize("era", ["old", "new"])
def test_a_server_that_knows_only_one_greeting_works(bench, era):
    bench.spec = evolve(BARE, args=(*BARE.args, era))
    assert pid(bench) == pid(bench)


def test_each_failure_is_named_and_repeats_nothing_that_the_server_wrote(bench, caplog):
    first = pid(bench, key="canary")
    for key, code in {"refuse": "McpRequestRefused", "break": "UnhandledHandlerError"}.items():
        reply = bench.reply(key)
        assert reply["error"]["code"] == code and "canary" not in str(reply)
    assert bench.fault("image").code == "ToolHandlerInvalidResponse"
    for unreadable in ("malformed", "latin", "cut"):
        assert bench.fault(unreadable).code == "ToolHandlerInvalidResponse"
    assert bench.fault(limit=10).code == "ToolHandlerOutputTooLarge"
    assert pid(bench) == first
    crash = bench.fault("crash")
    assert (crash.code, crash.started) == ("ToolHandlerNonZeroExit", True)
    assert pid(bench) != first
    assert not caplog.text


@pytest.mark.parametrize(
    "change, code, told",
    [
        ({"tool": "recal"}, "ToolHandlerProcessError", "Did you mean `recall`?"),
        ({"command": "./absent"}, "ToolHandlerProcessError", "No such file"),
        ({"command": "false"}, "ToolHandlerNonZeroExit", "status 1"),
        ({"command": "cat", "args": ()}, "ToolHandlerProcessError", "did not list its tools"),
    ],
)
def test_a_tool_that_cannot_be_reached_never_started(bench, change, code, told):
    bench.spec = evolve(BARE, **change)
    fault = bench.fault()
    assert (fault.code, fault.started) == (code, False)
    assert told in f"{fault.message} {fault.help}"


def test_a_server_that_never_speaks_times_out(bench):
    bench.spec = evolve(BARE, command="sleep", args=("60",))
    assert bench.fault(timeout_ms=50).code == "ToolHandlerTimeout"
    assert bench.run(asyncio.wait(bench.kept, timeout=15))[1] == set()


def test_an_abandoned_call_keeps_its_locks_until_the_server_has_served_the_others(bench):
    async def scenario():
        calls = [asyncio.create_task(bench.call(key)) for key in ("wait1", "wait2")]
        [server] = {await bench.appears(key) for key in ("wait1", "wait2")}
        calls[0].cancel()
        await asyncio.wait(calls[:1])
        assert not json.loads(await bench.call())["value"].startswith(f"{server} ")
        [kept] = bench.kept
        assert not kept.done()
        bench.write("wait2.go", "")
        assert json.loads(await calls[1])["ok"]
        await asyncio.wait_for(kept, 15)
        assert not bench.is_running(server)

    bench.run(scenario())


def test_a_missing_extra_is_named(bench, monkeypatch):
    monkeypatch.delitem(sys.modules, "touba.handlers.mcp_server", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    fault = bench.fault()
    assert fault.code == "ToolHandlerSdkMissing" and "touba[mcp]" in fault.help

"""What the `process` and `worker` kinds have in common, and then each one's own."""

import asyncio
import json
import os
import resource
import sys
import textwrap

import pytest
from attrs import evolve

from touba.handlers import process, worker
from touba.host.handler_specs import ProcessSpec

CANARY = "canary-8841"
BOTH = pytest.mark.parametrize("kind", ["process", "worker"])
SPAWN = """
sleeper = subprocess.Popen(["sleep", "60"])
with open("pids", "w") as file:
    file.write(f"{os.getpid()} {sleeper.pid}")
"""


def serving(*parts):
    """A script that runs these statements for each request."""
    head = """
        import json, os, subprocess, sys, time
        def reply(value):
            print(json.dumps({"ok": True, "value": value}), flush=True)
        for line in sys.stdin:
            key = json.loads(line)["arguments"]["key"]
    """
    body = "\n".join(map(textwrap.dedent, parts))
    return textwrap.dedent(head) + textwrap.indent(body, "    ")


@BOTH
def test_a_child_gets_the_request_its_secrets_and_little_else(bench, kind, monkeypatch):
    monkeypatch.setenv("UNRELATED", CANARY)
    monkeypatch.setenv("TMPDIR", "/tmp")
    bench.script(kind, serving("reply([line, dict(os.environ), os.getcwd(), sys.executable])"))
    line, env, cwd, python = bench.value(secrets={"KEY": "s3"})
    assert line.encode() == bench.permit(secrets={"KEY": "s3"}).line
    assert (env["KEY"], env["PATH"], env["TMPDIR"]) == ("s3", os.environ["PATH"], "/tmp")
    assert not {"UNRELATED", "HOME"} & env.keys()
    assert (cwd, python) == (str(bench.folder), sys.executable)


@BOTH
def test_ten_megabytes_of_stderr_do_not_block(bench, kind):
    bench.script(kind, serving("sys.stderr.write('x' * 10_000_000)", "reply(key)"))
    assert bench.value() == "k"


@BOTH
def test_a_long_line_passes_under_the_limit_and_fails_alone_over_it(bench, kind):
    bench.script(kind, serving("reply(key)"))
    long = "x" * 3_000_000
    size = len(json.dumps({"ok": True, "value": long})) + 1
    assert bench.value(long, limit=size) == long
    assert bench.fault(long, limit=size - 1).code == "ToolHandlerOutputTooLarge"
    assert bench.value() == "k"


@BOTH
def test_endless_output_is_cut_short(bench, kind):
    bench.script(kind, "while True: print('x' * 1000, end='')")
    assert bench.fault().code == "ToolHandlerOutputTooLarge"


@BOTH
def test_a_crash_fails_only_its_call_and_shows_no_stderr(bench, kind):
    bench.script(kind, serving("if key != 'k': sys.exit(key)", "reply(key)"))
    assert bench.value() == "k"
    fault = bench.fault(CANARY)
    assert (fault.code, fault.started) == ("ToolHandlerNonZeroExit", True)
    assert "status 1" in fault.message and CANARY not in fault.message + fault.help
    assert bench.value() == "k"


@BOTH
def test_a_missing_sdk_is_named(bench, kind):
    bench.script(kind, "import touba.sdk")
    bench.spec = evolve(bench.spec, args=("-S", "tool.py"))
    fault = bench.fault()
    assert (fault.code, fault.started) == ("ToolHandlerSdkMissing", False)


@pytest.mark.parametrize(
    "spec, secrets, told",
    [
        (ProcessSpec("./absent", ()), {}, "`./absent`: No such file"),
        (ProcessSpec("python", (), "absent"), {}, "absent is not a folder"),
        (ProcessSpec("python", ()), {"KEY": "a\0b"}, "secrets"),
    ],
)
def test_a_command_that_cannot_start(bench, spec, secrets, told):
    bench.spec = spec
    fault = bench.fault(secrets=secrets)
    assert (fault.code, fault.started) == ("ToolHandlerProcessError", False)
    assert told in fault.message


@BOTH
def test_a_timeout_ends_the_whole_group(bench, kind):
    script = 'read line; trap "" TERM; sleep 60 & echo $$ $! > pids; wait'
    bench.script(kind, script, "sh", "tool.sh")
    assert bench.fault(timeout_ms=700).code == "ToolHandlerTimeout"
    assert not any(map(bench.is_running, (bench.folder / "pids").read_text().split()))


@BOTH
def test_cancelling_ends_the_whole_group(bench, kind):
    bench.script(kind, serving(SPAWN, "time.sleep(60)"))

    async def cancel_once_started():
        call = asyncio.create_task(bench.call())
        pids = await bench.appears("pids")
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
        return pids.split()

    assert not any(map(bench.is_running, bench.run(cancel_once_started())))


@BOTH
def test_a_grandchild_holding_the_pipes_is_no_hang_and_does_not_survive(bench, kind):
    bench.script(kind, serving(SPAWN, "reply(key)"))
    assert bench.value() == "k"
    bench.run(bench.pool.close())
    assert not any(map(bench.is_running, (bench.folder / "pids").read_text().split()))


@pytest.mark.parametrize("forks", [False, True])
def test_no_child_outlives_a_runtime_that_is_killed(bench, forks):
    bench.write("tool.py", serving(SPAWN, "time.sleep(60)"))
    runtime = """
        import asyncio, os, pathlib, sys
        from touba.handlers.launching import Launcher
        from touba.host.handler_specs import WorkerSpec
        async def main():
            child = Launcher(pathlib.Path.cwd()).start(WorkerSpec("python", ("tool.py",)), {})
            if sys.argv[1] == "True" and os.fork() == 0:
                os._exit(len(sys.stdin.read()))
            child.send(b'{"arguments": {"key": "k"}}\\n')
            await child.ended
        asyncio.run(main())
    """

    async def kill_once_started():
        running = await asyncio.create_subprocess_exec(
            *(sys.executable, "-c", textwrap.dedent(runtime), str(forks)),
            cwd=bench.folder,
            stdin=reader,
        )
        try:
            pids = (await bench.appears("pids")).split()
            assert all(map(bench.is_running, pids))
        finally:
            running.kill()
            await running.wait()
        async with asyncio.timeout(15):
            while any(map(bench.is_running, pids)):
                await asyncio.sleep(0.01)

    reader, keeps_the_fork_alive = os.pipe()
    try:
        bench.run(kill_once_started())
    finally:
        os.close(keeps_the_fork_alive)
        os.close(reader)


@BOTH
def test_calls_overlap_up_to_the_bound_and_queueing_is_not_timed(bench, kind, monkeypatch):
    monkeypatch.setattr(process, "MAX_PROCESSES", 3)
    monkeypatch.setattr(worker, "MAX_WORKERS", 3)
    script = """
        while read line; do
            echo + >> log
            while [ $(grep -c + log) -lt 3 ]; do sleep 0.01; done
            sleep 0.2; echo - >> log; echo '{"ok": true, "value": 1}'
        done
    """
    bench.script(kind, script, "sh", "tool.sh")
    assert bench.values(["k"] * 24, timeout_ms=1500) == [1] * 24
    log = (bench.folder / "log").read_text()
    assert max(log.count("+", 0, at) - log.count("-", 0, at) for at in range(len(log))) == 3


@BOTH
def test_calls_queue_when_descriptors_are_short(bench, kind):
    script = """while read line; do sleep 0.02; echo '{"ok": true, "value": 1}'; done"""
    bench.script(kind, script, "sh", "tool.sh")
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/dev/fd")))

    async def many_tools():
        return await asyncio.gather(*(bench.call(tool=f"T{n % 12}") for n in range(36)))

    resource.setrlimit(resource.RLIMIT_NOFILE, (highest * 4 // 3 + 60, limits[1]))
    try:
        replies = bench.run(many_tools())
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert [json.loads(it)["value"] for it in replies] == [1] * 36


def test_calls_leave_no_descriptor_open(bench):
    bench.script("process", """echo '{"ok": true, "value": 1}'""", "sh", "tool.sh")
    bench.raw()
    before = os.listdir("/dev/fd")
    bench.values(["k"] * 5)
    assert os.listdir("/dev/fd") == before


def test_a_process_reply_is_all_of_stdout(bench):
    bench.script("process", serving("print('log')", "reply(key)"))
    assert bench.raw() == b'log\n{"ok": true, "value": "k"}\n'


def test_a_worker_is_reused_but_never_across_tools_or_secrets(bench):
    bench.script("worker", serving("reply(os.getpid())"))
    [first] = {bench.value() for _ in range(3)}
    assert len({first, bench.value(tool="Other"), bench.value(secrets={"KEY": "new"})}) == 3


def test_a_garbage_line_fails_only_its_call(bench):
    bench.script(
        "worker", serving("if key == 'log': print('log', flush=True)", "reply(os.getpid())")
    )
    first = bench.value()
    assert bench.raw("log") == b"log\n"
    assert not bench.is_running(first)
    assert bench.value() != first


def test_a_banner_is_a_named_error(bench):
    bench.script("worker", "print('ready', flush=True)" + serving("reply(key)"))
    assert bench.fault().code == "ToolHandlerInvalidJson"


@pytest.mark.parametrize("pause", [0, 0.05])
def test_a_surplus_reply_never_answers_a_later_call(bench, pause):
    bench.script("worker", serving("reply(key)", f"time.sleep({pause})", "reply('stale')"))
    assert [bench.value(key) for key in "abc"] == list("abc")


@pytest.mark.parametrize("pause", [0, 0.0001, 0.002])
def test_nor_does_one_from_a_worker_that_has_long_behaved(bench, pause):
    slip = f"if key == 'slip': time.sleep({pause}); reply('stale')"
    bench.script("worker", serving("reply(key)", slip))
    keys = [*map(str, range(30)), "slip", "next", "last"]

    async def in_turn():
        return [json.loads(await bench.call(key))["value"] for key in keys]

    assert bench.run(in_turn()) == keys


def test_a_reply_that_names_another_call_is_passed_over(bench):
    script = """
        for call_id in ["earlier"] * (key == "slip") + [json.loads(line)["call_id"]]:
            value = [call_id, os.getpid()]
            print(json.dumps({"ok": True, "value": value, "call_id": call_id}), flush=True)
    """
    bench.script("worker", serving(script))
    ids, pids = zip(*(bench.value(key, call_id=key) for key in ("a", "slip", "b")), strict=True)
    assert ids == ("a", "slip", "b")
    assert pids[0] == pids[1] != pids[2]


def test_a_process_is_reaped_where_there_is_no_pidfd(bench, monkeypatch):
    monkeypatch.delattr(os, "pidfd_open", raising=False)
    bench.script("process", """echo '{"ok": true, "value": 1}'""", "sh", "tool.sh")
    assert bench.value() == 1


def test_a_worker_that_ends_between_calls_costs_no_call(bench):
    bench.script("worker", serving("reply(key)", "time.sleep(0.02)", "break"))
    assert [bench.value(key) for key in "abc"] == list("abc")


def test_a_worker_that_read_the_request_is_not_asked_twice(bench):
    bench.script(
        "worker",
        serving("print(key, file=open('log', 'a'))", "key == 'quit' and exit()", "reply(1)"),
    )
    bench.raw()
    assert bench.fault("quit").code == "ToolHandlerProcessError"
    assert (bench.folder / "log").read_text().split() == ["k", "quit"]


def test_closing_lets_a_worker_tidy_up(bench):
    bench.script("worker", serving("reply(key)") + "\nopen('tidied', 'w')")
    bench.raw()
    bench.run(bench.pool.close())
    assert (bench.folder / "tidied").exists()


def test_a_worker_that_hangs_after_a_surplus_reply_costs_no_call(bench):
    late = ("time.sleep(0.05)", "reply('stale')", "time.sleep(60)")
    bench.script("worker", serving("reply(key)", *late))
    assert [bench.value(key) for key in "ab"] == list("ab")


def test_a_misspelt_script_is_pointed_out(bench):
    bench.spec = ProcessSpec("python", ("absent.py", CANARY))
    assert bench.fault().help.startswith(f"There is no absent.py in {bench.folder}")


@pytest.mark.parametrize("text", ["#!/bin/sh\r\necho\r\n", "\ufeff#!/bin/sh\necho\n"])
def test_a_script_saved_on_windows_gets_the_cause(bench, text):
    script = bench.folder / "tool"
    script.write_bytes(text.encode())
    script.chmod(0o755)
    bench.spec = ProcessSpec("./tool", ())
    assert "LF line ends and no BOM" in bench.fault().help

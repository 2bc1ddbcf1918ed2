"""What an operator is told when a sandbox cannot be had, or denies something."""

import json
import os
import socket

import pytest

from tests.project import LEDGER

services = pytest.mark.services


def told(result):
    return f"{result.error.message} {result.error.help}"


def check(desk, **env):
    desk.project.save()
    done = desk.project.cli("toubac", "check", "desk.tb", "--host", ".", "--format=json", env=env)
    found = json.loads(done.stdout)["diagnostics"]
    return done.returncode, [it for it in found if it["severity"] == "error"]


@pytest.mark.parametrize(
    "script, cause",
    [(None, "not installed"), ("echo 'bwrap: no namespace' >&2; exit 1", "no namespace")],
)
def test_without_a_working_bubblewrap_nothing_runs_and_check_says_so(
    desk, monkeypatch, script, cause
):
    if script:
        desk.project.write("bin/bwrap", f"#!/bin/sh\n{script}\n").chmod(0o755)
    monkeypatch.setenv("PATH", str(desk.root / "bin"))
    result = desk.run("write|data/new.txt", "Save")
    assert result.reason == "HandlerSandboxUnavailable"
    assert cause in told(result) and "apt-get install bubblewrap" in told(result)
    assert not (desk.root / "data/new.txt").exists()
    assert "memory_write_uncertain" not in json.dumps(result.trace)
    status, errors = check(desk)
    assert (status, {it["code"] for it in errors}) == (1, {"HandlerSandboxUnavailable"})


def test_another_platform_is_refused(desk, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "sparc64")
    assert desk.run("thread").reason == "HandlerSandboxUnsupportedPlatform"


@pytest.mark.parametrize(
    "handler", [{"kind": "python", "function": "probe:act"}, {"kind": "supplied"}]
)
def test_a_function_in_toubas_process_is_told_to_become_a_worker(desk, handler):
    desk.fetch["handler"] = handler
    result = desk.run("write|new.txt")
    assert result.reason == "HandlerSandboxUnsupportedPolicy" and '"worker"' in told(result)
    assert not (desk.root / "new.txt").exists()


def test_check_reports_a_function_in_toubas_process_once(desk):
    desk.fetch["handler"]["kind"] = "python"
    for tool in ("Save", "Count"):
        del desk.bindings[tool]["sandbox"]
    assert [it["code"] for it in check(desk)[1]] == ["HandlerSandboxUnsupportedPolicy"]


@pytest.mark.parametrize(
    "key, grant",
    [
        ("read_paths", "filesystem_read"),
        ("write_paths", "filesystem_write"),
        ("local_sockets", "network_local"),
    ],
)
def test_a_list_needs_its_grant(desk, key, grant):
    desk.allow(**{key: ["data"]})
    result = desk.run("thread")
    assert result.reason == "HandlerSandboxGrantMissing" and grant in told(result)


def test_a_command_must_be_absolute(desk):
    desk.serve("process sh")
    result = desk.run("thread")
    assert result.reason == "HandlerSandboxPathInvalid" and "absolute" in told(result)


@services
@pytest.mark.parametrize(
    "lists, cause",
    [
        ({"read_paths": ["nowhere"]}, "does not exist"),
        ({"read_paths": ["/"]}, "the sandbox's own"),
        ({"read_paths": ["loop"]}, "symbolic links"),
        ({"read_paths": ["x" * 5000]}, "does not exist"),
        ({"code_paths": ["data"]}, "is not a file"),
        ({"local_sockets": ["payroll.txt"]}, "is not a socket"),
    ],
)
def test_a_bad_path_is_named(desk, lists, cause):
    os.symlink("loop", desk.root / "loop")
    desk.allow("filesystem_read", "network_local", **lists)
    result = desk.run("thread")
    assert result.reason == "HandlerSandboxPathInvalid" and cause in told(result)


@services
def test_check_passes_a_sound_host_and_finds_a_missing_memory_path(desk):
    assert check(desk) == (0, [])
    desk.project.resources[LEDGER]["paths"] = ["dota"]
    status, errors = check(desk)
    assert status == 1 and "dota, in `paths`, does not exist" in errors[0]["message"]


@services
def test_a_crowded_folder_that_holds_a_hidden_file_is_refused(desk, monkeypatch):
    monkeypatch.setattr("touba.handlers.sandbox.mounts.MAX_ENTRIES", 5)
    desk.allow("filesystem_read", read_paths=["."])
    result = desk.run("thread")
    assert result.reason == "HandlerSandboxPathInvalid" and "smaller folder" in told(result)


@services
def test_nobody_is_asked_to_approve_a_call_that_cannot_be_confined(desk):
    desk.fetch["approval_policy"] = {}
    assert desk.run("thread").pending
    desk.allow("filesystem_read", read_paths=["nowhere"])
    assert desk.run("thread").reason == "HandlerSandboxPathInvalid"


@services
@pytest.mark.parametrize("way", ["function", "process python", "worker node"])
def test_a_denial_names_what_to_add_and_shows_no_stderr(desk, way):
    desk.serve(way)
    with socket.create_server(("127.0.0.1", 0)) as listener, desk.project.runtime() as runtime:
        for key, advice in {
            "read|payroll.txt": "List it in the sandbox's `read_paths`",
            "write|data/entry.txt": "List its folder in the sandbox's `write_paths`",
            f"connect|{listener.getsockname()[1]}": "Add `network`",
            "spawn": "Add `process`",
        }.items():
            result = runtime.run("UseFetch", inputs={"key": key})
            assert result.reason == "ToolHandlerSandboxAccessDenied", key
            assert advice in told(result) and "payroll" not in f"{told(result)} {result.trace}"
        missing = runtime.run("UseFetch", inputs={"key": "read|data/absent.txt"})
        assert missing.reason == "ToolHandlerReportedError"


@services
def test_a_writable_folder_that_takes_no_new_file_is_named(desk):
    desk.allow("filesystem_write", write_paths=["."])
    assert f"Nothing can be added to, removed from or renamed in {desk.root}," in told(
        desk.run("write|new.txt")
    )
    (desk.root / "out").mkdir()
    assert desk.answers("write|out/new.txt") == ["done"]


@services
def test_a_function_that_hides_the_cause_still_gets_advice(desk):
    source = "import sqlite3\ndef act(key): sqlite3.connect(key).execute('create table t (x)')"
    desk.project.write("probe.py", source)
    desk.project.write("data/empty.db", "")
    assert desk.run("data/empty.db").reason == "ToolHandlerSandboxAccessDenied"
    assert "It runs in a sandbox" in told(desk.run("elsewhere.db"))


@services
def test_a_module_out_of_sight_is_explained_and_can_be_listed(desk):
    desk.project.write("tools.py", "from probe import act")
    desk.fetch["handler"]["function"] = "tools:act"
    result = desk.run("thread")
    assert result.reason == "ToolHandlerSandboxAccessDenied"
    assert "no module `probe`" in told(result) and "`code_paths`" in told(result)
    desk.allow(code_paths=["probe.py"])
    assert desk.answers("thread") == ["done"]


@services
def test_a_script_whose_interpreter_is_out_of_sight_never_started(desk):
    script = desk.project.write("tool.sh", """#!/bin/sh\necho '{"ok": true, "value": "ran"}'""")
    script.chmod(0o755)
    desk.fetch["handler"] = {"kind": "process", "command": str(script), "args": []}
    result = desk.run("k")
    assert result.reason == "HandlerSandboxPathInvalid" and "`#!`" in told(result)
    desk.allow(code_paths=["/bin/sh"])
    assert desk.run("k").value == "ran"

"""A confined handler's network, children and end."""

import fcntl
import socket
import subprocess
import time

import pytest

from tests.project import LEDGER, events

pytestmark = pytest.mark.services


def until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_held(path):
    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.mark.parametrize("way", ["function", "worker node"])
def test_the_network_and_children_need_their_grants(desk, way):
    desk.serve(way)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        attempts = (f"connect|{listener.getsockname()[1]}", "spawn")
        desk.allow("network_local")
        assert desk.answers(*attempts) == ["ECONNREFUSED", "EPERM"]
        desk.allow("network")
        assert desk.answers(*attempts) == ["done", "EPERM"]
        desk.allow("process")
        assert desk.answers(*attempts) == ["done", "done"]


def test_a_unix_socket_needs_its_list(desk):
    with socket.socket(socket.AF_UNIX) as in_memory, socket.socket(socket.AF_UNIX) as other:
        for listener, name in ((in_memory, "data/db.sock"), (other, "other.sock")):
            listener.bind(name)
            listener.listen()
        attempts = ("unix|data/db.sock", "unix|other.sock")
        assert desk.answers(*attempts) == ["EAFNOSUPPORT"] * 2
        desk.allow("network_local", local_sockets=["data/db.sock"])
        assert desk.answers(*attempts) == ["done", "ENOENT"]


def test_threads_work_and_no_other_process_or_variable_is_in_sight(desk, monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", "canary-8841")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as other:
        attempts = ("thread", f"signal|{other.pid}", f"list|/proc/{other.pid}")
        assert desk.answers(*attempts, "variable|DESK_TOKEN") == [
            "done",
            "ESRCH",
            "ENOENT",
            "unset",
        ]


def test_a_granted_secret_arrives(desk, monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", "canary-8841")
    desk.allow("secret_read")
    desk.fetch["secrets"] = desk.project.resources[LEDGER]["secrets"] = ["DESK_TOKEN"]
    desk.project.write("probe.py", "import os\ndef act(key): return str(len(os.environ[key[4:]]))")
    secrets = {"DESK_TOKEN": {"source": "env", "name": "DESK_TOKEN"}}
    desk.project.write(
        "touba.secrets.json", {"secrets_version": "touba-secrets-v1", "secrets": secrets}
    )
    assert desk.answers("DESK_TOKEN") == ["11"]


@pytest.mark.parametrize("way", ["function", "process python"])
def test_a_timeout_ends_a_daemon_before_the_call_returns(desk, way):
    desk.serve(way)
    desk.allow("process", tool="Save")
    lock, binding = desk.root / "data/lock", desk.bindings["Save"]
    binding["timeout_ms"] = 500
    while not (lock.exists() and lock.read_text()):  # A busy machine needs longer to start it.
        binding["timeout_ms"] *= 2
        with desk.project.runtime() as runtime:
            result = runtime.run("UseSave", inputs={"key": "daemon|data/lock|100"})
            assert result.reason == "ToolHandlerTimeout"
            assert not (lock.exists() and is_held(lock))


def test_a_daemon_ends_with_the_process_that_started_it(desk):
    desk.serve("process python")
    desk.allow("process", tool="Save")
    with desk.project.runtime() as runtime:
        assert desk.attempt(runtime, "daemon|data/lock|0", "Save") == "done"
        assert not is_held(desk.root / "data/lock")


def test_toubas_death_ends_a_daemon(desk):
    desk.allow("process", tool="Save")
    desk.bindings["Save"]["timeout_ms"] = 100_000
    desk.project.save()
    lock, inputs = desk.root / "data/lock", '{"key": "daemon|data/lock|100"}'
    options = ("--host", ".", "--entry", "UseSave", "--inputs-json", inputs)
    with desk.project.start("touba", "exec", "desk.tb", *options) as touba:
        try:
            until(lambda: lock.exists() and lock.read_text())
            assert is_held(lock)
        finally:
            touba.kill()
    until(lambda: not is_held(lock))


def test_the_trace_says_which_calls_were_confined_and_inspect_lists_the_rest(desk):
    del desk.bindings["Count"]["sandbox"]
    for tool, is_confined in (("Fetch", True), ("Count", False)):
        result = desk.run("thread", tool)
        assert [it["confined"] for it in events(result, "tool_binding_authorized")] == [is_confined]
        result.save_trace("trace.json")
        summary = desk.project.cli("touba", "inspect", "trace.json").stdout
        assert (f"not confined: {tool}" in summary) is not is_confined

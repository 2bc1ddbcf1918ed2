"""Sealing from `exec`, `resume` and Python. The gateway and the server test their own."""

import pytest

from tests.audit.traces import touba as audit
from tests.project import DESK, FETCH_ONE
from touba import ToubaError
from touba.trace.seal_keys import generate

SEALING = ("--seal-key", "key", "--trace-out")
CLERK = """
agent Clerk
    responsibility "Look an entry up."
    gives Text
    uses Fetch
    memory Ledger read
"""


@pytest.fixture
def desk(project):
    project.source(DESK, FETCH_ONE)
    project.bind("Fetch", "read")
    generate(project.root / "key")
    return project


def checked():
    return audit("seal", "check", "traces", "--key", "key.pub").stdout.splitlines()[0]


def test_a_trace_is_sealed_however_the_run_ends(desk):
    desk.bind("Fetch", "read", body="raise RuntimeError")
    assert desk.exec(*SEALING, "traces/failed.json").returncode == 1
    desk.manifest["manifest_version"] = "another"
    assert desk.exec(*SEALING, "traces/never-started.json").returncode == 1
    assert checked() == "2 traces unchanged, 0 faults"


def test_a_resume_seals_the_same_file_again(desk):
    desk.strategy('human.approve\n    with context as "Go on?"\n    into verdict')
    assert desk.exec("--run-id", "r", *SEALING, "traces/r.json").returncode == 3
    with desk.runtime(state=desk.root / ".touba/state.db") as runtime:
        runtime.approve("r", by="eva")
    assert desk.cli("touba", "resume", "r", *SEALING, "traces/r.json").returncode == 0
    assert "eva" in (desk.root / "traces/r.json").read_text()
    assert len((desk.root / "traces/seals.log").read_text().splitlines()) == 2
    assert checked() == "1 trace unchanged, 0 faults"


def test_a_result_and_a_session_share_a_log(desk):
    desk.source(DESK, FETCH_ONE, CLERK)
    with desk.runtime() as runtime, runtime.session("Clerk") as session:
        result = runtime.run("Main")
        result.save_trace("traces/run.json", seal_key="key")
        session.call("Fetch", {"key": "k"})
        session.save_trace("traces/session.json", seal_key=desk.root / "key")
    with pytest.raises(ToubaError, match="SealKeyInvalid"):
        result.save_trace("traces/run.json", seal_key="key.pub")
    assert checked() == "2 traces unchanged, 0 faults"


@pytest.mark.parametrize(
    ("key", "code"),
    [("open", "SealKeyExposed"), ("other", "SealKeyMismatch"), ("absent", "SealKeyUnreadable")],
)
def test_a_key_that_cannot_be_used_stops_the_run_before_it_starts(desk, key, code):
    desk.run().save_trace("traces/first.json", seal_key="key")
    desk.write("open", (desk.root / "key").read_bytes()).chmod(0o644)
    generate(desk.root / "other")
    done = desk.exec("--seal-key", key, "--trace-out", "traces/second.json")
    assert (done.returncode != 0, f"error[{code}]" in done.stderr) == (True, True)
    assert len(desk.calls()) == 1
    assert checked() == "1 trace unchanged, 0 faults"

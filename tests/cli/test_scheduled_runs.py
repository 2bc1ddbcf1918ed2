"""`touba trigger run`."""

import json

import pytest

from tests.audit.traces import digest, touba
from tests.project import DESK, FETCH_ONE

TICK = """
trigger Tick
    on schedule "every 1s"
    runs strategy Main
    limits
        max_runs_per_day as 1
        timeout_ms as 60000
"""
# The command, where each wait is skipped, and Ctrl-C comes during the second.
COMMAND = """
import sys, time, types
from touba.cli import scheduled_runs, touba

waits = []

def sleep(seconds):
    waits.append(seconds)
    if len(waits) == 2:
        raise KeyboardInterrupt

scheduled_runs.time = types.SimpleNamespace(time=time.time, sleep=sleep)
sys.argv[1:1] = "trigger run desk.tb --host . --trigger trigger:desk/Tick".split()
touba()
"""


@pytest.fixture(autouse=True)
def trigger(project):
    project.source(DESK, FETCH_ONE, TICK)
    project.bind("Fetch", "read")
    entry = {"enabled": True, "source": {"kind": "schedule"}}
    project.manifest["triggers"] = {"trigger:desk/Tick": entry}


def run(project, *options):
    project.save()
    return project.cli("python", "-c", COMMAND, "--trace-out", "t.json", *options)


def test_ctrl_c_between_runs_keeps_the_results_and_the_last_trace(project):
    done = run(project, "--max-runs", "3")
    assert (done.returncode, [it["result"] for it in json.loads(done.stdout)]) == (5, ["k"])
    assert "- status=success" in touba("inspect", "t.json").stdout


def test_the_trace_of_an_earlier_run_is_in_the_state_file(project):
    assert [run(project).returncode for _ in range(2)] == [0, 1]
    state = ("--state", ".touba/triggers.sqlite")
    [first] = json.loads(project.cli("touba", "runs", *state, "--format", "json").stdout)["runs"]
    project.cli("touba", "resume", first["run_id"], *state, "--trace-out", "first.json")
    assert "- status=success" in touba("inspect", "first.json").stdout


def test_a_run_that_waits_says_how_to_go_on(project):
    project.manifest["bindings"]["tool:desk/Fetch"]["approval_policy"] = {}
    done = run(project)
    assert done.returncode == 3
    assert "touba approve" in done.stderr and "--state .touba/triggers.sqlite" in done.stderr


def test_the_trace_of_a_refused_event_is_whole(project):
    assert [run(project).returncode for _ in range(2)] == [0, 1]
    assert json.loads(touba("inspect", "t.json", "--json").stdout)["notes"] == []
    assert touba("lineage", digest("F"), "t.json").exit_code == 0

"""A resume that dispatches nothing does not use the run up."""

import json
import socket

import pytest

from tests.project import LEDGER, events
from tests.runs.sqlite.stories import SAVE, desk, gated, resume, tools
from touba.audit.summary import summarise
from touba.trace.reading import trace_from

GROUP = """
parallel Save
    each item in ["a", "b"]
    with entry as item
    max_concurrency 2
    max_items 2
    into saved
give join(saved, "")
"""
APPROVE = 'human.approve\n    with context as "go?"\n    into approval\n'


def grant(project, *modes):
    project.resources[LEDGER]["grants"] = [f"memory.{mode}" for mode in modes]


def state(command):
    return json.loads(command("runs", "show", "r", "--format", "json").out)["state"]


def approve_all(project, command):
    for request in project.run(run_id="r").pending:
        assert command("approve", "r", request["request_id"], "--as", "ana").status == 0


@pytest.mark.parametrize(("body", "value"), [(SAVE, "k"), (GROUP, "ab")])
@pytest.mark.parametrize("on_tool", [False, True])
def test_the_run_goes_on_once_the_grant_is_back(project, command, body, value, on_tool):
    save = desk(project, body if on_tool else APPROVE + body)
    if on_tool:
        save["approval_policy"] = {}
    approve_all(project, command)
    grant(project)
    assert [resume(project, "r").reason for _ in range(2)] == ["ResourceBindingGrantMissing"] * 2
    assert (state(command), project.calls()) == ("refused", [])

    grant(project, "write")
    result = resume(project, "r")
    assert (result.value, tools(project)) == (value, ["Save"] * len(value))
    assert len(events(result, "memory_access_refused")) == 2
    assert len(summarise(trace_from(result.trace)).to_json()["refusals"]) == 2


def test_a_refusal_after_a_new_call_is_final(project, command):
    desk(project, APPROVE + 'Fetch\n    with key as "k"\n    into found\n' + SAVE)
    approve_all(project, command)
    grant(project, "read")
    resume(project, "r")
    grant(project, "read", "write")
    assert resume(project, "r").reason == "ResourceBindingGrantMissing"
    assert (state(command), tools(project)) == ("failure", ["Fetch"])


def test_a_refusal_in_the_first_start_is_final(project, command):
    gated(project)
    grant(project)
    project.run(run_id="r")
    assert state(command) == "failure"


def test_a_command_that_cannot_go_on_keeps_the_runs_trace(project):
    gated(project)
    options = ("--run-id", "r", "--trace-out", "r.json")
    project.exec(*options)
    trace = (project.root / "r.json").read_text()
    desk(project, APPROVE + SAVE)
    assert "error[RunConflict]" in project.exec(*options).stderr
    project.write("touba.manifest.json", "{")
    assert project.cli("touba", "resume", "r", "--trace-out", "r.json").returncode == 1
    assert (project.root / "r.json").read_text() == trace


def test_a_fault_of_temporal_is_not_traced_as_a_refused_admission(project):
    gated(project)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        done = project.exec("--temporal", address, "--trace-out", "r.json")
    assert "error[TemporalUnreachable]" in done.stderr
    assert not (project.root / "r.json").exists()

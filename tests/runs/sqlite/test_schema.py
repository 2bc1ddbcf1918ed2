"""State files that were written earlier, by this version or by the one before."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import touba
from tests.runs.sqlite import recording
from tests.runs.sqlite.stories import refusal, tools
from touba.runs.setup import Setup
from touba.runs.sqlite import schema
from touba.runs.sqlite.local import LocalRuns

SAMPLES = Path(__file__).parents[3] / "fixtures/formats"


def restore(sample):
    with closing(sqlite3.connect("old.db")) as connection:
        connection.executescript((SAMPLES / f"touba-state-{sample}.sql").read_text())


def dump():
    with closing(sqlite3.connect("old.db")) as connection:
        return [*connection.iterdump(), *connection.execute("PRAGMA user_version")]


def test_a_command_resumes_the_runs_of_version_1(project, command):
    shutil.copytree(Path(__file__).with_name("shop"), project.root, dirs_exist_ok=True)
    restore("v1")
    listed = json.loads(command("runs", "--state", "old.db", "--format", "json").out)["runs"]
    states = {it["run_id"]: it["state"] for it in listed}
    assert states == {"waiting": "waiting", "killed": "interrupted", "paid": "success"}
    manager = ("--as", "lead", "--role", "manager")
    assert command("approve", "waiting", *manager, "--state", "old.db").status == 0

    async def resume_all():
        service = LocalRuns(Path("old.db"), Setup("."))
        assert await service.resumable(9) == ["killed", "waiting"]
        results = [(await service.resume(run_id)).result for run_id in states]
        await service.close()
        return results

    assert all(it.startswith("Refunded c-104: pay-") for it in asyncio.run(resume_all()))
    assert len(list(project.root.glob("payments/*"))) == 2


@pytest.mark.parametrize("sample", ["v1-paused", "v2"])
def test_paused_runs_and_given_approvals_survive(project, sample):
    restore(sample)
    recording.build(project, has_principals=True)
    models = {"Clerk": lambda _: {"action": "answer_directly", "result": "mended"}}
    with project.runtime(state="old.db", models=models) as runtime:
        listed = {it["run_id"]: it for it in runtime.runs()}
        assert [it["context"] for it in listed["waiting"]["pending"]] == [{"entry": "waiting"}]
        assert (listed["approved"]["pending"], listed["approved"]["initiator"]) == ([], "clerk")
        assert runtime.resume("approved").value == "approved"
        runtime.approve("waiting", **recording.MANAGER)
        assert runtime.resume("waiting").value == "waiting"

        assert runtime.resume("in-doubt").reason == "EffectOutcomeUnknown"
        runtime.resolve("in-doubt", applied=True, value="found")
        assert runtime.resume("in-doubt").value == "found"

        assert refusal(runtime.approve, "half-signed", by="Ana") == "HumanApprovalSignerConflict"
        runtime.approve("half-signed", by="bo")
        assert runtime.resume("half-signed").value == "e-7"

        assert runtime.resume("outage", retry=True).value == "mended"
        assert tools(project) == ["Pay", "Pay"]
        if sample == "v2":
            [kept] = runtime.runs(principal={"customer": "kept"})
            runtime.approve(kept["run_id"], by="ana")
            assert runtime.resume("kept").value == "kept"
            assert refusal(runtime.run, "Countersigned", run_id="erased") == "RunErased"


def test_an_upgrade_that_fails_changes_nothing(project, monkeypatch):
    restore("v1-paused")
    before = dump()
    monkeypatch.setattr(schema, "_STEPS", (schema._VERSION_1, schema._VERSION_2 + "FAIL;"))
    project.strategy("give 1")
    with project.runtime(state="old.db") as runtime, pytest.raises(touba.ToubaError):
        runtime.runs()
    assert dump() == before

"""What a released server stored still opens."""

import asyncio
import sqlite3
from contextlib import closing

import pytest
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from tests.examples.demos import ROOT
from tests.server.recording import RETURN
from tests.server.shop import APPROVE, eventually, refusal
from touba.runs.temporal.server_workflows import WORKFLOWS
from touba.runs.temporal.workflow import RunWorkflow

SAMPLES = ROOT / "fixtures/formats/touba-server-v1"


def test_stored_events_go_on_and_are_still_known_by_their_ids(shop):
    with closing(sqlite3.connect(shop.state)) as database:
        database.executescript((SAMPLES / "state.sql").read_text())
    server = shop.serve()
    eventually(lambda: len(server.get("/v1/runs?status=success").json()["runs"]) == 2)
    assert refusal(server.event("rye", "rye")) == (409, "TriggerReplayRejected")
    assert refusal(server.event("oats", "rye")) == (409, "TriggerEventPayloadConflict")
    again = server.post(**RETURN).json()
    assert again["queue_status"] == "awaiting_human"
    server.post(server.request_of(again["run_id"]), APPROVE, "ana")
    assert server.settled(again["run_id"])["result"] == "A-1"
    assert sorted(shop.logged()) == ["oats", "rye"]


@pytest.mark.parametrize("kind", ["run", "tick", "settled", "notice", "quota"])
def test_a_recorded_history_replays(kind):
    text = (SAMPLES / f"touba-{kind}-v1.json").read_text()
    replayer = Replayer(
        workflows=[RunWorkflow, *WORKFLOWS], workflow_runner=UnsandboxedWorkflowRunner()
    )
    replayed = asyncio.run(replayer.replay_workflow(WorkflowHistory.from_json("sample", text)))
    assert replayed.replay_failure is None

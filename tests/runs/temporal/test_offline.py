"""What needs no server: replaying a history, the codec, pages and settings."""

import asyncio
import json
import os
import sys
import zlib

import pytest
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner
from temporalio.workflow import NondeterminismError

from tests.runs.temporal.cluster import ROOT, code_of, free_port
from touba.diagnostics import ToubaError
from touba.runs.temporal import Settings, connect, pages
from touba.runs.temporal import effects as world
from touba.runs.temporal.codec import Encryption
from touba.runs.temporal.connection import client_config
from touba.runs.temporal.messages import reply_to
from touba.runs.temporal.workflow import RunWorkflow

FORMATS = ROOT / "fixtures" / "formats"
ADDRESS = f"127.0.0.1:{free_port()}"
PAUSED = "human_approval_pending"
SAMPLE_KEY = "a sample key that protects nothing"


def replay(sample="touba-run-v1", edit=lambda events: None):
    history = WorkflowHistory.from_json("sample", (FORMATS / f"{sample}.json").read_text())
    edit(history.events)
    replayer = Replayer(workflows=[RunWorkflow], workflow_runner=UnsandboxedWorkflowRunner())
    asyncio.run(replayer.replay_workflow(history))


@pytest.mark.parametrize(
    ("sample", "reasons", "result"),
    [
        ("", ["user_input_pending", PAUSED, "ToolOutputSchemaInvalid", "completed"], "abc!"),
        ("-branches", [PAUSED, "completed"], "a1 b1 c1 d1 e1"),
        ("-agents", [PAUSED, "ToolHandlerReportedError"], None),
        ("-retried", [PAUSED, "ToolHandlerReportedError", "completed"], "a for c-1, b for c-1"),
    ],
)
def test_a_recorded_history_replays_to_its_result(monkeypatch, sample, reasons, result):
    outcomes, compress = [], pages.compress_outcome
    monkeypatch.setattr(
        pages, "compress_outcome", lambda it, rest: outcomes.append(it) or compress(it, rest)
    )
    replay(f"touba-run-v1{sample}")
    assert ([it.reason for it in outcomes], outcomes[-1].result) == (reasons, result)


def test_a_replay_that_orders_branches_differently_stops_and_swaps_no_results(monkeypatch):
    call_tool = world.ActivityEffects.call_tool

    async def late_for_the_first(self, call, state):
        if call.position.startswith("1.0"):
            await asyncio.sleep(0)
        return await call_tool(self, call, state)

    monkeypatch.setattr(world.ActivityEffects, "call_tool", late_for_the_first)
    with pytest.raises(Exception, match="the history has another call"):
        replay("touba-run-v1-branches")


def test_a_replay_gives_no_agent_the_reply_to_anothers_request():
    def stamp_replies(events, position=None):
        scheduled = {it.event_id: it.activity_task_scheduled_event_attributes for it in events}
        for done in (it.activity_task_completed_event_attributes for it in events):
            task = scheduled.get(done.scheduled_event_id)
            if task and task.activity_type.name == "touba-model":
                own = json.loads(task.input.payloads[0].data)["request"]["position"]
                reply = done.result.payloads[0]
                reply.CopyFrom(reply_to(position or own, json.loads(reply.data)).payload)

    replay("touba-run-v1-agents", stamp_replies)
    with pytest.raises(Exception, match="the history has another call"):
        replay("touba-run-v1-agents", lambda events: stamp_replies(events, "elsewhere"))


def test_the_replay_notices_a_change_in_the_workflows_commands(monkeypatch):
    monkeypatch.setattr(world, "_YIELDS_PER_TASK", 10**6)
    with pytest.raises(NondeterminismError):
        replay()


def test_a_stored_payload_opens_only_unchanged_and_with_its_key():
    stored = json.loads((FORMATS / "touba-encrypted-v1.json").read_text())
    sealed = Payload(data=bytes.fromhex(stored["data_hex"]))
    (opened,) = asyncio.run(Encryption(SAMPLE_KEY).decode([sealed]))
    assert opened.data == b'"sample"'
    changed = Payload(data=sealed.data[:-1] + bytes([sealed.data[-1] ^ 1]))
    for key, payload in [(SAMPLE_KEY + "?", sealed), (SAMPLE_KEY, changed), (SAMPLE_KEY, opened)]:
        assert asyncio.run(code_of(Encryption(key).decode([payload]))) == "TemporalKeyMismatch"


def test_equal_payloads_are_stored_unlike():
    first, second = asyncio.run(Encryption(SAMPLE_KEY).encode([Payload(data=b"same")] * 2))
    assert first.data != second.data


def test_reading_pages_starts_again_if_the_run_moves_on(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_BYTES", 4)
    editions = iter([pages.compressed("the old one")] * 2 + [pages.compressed("the new")] * 99)

    async def fetch(index):
        return pages.page_of(next(editions), index)

    assert asyncio.run(pages.read_pages(fetch)) == b'"the new"'


@pytest.mark.parametrize(
    "address, options",
    [
        ("localhost", {}),
        ("localhost:99999", {}),
        ("https://ana:hunter2@localhost:7233", {}),
        (None, {"task_queue": ""}),
        (None, {"api_key_handle": "hunter2"}),
        (None, {"api_key_handle": "NOT_SET"}),
        (None, {"codec_key_handle": "SHORT"}),
    ],
)
def test_bad_settings_are_refused_and_never_repeated(address, options, monkeypatch):
    monkeypatch.setenv("SHORT", "hunter2")
    with pytest.raises(ToubaError, match="TemporalSettingsInvalid") as refusal:
        asyncio.run(connect(Settings(address or ADDRESS, **options)))
    assert "hunter2" not in str(refusal.value)


def test_options_win_over_temporals_environment(monkeypatch):
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "usual")
    monkeypatch.setenv("TEMPORAL_API_KEY", "usual-key")
    monkeypatch.setenv("OWN_KEY", "own-key")
    usual = client_config(Settings(ADDRESS))
    assert (usual["namespace"], usual["api_key"]) == ("usual", "usual-key")
    assert usual["tls"]
    own = client_config(Settings(ADDRESS, "own", tls=False, api_key_handle="OWN_KEY"))
    assert (own["namespace"], own["api_key"], own["tls"]) == ("own", "own-key", False)


def test_a_handle_can_come_from_a_secrets_file_as_people_save_it(project):
    project.write(".env", b"\xef\xbb\xbfKEY=from-file  \r\n")
    sources = {"KEY": {"source": "dotenv", "path": ".env", "name": "KEY"}}
    sources["OLD"] = {**sources["KEY"], "status": "revoked"}
    path = project.write(
        "secrets.json", {"secrets_version": "touba-secrets-v1", "secrets": sources}
    )
    config = client_config(Settings(ADDRESS, api_key_handle="KEY", secrets=path))
    assert (config["api_key"], config["tls"]) == ("from-file", True)
    with pytest.raises(ToubaError, match="is revoked"):
        client_config(Settings(ADDRESS, api_key_handle="OLD", secrets=path))


def test_a_missing_certificate_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("TEMPORAL_TLS_SERVER_CA_CERT_PATH", str(tmp_path / "absent.pem"))
    with pytest.raises(ToubaError, match=r"absent\.pem"):
        client_config(Settings(ADDRESS))


def test_a_missing_extra_names_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "temporalio", None)
    with pytest.raises(
        ToubaError, match=r'TemporalExtraMissing.*\n.*pip install "touba\[temporal\]"'
    ):
        asyncio.run(connect(Settings(ADDRESS)))


def test_a_worker_without_a_server_says_so(project):
    done = project.cli("touba", "worker", "--temporal", f"127.0.0.1:{free_port()}")
    assert (done.returncode, done.stdout) == (2, "")
    assert "error[TemporalUnreachable]" in done.stderr


def test_whether_an_outcome_needs_pages_does_not_depend_on_how_well_it_compresses():
    sizes = pages.PAGE_BYTES // 2, pages.PAGE_BYTES
    assert [pages.Compressed(b"", it).may_need_pages for it in sizes] == [False, True]
    worst = zlib.compress(os.urandom(int(pages.PAGE_BYTES * 0.99)), 1)
    assert pages.page_of(worst, 0).count == 1

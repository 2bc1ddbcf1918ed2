"""Runs that go on without anybody asking, and what the server reports of them."""

import json
import sqlite3
from contextlib import closing

import pytest
from standardwebhooks import Webhook
from typer.testing import CliRunner

from tests.server.receiver import receiver, refusing_proxy
from tests.server.shop import APPROVE, HELD, SHOP, eventually, refusal
from touba.cli import application
from touba.diagnostics import ToubaError
from touba.server import queue
from touba.server.settings import Bounds

CLERK = """
agent Clerk
    responsibility "Refund orders."
    uses Refund
"""


def test_a_decision_of_another_process_moves_the_run(shop):
    server = shop.serve()
    run_id, _ = server.refund()
    with shop.project.runtime(state=shop.state) as other:
        other.approve(run_id, by="carl", roles=["manager"])
    eventually(lambda: shop.project.calls("Refund"))
    assert server.settled(run_id)["result"] == "A-1"


def test_a_deadline_moves_the_run(shop):
    hurried = SHOP.replace('with role as "manager"', "with timeout_ms as 300")
    shop.project.source(hurried)
    server = shop.serve()
    run_id = server.start(order="A", amount=500)
    [stopped] = eventually(lambda: server.get("/v1/runs?status=stopped").json()["runs"])
    assert (stopped["run_id"], stopped["reason"]) == (run_id, "human_approval_expired")
    [expired] = server.get("/v1/requests?status=decided", "ana").json()["requests"]
    late = server.post(f"/v1/runs/{run_id}/requests/{expired['request_id']}", APPROVE, "ana")
    assert refusal(late) == (409, "HumanApprovalExpired")
    assert shop.project.calls("Refund") == []


def test_a_restart_takes_up_what_was_queued_or_cut_short(shop, monkeypatch):
    monkeypatch.setattr(queue, "GRACE_SECONDS", 0.01)
    shop.project.bind("Log", body=HELD)
    server = shop.serve(bounds=Bounds(max_running=1))
    runs = [server.event(it, it).json()["run_id"] for it in "ab"]
    eventually(shop.logged)
    shop.stop()
    shop.release()
    server = shop.serve()
    assert [server.settled(it)["result"] for it in runs] == ["a", "b"]


def test_a_run_keeps_its_own_program_across_a_deploy(shop):
    server = shop.serve()
    sent = {"path": "/returns", "body": {"order": "A"}, "headers": {"x-touba-event-id": "r-1"}}
    run_id = server.post(**sent).json()["run_id"]
    request = server.request_of(run_id)
    shop.project.source(SHOP.replace("give receipt", 'give "new"'))
    server = shop.serve()
    assert server.post(**sent).json()["deduplicated"]
    server.post(request, APPROVE, "ana")
    assert server.settled(run_id)["result"] == "A"
    assert server.settled(server.start(order="B", amount=1))["result"] == "new"


def test_a_run_that_cannot_go_on_waits_for_its_host_to_be_mended(shop, caplog):
    server = shop.serve()
    run_id, request = server.refund()
    shop.project.write("touba.manifest.json", "{")
    assert server.post(request, APPROVE, "ana").status_code == 200
    eventually(lambda: "will be tried again" in caplog.text)
    shop.project.save()
    assert server.settled(run_id)["result"] == "A-1"


def test_the_log_names_a_run_whose_journal_is_damaged(shop, caplog):
    server = shop.serve()
    run_id, request = server.refund()
    with closing(sqlite3.connect(shop.state)) as database, database:
        database.execute("UPDATE questions SET request = replace(request, 'A-1', 'B-2')")
    server.post(request, APPROVE, "ana")
    eventually(lambda: f"Run {run_id} will be tried again" in caplog.text)
    assert "ReplayDiverged" in caplog.text and "A-1" not in caplog.text


def test_a_call_that_the_host_will_refuse_is_named_at_the_start_and_in_the_log(shop, caplog):
    del shop.project.manifest["bindings"]["tool:desk/Refund"]
    server = shop.serve()
    [warning] = shop.warnings
    run = server.settled(server.start(order="private-5521", amount=1))
    assert (warning.severity, warning.code) == ("warning", run["reason"])
    assert warning.help in caplog.text and "private-5521" not in caplog.text


def test_a_sessions_request_is_decided_here_and_left_to_its_application(shop, caplog):
    shop.project.source(SHOP, CLERK)
    server, refund = shop.serve(bounds=Bounds(max_queued=1)), {"order": "A", "amount": 500}
    with (
        shop.project.runtime(state=shop.state) as runtime,
        runtime.session("Clerk", initiator="bot") as session,
    ):
        assert session.call("Refund", refund).reason == "human_approval_pending"
        [it] = server.get("/v1/requests", "ana").json()["requests"]
        path = f"/v1/runs/{it['run_id']}/requests/{it['request_id']}"
        assert server.post(path, APPROVE, "ana").status_code == 200
        eventually(lambda: server.event("a").status_code == 202)
        assert session.call("Refund", refund).value == "A"
        [decided] = server.get("/v1/requests?status=decided", "ana").json()["requests"]
        assert decided["decided"]["decided_by"] == "ana"
        for part in ("", "/trace", "/events"):
            assert refusal(server.get(f"/v1/runs/{session.run_id}{part}")) == (409, "RunConflict")
    assert "tried again" not in caplog.text


def test_a_schedule_runs_within_its_quota(shop):
    shop.enable_tick()
    shop.triggers["trigger:desk/Tick"]["limits"] = {"max_runs_per_day": 1}
    server = shop.serve()
    assert eventually(shop.logged) == ["tick"]
    [run] = server.get("/v1/runs").json()["runs"]
    events = {it["kind"]: it["payload"] for _, it in server.events(run["run_id"])}
    assert events["trigger_event_received"]["source_kind"] == "schedule"
    assert events["trigger_event_accepted"]["limits"]["max_runs_per_day"] == 1


@pytest.mark.parametrize("schedule", ["at noon", "cron 0 0 31 2 *"])
def test_a_schedule_that_is_never_due_is_refused(shop, schedule):
    shop.project.source(SHOP.replace("every 1s", schedule))
    shop.enable_tick()
    with pytest.raises(ToubaError, match="TriggerScheduleUnsupported"):
        shop.serve()


def test_a_notice_is_signed_holds_no_value_and_is_sent_until_it_is_taken(shop, monkeypatch):
    heard = []

    def answer(path, headers, body):
        heard.append((headers, body))
        return (500 if len(heard) < 3 else 204), None

    with receiver(answer) as url, refusing_proxy(monkeypatch):
        run_id, request = shop.serve().refund("order-5521")
        server = shop.serve(notify_url=url)
        eventually(lambda: len(heard) == 3)
        later, _ = server.refund()
        eventually(lambda: len(heard) == 4)
        last, _ = shop.serve(notify_url=url).refund()
        eventually(lambda: last.encode() in heard[-1][1])
    secret = shop.root / "state.db-notify-secret"
    assert secret.stat().st_mode & 0o777 == 0o600
    notices = [Webhook(secret.read_text().strip()).verify(body, head) for head, body in heard]
    assert [it["data"]["run_id"] for it in notices if it["data"]["run_id"] != later] == [
        run_id
    ] * 3 + [last]
    assert len({head["webhook-id"] for head, _ in heard[:3]}) == 1
    request_id = request.rpartition("/")[2]
    link = f"{server.url}/#request={request_id}"
    assert notices[0]["data"] == {"run_id": run_id, "request_id": request_id, "url": link}


@pytest.mark.parametrize("secret", ["", "not base64", "whsec_c2hvcnQ="])
def test_a_weak_secret_for_notices_is_refused(shop, monkeypatch, secret):
    monkeypatch.setenv("TOUBA_NOTIFY_SECRET", secret)
    with pytest.raises(ToubaError, match="NotifySecretInvalid"):
        shop.serve(notify_url="http://127.0.0.1:9/")


def test_a_url_to_which_no_notice_could_be_sent_is_refused_at_the_start(shop):
    with pytest.raises(ToubaError, match="--notify is not"):
        shop.serve(notify_url="http://127.0.0.999/")


def test_each_pause_and_end_writes_and_seals_the_trace(shop):
    def seal(*words):
        return CliRunner().invoke(application("touba", "seal"), ["seal", *words]).exit_code

    assert seal("keygen", "key") == 0
    server = shop.serve(traces=shop.root / "traces", seal_key=shop.root / "key")
    run_id, request = server.refund()
    file = shop.root / "traces" / f"{run_id}.json"
    assert json.loads(file.read_text()) == server.get(f"/v1/runs/{run_id}/trace").json()
    server.post(request, APPROVE, "ana")
    server.settled(run_id)
    assert json.loads(file.read_text())["events"][-1]["payload"]["status"] == "success"
    assert len((shop.root / "traces/seals.log").read_text().splitlines()) == 2
    assert seal("check", "traces", "--key", "key.pub") == 0

"""`touba serve` and `touba trigger` as processes: their flags, exits, signals and deaths."""

import json
import random
import threading
import time
from collections import Counter

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from typer.testing import CliRunner

from tests.server.receiver import receiver
from tests.server.shop import APPROVE, HELD, eventually, refusal
from touba import server as package
from touba.cli import application

APPLIED = """
await asyncio.sleep(0.01)
receipt = context.create_effect_receipt(outcome="applied", receipt_ref="r")
return ToolResult(value, effect_receipt=receipt)
"""


def refused(shop, *options, command=("serve",)):
    """The exit status and the code of a command that does not start."""
    shop.project.save()
    words = [*command, "desk.tb", "--host", ".", "--port", "0", *options]
    done = CliRunner().invoke(application("touba", command[0]), words)
    if code := getattr(done.exception, "code", None):
        return (
            (2, code)
            if isinstance(code, str)
            else (code, done.output.split("error[")[1].split("]")[0])
        )
    raise AssertionError(done.output)


def test_a_server_that_cannot_start_says_why(shop, monkeypatch):
    monkeypatch.setenv("BLANK", " ")
    unguarded = (1, "TriggerServiceAuthRequired")
    assert refused(shop, "--auth-token-env", "BLANK") == unguarded
    assert refused(shop, "--signature-secret-env", "NOT_SET_AT_ALL") == unguarded
    assert refused(shop, "--state", "desk.tb") == (1, "StateInvalid")
    assert refused(shop, "--state", ".") == (1, "StateInvalid")
    assert refused(shop, "--traces", "desk.tb") == (1, "OutputWriteFailed")
    for options in (
        ("--oidc-issuer", "https://login.test"),
        ("--seal-key", "key"),
        ("--notify", "chat.test"),
        ("--public-url", "desk.test"),
    ):
        assert refused(shop, *options) == (2, "ArgumentsInvalid")
    only = {"command": ("trigger", "serve")}
    assert refused(shop, "--trigger", "Tick", **only) == (1, "TriggerSourceMismatch")
    assert refused(shop, "--trigger", "OnSail", **only) == (1, "TriggerUnknown")
    shop.sale["enabled"] = False
    assert refused(shop, "--trigger", "OnSale", **only) == (1, "TriggerDisabled")
    shop.sale |= {"enabled": True, "payload": {"map": {}}}
    assert refused(shop) == (1, "TriggerPayloadContractInvalid")
    checked = CliRunner().invoke(
        application("toubac", "check"), ["check", "desk.tb", "--host", "."]
    )
    assert checked.exit_code == 1 and "TriggerPayloadContractInvalid" in checked.output
    monkeypatch.setattr(package, "find_spec", lambda name: None)
    assert refused(shop) == (2, "ServerExtraMissing")


@pytest.mark.services
def test_trigger_serve_runs_its_events_and_exits(shop, monkeypatch):
    monkeypatch.setenv("SENDER", "token-1")
    monkeypatch.setenv("OPERATOR", "token-2")
    process, server = shop.spawn(
        *("--auth-token-env", "SENDER", "--management-token-env", "OPERATOR"),
        *("--max-events", "2", "--trace-dir", "traces"),
        place=("--queue", "queue.sqlite"),
        command=("trigger", "serve"),
    )
    assert process.started["event"] == "trigger_service_started"
    assert [it["path"] for it in process.started["routes"]] == ["/sales", "/returns"]
    people = (None, "token-1", "token-2")
    assert [server.get("/health", it).status_code for it in people] == [200, 200, 200]
    assert [server.get("/status", it).status_code for it in people] == [401, 200, 401]
    assert [server.get("/_touba/approvals", it).status_code for it in people] == [401, 401, 200]
    assert server.get("/v1/runs").status_code == server.get("/").status_code == 404
    waiting = server.post("/returns", {"order": "A"}, "token-1").json()["run_id"]
    [approval] = eventually(lambda: server.get("/_touba/approvals", "token-2").json()["approvals"])
    assert approval["run_id"] == waiting
    last = server.post("/sales", {"item": "rye"}, "token-1").json()["run_id"]
    assert process.wait(60) == 0
    assert shop.logged() == ["A", "rye"]
    assert {it.stem for it in (shop.root / "traces").iterdir()} == {waiting, last}


@pytest.mark.services
def test_trigger_run_stops_at_the_first_run_that_does_not_succeed(shop):
    def run(*options):
        shop.project.save()
        words = ("trigger", "run", "desk.tb", "--manifest", "touba.manifest.json", *options)
        done = shop.project.cli("touba", *words, "--trigger", "trigger:desk/Tick")
        return done.returncode, json.loads(done.stdout)

    assert run("--output", "json")[1]["reason"] == "TriggerDisabled"
    shop.enable_tick()
    assert run("--output", "result") == (0, "tick")
    status, made = run("--max-runs", "5", "--trace-out", "trace.json")
    assert [(it["status"], it["reason"], it["result"]) for it in made] == [
        ("success", "completed", "tick"),
        ("failure", "TriggerRateLimited", None),
    ]
    assert (status, shop.logged()) == (1, ["tick", "tick"])
    assert "trigger_rate_limited" in (shop.root / "trace.json").read_text()


@pytest.mark.services
def test_sigterm_lets_runs_in_progress_end_and_exports_their_spans(shop, monkeypatch):
    exports = []

    def collect(path, headers, body):
        exports.append(body)
        return 200, None

    shop.project.bind("Log", body=HELD)
    with receiver(collect) as url:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        process, server = shop.spawn("--otel", "--max-running", "1")
        first, queued = (server.event(it, f"private-{it}").json()["run_id"] for it in "ab")
        eventually(shop.logged)
        process.terminate()

        def is_closed():
            try:
                server.get("/healthz")
            except httpx.TransportError:
                return True

        eventually(is_closed)
        assert process.poll() is None
        shop.release()
        assert process.wait(60) == 0
    assert shop.logged() == ["private-a"]
    [resource] = ExportTraceServiceRequest.FromString(b"".join(exports)).resource_spans
    assert "execute_tool Log" in [span.name for it in resource.scope_spans for span in it.spans]
    assert b"private-a" not in b"".join(exports)
    server = shop.serve()
    assert [server.settled(it)["status"] for it in (first, queued)] == ["success", "success"]
    assert shop.logged() == ["private-a", "private-b"]


@pytest.mark.services
def test_a_kill_at_any_moment_loses_no_accepted_event_and_doubles_no_write(shop):
    for tool in ("Log", "Refund"):
        binding = shop.project.bind(tool, body=APPLIED)
        binding["effect_contract"] = {"kind": "external_write", "retry_mode": "none"}
    accepted, approved, unanswered = {}, set(), []
    numbers, chance = iter(range(10**6)), random.Random(19)

    def send(server):
        order = unanswered.pop() if unanswered else f"order-{next(numbers)}"
        try:
            answer = server.post("/returns", {"order": order}, headers={"x-touba-event-id": order})
        except httpx.TransportError:
            unanswered.append(order)
            raise
        if answer.status_code == 202:
            accepted[order] = answer.json()["run_id"]
        else:
            assert refusal(answer)[0] == 409

    def approve(server):
        for it in server.get("/v1/requests?limit=5", "ana").json()["requests"]:
            path = f"/v1/runs/{it['run_id']}/requests/{it['request_id']}"
            if server.post(path, APPROVE, "ana").is_success:
                assert it["run_id"] not in approved
                approved.add(it["run_id"])

    for _ in range(6):
        process, server = shop.spawn()
        killer = threading.Timer(chance.uniform(0.2, 0.6), process.kill)
        killer.start()
        with pytest.raises(httpx.TransportError):
            while True:
                send(server)
                approve(server)
                time.sleep(0.003)
        killer.join()
        process.wait()

    _, server = shop.spawn()
    while unanswered:
        send(server)

    def at_rest():
        approve(server)
        runs = {
            it["run_id"]: it["status"] for it in server.get("/v1/runs?limit=1000").json()["runs"]
        }
        return set(runs.values()) <= {"success", "in_doubt"} and runs

    states = eventually(at_rest)
    writes = Counter(
        (it["tool"], next(iter(it["arguments"].values()))) for it in shop.project.calls()
    )
    assert set(writes.values()) == {1}
    assert len(accepted) > 6
    for order, run_id in accepted.items():
        assert states[run_id] == "in_doubt" or writes["Log", order] == writes["Refund", order] == 1
    assert "success" in states.values()

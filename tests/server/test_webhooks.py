import hashlib
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.shop import HELD, SHOP, eventually, refusal, request_entry, signed
from touba.diagnostics import ToubaError
from touba.server import bodies
from touba.server.settings import Bounds, TriggerSecrets

JSON = {"content-type": "application/json"}
KEY = b"a-made-up-signing-key"
PER_CUSTOMER = """
tool Orders
    takes customer as Text
    gives Text
    pins customer

strategy Lookup
    gives Text
    uses Orders
    do
        Orders
            into found
        give found

trigger OnMail
    on request POST "/mail"
    runs strategy Lookup
    for customer as payload.sender.id
    limits
        max_runs_per_day as 10
        timeout_ms as 60000
"""


def refused_start(shop, **settings):
    with pytest.raises(ToubaError) as error:
        shop.serve(**settings)
    return error.value


def test_an_event_is_one_run_whose_trace_names_the_trigger(shop):
    server = shop.serve()
    body = {"item": "rye", "card": "never-stored-4417"}
    answer = server.post("/sales", body, headers={"x-touba-event-id": "sale-1"})
    digest = hashlib.sha256(b'["trigger:desk/OnSale","sale-1"]').hexdigest()
    run_id = answer.json()["run_id"]
    assert (answer.status_code, answer.json()) == (
        202,
        {
            "status": "queued",
            "queue_id": f"queue:sha256:{digest}",
            "trigger_ref": "trigger:desk/OnSale",
            "event_id": "sale-1",
            "run_id": run_id,
        },
    )
    assert server.settled(run_id)["result"] == "rye"
    trace = server.get(f"/v1/runs/{run_id}/trace").json()
    assert trace["run"]["entry_ref"] == "trigger:desk/OnSale"
    kinds = [it["kind"] for it in trace["events"] if it["kind"].startswith("trigger_")]
    assert kinds == [
        "trigger_event_received",
        "trigger_event_accepted",
        "trigger_execution_started",
        "trigger_execution_completed",
    ]
    stored = b"".join(
        it.read_bytes() for it in shop.root.glob("state.db*") if "lock" not in it.name
    )
    assert b"rye" in stored
    assert b"never-stored-4417" not in stored


def test_a_repeated_event_is_told_what_became_of_the_first(shop):
    shop.project.bind("Log", body=HELD)
    server = shop.serve()
    with ThreadPoolExecutor(8) as pool:
        answers = [it.json() for it in pool.map(server.event, ["sale-1"] * 8)]
    assert sum("deduplicated" not in it for it in answers) == 1
    [run_id] = {it["run_id"] for it in answers}
    eventually(shop.logged)
    assert server.event("sale-1").json()["queue_status"] == "running"
    assert refusal(server.event("sale-1", "oat")) == (409, "TriggerEventPayloadConflict")
    shop.release()
    server.settled(run_id)
    assert refusal(server.event("sale-1")) == (409, "TriggerReplayRejected")
    assert refusal(server.event("sale-1", "oat")) == (409, "TriggerEventPayloadConflict")
    assert shop.logged() == ["rye"]

    def send_return():
        return server.post("/returns", {"order": "A"}, headers={"x-touba-event-id": "sale-1"})

    server.settled(send_return().json()["run_id"])
    assert send_return().json()["queue_status"] == "awaiting_human"
    unnamed = [server.post("/sales", {"item": "rye"}).json()["run_id"] for _ in range(2)]
    assert unnamed[0] != unnamed[1]


def test_an_event_whose_write_is_in_doubt_is_not_run_again(shop):
    binding = shop.project.bind("Log", body="raise OSError")
    binding["effect_contract"] = {"kind": "external_write", "retry_mode": "none"}
    server = shop.serve(bounds=Bounds(max_attempts=3))
    assert server.settled(server.event("sale-1").json()["run_id"])["status"] == "failure"
    assert refusal(server.event("sale-1")) == (409, "TriggerEventTerminal")
    assert shop.logged() == ["rye"]


def test_bad_requests_are_refused_in_order_and_start_nothing(shop):
    shop.sale["payload"] |= {"max_bytes": 400}
    server = shop.serve(secrets=TriggerSecrets(b"token-1", KEY))
    good, big = b'{"item": "rye"}', b" " * 401

    def send(body, headers, path="/sales", token="token-1", method="POST"):
        return refusal(server.send(method, path, token, headers, content=body))

    assert send(big, {}, "/sale", None) == (404, "TriggerRouteNotFound")
    assert send(big, {}, token=None, method="PUT") == (404, "TriggerRouteNotFound")
    for token in (None, "token-", "app"):
        assert send(big, {}, token=token) == (401, "TriggerUnauthorized")
    assert send(big, {}) == send(iter([b" " * 300] * 2), {}) == (413, "TriggerPayloadTooLarge")
    for named in ({}, {"x-touba-event-id": "a b"}, {"x-touba-event-id": "a" * 129}):
        assert send(good, named) == (400, "TriggerEventIdInvalid")
    right = signed(KEY, "e", good)
    forged = [
        signed(b"another", "e", good),
        signed(KEY, "e", b"{}"),
        signed(KEY, "e", good, path="/returns"),
        signed(KEY, "e", good, at=int(time.time()) - 310),
        signed(KEY, "e", good, at=int(time.time()) + 310),
        signed(KEY, "e", good, at=f"+{int(time.time())}"),
        right | {"x-touba-event-id": "f"},
        right | {"x-touba-signature": right["x-touba-signature"].replace("v1=", "sha256=")},
        right | {"x-touba-signature": "v1=é".encode()},
        {"x-touba-event-id": "e"},
    ]
    for headers in forged:
        assert send(good, headers) == (401, "TriggerSignatureInvalid")
    assert send(good, right, "/sales?x=1") == (401, "TriggerSignatureInvalid")
    as_form = right | {"content-type": "text/plain"}
    assert send(good, as_form) == (415, "TriggerPayloadContentTypeUnsupported")
    deep = b'{"item": "rye", "a": ' + b"[" * 101 + b"]" * 101 + b"}"
    repeated, half = b'{"item": "a", "item": "b"}', rb'{"item": "\ud800"}'
    for body in (b"", b"{", b"\xff", b"[]", b"null", b"{}", b'{"item": 7}', deep, repeated, half):
        assert send(body, signed(KEY, "e", body)) == (400, "TriggerPayloadInvalid")
    assert server.get("/v1/runs").json() == {"runs": []}

    headers = signed(KEY, "e", b"\xef\xbb\xbf" + good, path="/sales?x=%20")
    headers["x-touba-signature"] = "v1=" + headers["x-touba-signature"][3:].upper()
    headers |= {"x-touba-trigger-token": "token-1", "content-type": "Application/JSON; a=b"}
    answer = server.send("POST", "/sales?x=%20", None, headers, content=b"\xef\xbb\xbf" + good)
    assert server.settled(answer.json()["run_id"])["result"] == "rye"


def test_a_huge_deep_or_slow_body_gets_a_quick_refusal(shop, monkeypatch):
    monkeypatch.setattr(bodies, "BODY_SECONDS", 0.05)
    server = shop.serve()
    deep = server.send("POST", "/sales", None, JSON, content=b"[" * 60_000)
    assert refusal(deep) == (400, "TriggerPayloadInvalid")
    for length, status, code in (
        (10**12, 413, "TriggerPayloadTooLarge"),
        (9, 408, "HttpBodyTooSlow"),
    ):
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as client:
            head = "POST /sales HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n"
            head += f"content-length: {length}\r\n\r\n"
            client.sendall(head.encode() + b"{")
            answer = client.makefile("rb").read()
        assert int(answer.split()[1]) == status
        assert json.loads(answer.partition(b"\r\n\r\n")[2])["code"] == code


def test_the_days_quota_holds_across_a_restart_and_spares_repeats(shop):
    shop.sale["limits"] = {"max_runs_per_day": 3}
    server = shop.serve()
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(server.event, "abcdefgh"))
    assert sorted(it.status_code for it in answers) == [202] * 3 + [429] * 5
    first = next(it.json() for it in answers if it.status_code == 202)
    server = shop.serve()
    over = server.event("z")
    assert refusal(over) == (429, "TriggerRateLimited")
    assert over.json()["retry_at"].endswith("T00:00:00.000Z")
    assert abs(int(over.headers["retry-after"]) - (86_400 - time.time() % 86_400)) < 60
    server.settled(first["run_id"])
    assert refusal(server.event(first["event_id"])) == (409, "TriggerReplayRejected")


def test_a_full_queue_turns_new_work_away_until_it_has_room(shop):
    shop.project.bind("Log", body=HELD)
    server = shop.serve(bounds=Bounds(max_running=1, max_queued=3))
    runs = [server.event(it, it).json()["run_id"] for it in "abc"]
    full = server.event("d", "d")
    assert refusal(full) == (503, "TriggerQueueCapacityExceeded")
    assert int(full.headers["retry-after"]) > 0
    by_api = server.post("/v1/runs", {"entry": "Note", "inputs": {"line": "x"}}, "app")
    assert refusal(by_api) == (503, "ServerBusy")
    assert server.event("c", "c").json()["queue_status"] == "queued"
    assert eventually(shop.logged) == ["a"]
    shop.release()
    server.settled(runs[-1])
    server.settled(server.event("d", "d").json()["run_id"])
    assert shop.logged() == ["a", "b", "c", "d"]


def test_a_failed_call_is_tried_again_as_often_as_allowed(shop):
    shop.project.bind("Log", body='raise ToubaHandlerError("Down", "Try later.")')
    server = shop.serve(bounds=Bounds(max_attempts=3))
    assert server.settled(server.event("a").json()["run_id"])["status"] == "failure"
    assert shop.logged() == ["rye"] * 3


def test_a_run_that_outlasts_its_trigger_fails(shop):
    shop.project.bind("Log", body="await asyncio.sleep(0.05)\nreturn value")
    shop.sale["limits"] = {"timeout_ms": 10}
    server = shop.serve()
    assert server.settled(server.event("a").json()["run_id"])["reason"] == "TriggerLimitExceeded"


def test_a_trigger_can_be_disabled_without_a_restart(shop):
    server = shop.serve()
    shop.sale["enabled"] = False
    shop.project.save()
    assert refusal(server.event("a")) == (404, "TriggerRouteNotFound")
    shop.project.write("touba.manifest.json", "{")
    broken = server.event("a")
    assert refusal(broken) == (503, "InvalidToolBindingManifest")
    assert str(shop.root) not in broken.text


def test_a_sender_must_be_known_to_name_a_principal(shop):
    shop.project.source(SHOP, PER_CUSTOMER)
    shop.project.bind("Orders")
    shop.triggers["trigger:desk/OnMail"] = {"enabled": True, "source": {"kind": "request"}}
    assert refused_start(shop).code == "TriggerServiceAuthRequired"
    server = shop.serve(secrets=TriggerSecrets(b"token-1"))
    for sender in ({}, {"id": ""}, {"id": 7}, "c-1"):
        answer = server.post("/mail", {"sender": sender}, "token-1")
        assert refusal(answer) == (400, "TriggerPayloadInvalid")
    run_id = server.post("/mail", {"sender": {"id": "c-1"}}, "token-1").json()["run_id"]
    assert server.settled(run_id)["result"] == "c-1"
    server.start("Lookup", principal={"customer": "c-2"})
    assert [it["run_id"] for it in server.get("/v1/runs?for=customer=c-1").json()["runs"]] == [
        run_id
    ]
    assert refusal(server.post("/v1/runs", {"entry": "Lookup"}, "app")) == (400, "PrincipalMissing")

    shop.project.source(SHOP, PER_CUSTOMER.replace("    for customer as payload.sender.id\n", ""))
    assert refused_start(shop).code == "PrincipalMissing"


def test_a_server_that_others_can_reach_needs_a_credential(shop):
    assert refused_start(shop, address="0.0.0.0").code == "TriggerServiceAuthRequired"
    only_signed = {"address": "0.0.0.0", "secrets": TriggerSecrets(signing_key=KEY)}
    assert refused_start(shop, **only_signed).code == "TriggerServiceAuthRequired"
    assert refused_start(shop, public_url="https://desk.test").code == "TriggerServiceAuthRequired"


@pytest.mark.parametrize("path", ["/sales", "/v1/runs", "/v1/runs/a/requests/b"])
def test_two_uses_of_one_route_are_refused(shop, path):
    shop.project.source(SHOP.replace('"/returns"', f'"{path}"'))
    assert refused_start(shop).code == "TriggerRouteConflict"


def test_the_map_says_where_each_input_is(shop):
    shop.triggers["trigger:desk/OnSale"] = request_entry(line="$")
    shop.triggers["trigger:desk/OnReturn"] = request_entry(order="$.a.order-id", amount="$.sum")
    server = shop.serve()
    assert server.settled(server.post("/sales", "whole").json()["run_id"])["result"] == "whole"
    small = server.post("/returns", {"a": {"order-id": "B"}, "sum": 5}).json()["run_id"]
    assert server.settled(small)["result"] == "B"


def test_an_input_of_type_json_takes_the_senders_object_as_it_comes(shop):
    keeping = "strategy Keep\n    takes event as Json\n    gives Json\n    do\n        give event\n"
    source = SHOP.replace(
        "Note\n    with line as payload.item", "Keep\n    with event as payload.item"
    )
    shop.project.source(source, keeping)
    shop.sale["payload"]["map"] = {"event": "$.item"}
    server, sent = shop.serve(), {"note": None, "more": [1, 2.5]}
    assert server.settled(server.event("a", sent).json()["run_id"])["result"] == sent
    huge = {"headers": {"content-type": "application/json"}, "content": b'{"item": [1e999]}'}
    assert refusal(server.send("POST", "/sales", **huge)) == (400, "TriggerPayloadInvalid")

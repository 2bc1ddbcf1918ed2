import json
import socket
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import pytest

from tests.server.shop import APPROVE, ASKING, HELD, SHOP, parse_events, refusal
from touba.diagnostics import ToubaError
from touba.runs.errors import run_not_found
from touba.runs.sqlite.local import LocalRuns
from touba.server import queue, streams
from touba.server.addresses import bound_socket
from touba.server.people import create_token, revoke_token
from touba.server.settings import TriggerSecrets

BRANCHES = """
strategy Many
    uses Log
    do
        parallel Log
            each line in ["3", "1", "2"]
            with line as line
            max_concurrency 3
            max_items 3
            into logged
        Log
            with line as "0"
            into last
"""
REFUNDS = """
strategy Refunds
    uses Refund
    do
        parallel Refund
            each order in ["A", "B", "C"]
            with order as order
            with amount as 500
            max_concurrency 3
            max_items 3
            into receipts
"""


def test_only_a_manager_who_did_not_start_it_approves_and_only_once(shop):
    shop.tokens["both"] = create_token(shop.root, "APP", ["decide"], ["manager"])
    server = shop.serve()
    run_id, request = server.refund()
    assert refusal(server.post(request, APPROVE)) == (401, "TokenRequired")
    assert refusal(server.post(request, APPROVE, "touba_guess")) == (401, "TokenRequired")
    assert refusal(server.post(request, APPROVE, "app")) == (403, "TokenRightMissing")
    assert refusal(server.post(request, APPROVE, "ben")) == (403, "HumanApprovalRoleRequired")
    assert refusal(server.post(request, APPROVE, "both")) == (403, "HumanApprovalSignerConflict")
    claiming = APPROVE | {"roles": ["manager"], "by": "ana"}
    assert refusal(server.post(request, claiming, "ben")) == (400, "HttpRequestInvalid")
    assert refusal(server.post(request, {"text": "yes"}, "ana")) == (400, "DecisionKindMismatch")
    assert refusal(server.post(request + "0", APPROVE, "ana")) == (404, "RequestNotFound")
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: server.post(request, APPROVE, "ana").status_code, range(4))
    assert sorted(answers) == [200, 409, 409, 409]
    assert server.settled(run_id)["result"] == "A-1"
    assert refusal(server.post(request, APPROVE, "ana")) == (409, "RequestAlreadyDecided")
    assert (shop.logged(), len(shop.project.calls("Refund"))) == (["A-1"], 1)
    events = {it["kind"]: it["payload"] for _, it in server.events(run_id)}
    assert events["run_started"]["initiator"] == "app"
    signature = events["human_approval_approved"]
    assert (signature["subject_ref"], signature["attested_roles"]) == ("ana", ["manager"])


def test_requests_are_listed_until_decided_and_then_with_what_became_of_them(shop):
    shop.project.source(SHOP, ASKING)
    server = shop.serve()
    (_, approved), (rejected_run, rejected) = server.refund("A"), server.refund("B")
    asked_run = server.start("Ask")
    asked = server.request_of(asked_run)
    first, _, question = server.get("/v1/requests", "ben").json()["requests"]
    assert first["context"] == {"order": "A", "amount": 500}
    assert first["reasons"] == ["amount is more than 100"]
    assert (first["objection"], first["initiator"]) == ("HumanApprovalRoleRequired", "app")
    assert (question["prompt"], question["run_id"]) == ("Which colour?", asked_run)
    page = server.get("/v1/requests?limit=2", "ana").json()
    rest = server.get("/v1/requests", "ana", params={"after": page["next"]}).json()
    assert (len(page["requests"]), list(rest), len(rest["requests"])) == (2, ["requests"], 1)

    server.post(approved, APPROVE, "ana")
    server.post(rejected, {"decision": "reject", "comment": "No receipt."}, "ana")
    server.post(asked, {"text": "Blue"}, "ben")
    assert server.get("/v1/requests", "ana").json() == {"requests": []}
    assert server.settled(first["run_id"])["status"] == "success"
    assert server.settled(asked_run)["result"] == "Blue"
    assert server.settled(rejected_run)["reason"] == "human_approval_rejected"
    decided = server.get("/v1/requests?status=decided", "ana").json()["requests"]
    assert [(it["decided"]["decision"], it.get("comment"), it.get("call")) for it in decided] == [
        ("answered", "Blue", None),
        ("rejected", "No receipt.", None),
        ("approved", None, "completed"),
    ]


def test_what_became_of_an_approved_call_follows_a_retry_and_a_new_run_of_its_id(shop):
    def approved_call():
        run = {"run_id": "r", "inputs": {"order": "A", "amount": 500}}
        server.post("/v1/runs", run, "app")
        server.post(server.request_of("r"), APPROVE, "ana")
        server.settled("r")
        return listed_call()

    def listed_call():
        [decided] = server.get("/v1/requests?status=decided", "ana").json()["requests"]
        return decided["call"]

    shop.project.bind("Refund", body='raise ToubaHandlerError("Closed", "The bank is closed.")')
    server = shop.serve()
    assert approved_call() == "failed"
    with shop.project.runtime(state=shop.state, tools={"Refund": lambda order, amount: ""}) as it:
        assert it.resume("r", retry=True).status == "success"
        assert listed_call() == "completed"
        it.delete("r")
    assert approved_call() == "failed"


def test_a_list_reads_each_run_once_however_many_requests_it_has(shop, monkeypatch):
    def counted(name):
        read = getattr(LocalRuns, name)
        monkeypatch.setattr(LocalRuns, name, lambda *it: reads.append(name) or read(*it))

    shop.project.source(SHOP.replace('"initiator"', '"previous"'), REFUNDS)
    server, reads = shop.serve(), []
    run_id = server.start("Refunds")
    first, *_ = server.settled(run_id)["pending"]
    counted("show")
    assert len(server.get("/v1/requests", "ana").json()["requests"]) == 3
    assert reads == ["show"]
    server.post(f"/v1/runs/{run_id}/requests/{first['request_id']}", APPROVE, "ana")
    server.settled(run_id)
    waiting = server.get("/v1/requests", "ana").json()["requests"]
    assert [it["objection"] for it in waiting] == ["HumanApprovalSignerConflict"] * 2
    for number, it in enumerate(waiting):
        manager = create_token(shop.root, f"manager-{number}", ["decide"], ["manager"])
        server.post(f"/v1/runs/{run_id}/requests/{it['request_id']}", APPROVE, manager)
    assert server.settled(run_id)["status"] == "success"
    reads.clear()
    counted("outcome")
    decided = server.get("/v1/requests?status=decided", "ana").json()["requests"]
    assert ([it["call"] for it in decided], reads) == (["completed"] * 3, ["outcome"])


def test_each_route_needs_its_right_and_a_revocation_holds_at_once(shop):
    shop.tokens["eye"] = create_token(shop.root, "eye", ["audit"], [])
    server = shop.serve(secrets=TriggerSecrets(b"token-1"))
    run = f"/v1/runs/{server.refund()[0]}"
    people = (None, "token-1", "app", "eye", "ana")
    for path in ("/v1/runs", run, f"{run}/events", f"{run}/trace"):
        assert [server.get(path, it).status_code for it in people] == [401, 401, 200, 200, 403]
    assert [server.get("/v1/requests", it).status_code for it in people] == [
        401,
        401,
        403,
        403,
        200,
    ]
    assert [server.post("/v1/runs", {}, it).status_code for it in people] == [
        401,
        401,
        400,
        403,
        403,
    ]
    for path in ("/v1/runs?limit=0", "/v1/requests?limit=0"):
        assert server.get(path, None).status_code == 401
    assert [server.get(it, None).status_code for it in ("/healthz", "/openapi.json")] == [200, 200]
    revoke_token(shop.root, "eye")
    assert server.get(run, "eye").status_code == 401
    assert server.get(run, create_token(shop.root, "eye", ["audit"], [])).status_code == 200
    shop.project.write("touba.people.json", "{")
    assert refusal(server.get(run)) == (503, "PeopleFileInvalid")


def test_bad_requests_get_a_refusal_that_says_why(shop):
    shop.project.write("other.tb", "module other\n\nstrategy Wipe\n    do\n        give 1\n")
    imported = SHOP.replace("define", "import strategy Wipe from other\n\ndefine", 1)
    shop.project.source(imported, "\nskill Inner\n    gives Int\n    do\n        give 1\n")
    server = shop.serve()

    def start(body):
        return refusal(server.post("/v1/runs", body, "app"))

    for entry in ("Inner", "Wipe", "strategy:other/Wipe", "Log", "OnSale", ""):
        assert start({"entry": entry}) == (400, "MissingEntry")
    assert start({"inputs": {"order": 1, "amount": 1}}) == (400, "EntryInputSchemaInvalid")
    note = {"entry": "Note", "inputs": {"line": "a"}}
    assert start(note | {"run_id": "../a"}) == (400, "ArgumentsInvalid")
    for body in (
        [],
        "x",
        {"inputs": []},
        {"initiator": "ana"},
        {"principal": {"a": 1}},
        {"entry": 1},
    ):
        assert start(body) == (400, "HttpRequestInvalid")

    def send(content, content_type="application/json"):
        headers = {"content-type": content_type}
        return refusal(server.send("POST", "/v1/runs", "app", headers, content=content))

    assert send(b"{") == send(b"[" * 100_000) == send(b"NaN") == (400, "HttpRequestInvalid")
    assert send(b" " * (2**20 + 1)) == (413, "HttpBodyTooLarge")
    assert send(json.dumps(note), "text/plain") == (415, "HttpContentTypeUnsupported")
    for query in ("limit=0", "limit=1001", "limit=x", "status=done", "for=customer"):
        assert refusal(server.get(f"/v1/runs?{query}")) == (400, "HttpRequestInvalid")
    assert refusal(server.get("/v1/nothing")) == (404, "TriggerRouteNotFound")

    named = note | {"run_id": "job-1"}
    assert [server.post("/v1/runs", named, "app").status_code for _ in range(2)] == [202, 202]
    assert start(named | {"inputs": {"line": "b"}}) == (409, "RunConflict")
    assert (server.settled("job-1")["result"], shop.logged()) == ("a", ["a"])
    assert server.get("/v1/runs?after=%00x").status_code == 400
    for path in ("job-2", "job-2/events", "job-2/trace", "%00", "%ff", "é"):
        missing = server.get(f"/v1/runs/{path}")
        assert refusal(missing) == (404, "RunNotFound")
        assert "state.db" not in missing.text


def test_runs_come_in_pages(shop):
    server = shop.serve()
    runs = [server.start("Note", line=str(it)) for it in range(4)] + [server.refund()[0]]
    found, after = [], {}
    while True:
        page = server.get("/v1/runs", params={"limit": 2} | after).json()
        found += (it["run_id"] for it in page["runs"])
        if "next" not in page:
            break
        after = {"after": page["next"]}
    assert found == runs[::-1]
    [waiting] = server.get("/v1/runs?status=waiting").json()["runs"]
    assert (waiting["run_id"], waiting["status"]) == (runs[-1], "waiting")


def test_events_stream_while_the_run_goes_and_resume_across_a_pause(shop):
    shop.project.bind("Log", body=HELD)
    server = shop.serve()
    run_id = server.start(order="A", amount=500)
    assert server.get(f"/v1/runs/{run_id}").json()["status"] == "running"
    assert refusal(server.get(f"/v1/runs/{run_id}/trace")) == (409, "RunBusy")
    token = {"authorization": f"Bearer {shop.tokens['app']}"}
    with server.http.stream("GET", f"/v1/runs/{run_id}/events", headers=token) as stream:
        lines = []
        for line in stream.iter_lines():
            lines.append(line)
            if '"call_started"' in line:
                shop.release()
    before = parse_events(lines)
    assert [it for _, it in before] == server.get(f"/v1/runs/{run_id}/trace").json()["events"]
    assert server.events(run_id, before[2][0]) == before[3:]
    assert server.events(run_id, before[-1][0]) == []

    server.post(server.request_of(run_id), APPROVE, "ana")
    after = server.events(run_id, before[-1][0])
    whole = server.get(f"/v1/runs/{run_id}/trace").json()["events"]
    joined = [it for _, it in before[:-1] + after]
    assert [(it["event_id"], it["kind"]) for it in joined] == [
        (it["event_id"], it["kind"]) for it in whole
    ]
    assert after[0][1]["kind"] == "human_approval_approved"
    bad = server.get(f"/v1/runs/{run_id}/events", headers={"last-event-id": "-1"})
    assert refusal(bad) == (400, "HttpRequestInvalid")


def test_a_revocation_ends_an_open_stream(shop):
    shop.project.bind("Log", body=HELD)
    server = shop.serve()
    path = f"/v1/runs/{server.start('Note', line='A')}/events"
    token = {"authorization": f"Bearer {shop.tokens['app']}"}
    with server.http.stream("GET", path, headers=token) as stream:
        lines = []
        for line in stream.iter_lines():
            lines.append(line)
            if '"call_started"' in line:
                revoke_token(shop.root, "app")
                shop.release()
    kinds = [it["kind"] for _, it in parse_events(lines)]
    assert "call_started" in kinds and "run_completed" not in kinds


def test_a_stream_ends_cleanly_when_its_run_is_gone(shop, monkeypatch, caplog):
    async def running_and_then_deleted(_, run_id):
        if not looks.pop():
            raise run_not_found(run_id, "state.db")

    server, looks = shop.serve(), [False, True]
    monkeypatch.setattr(queue.RunQueue, "outcome", running_and_then_deleted)
    assert (server.events("r"), caplog.text) == ([], "")


def test_the_events_of_parallel_branches_stream_in_the_traces_order(shop, monkeypatch):
    shop.project.source(SHOP, BRANCHES)
    shop.project.bind("Log", body="await asyncio.sleep(0.05 + int(value) / 100)\nreturn value")
    server = shop.serve()
    run_id = server.start("Many")
    streamed = [it for _, it in server.events(run_id)]
    assert streamed == server.get(f"/v1/runs/{run_id}/trace").json()["events"]
    monkeypatch.setattr(streams, "MAX_STREAMS", 0)
    assert refusal(server.get(f"/v1/runs/{run_id}/events")) == (503, "ServerBusy")


def test_a_page_of_another_site_cannot_use_the_server(shop):
    server = shop.serve()
    foreign = [
        {"host": "rebound.test"},
        {"host": f"127.0.0.1.rebound.test:{server.port}"},
        {"host": "[::1"},
        {"origin": "https://other.test"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
    ]
    for headers in foreign:
        assert refusal(server.post("/sales", {"item": "x"}, headers=headers)) == (
            403,
            "ForeignOrigin",
        )
        assert refusal(server.get("/v1/runs", headers=headers)) == (403, "ForeignOrigin")
    own = [{"origin": server.url}, {"host": f"localhost:{server.port}"}, {"host": "[::1]:9"}]
    assert [server.get("/v1/runs", headers=it).json() for it in own] == [{"runs": []}] * 3
    assert server.get("/", headers={"sec-fetch-site": "cross-site"}).status_code == 200

    server = shop.serve(public_url="https://desk.test/inbox", secrets=TriggerSecrets(b"token-1"))
    proxied = {"host": "desk.test", "origin": "https://desk.test"}
    assert server.get("/v1/runs", headers=proxied).status_code == 200
    assert (
        server.get("/v1/runs", headers=proxied | {"origin": "http://desk.test"}).status_code == 403
    )


def test_the_inboxs_cookie_needs_the_inboxs_header(shop):
    server = shop.serve()
    _, request = server.refund()
    assert server.post("/_touba/session", {"token": shop.tokens["app"]}).status_code == 403
    cookie = server.post("/_touba/session", {"token": shop.tokens["ana"]}).headers["set-cookie"]
    assert {"HttpOnly", "SameSite=strict"} <= set(cookie.split("; "))
    assert server.post(request, APPROVE).status_code == 401
    assert server.post(request, APPROVE, headers={"x-touba-inbox": "1"}).status_code == 200
    assert "default-src 'none'" in server.get("/").headers["content-security-policy"]


def test_the_answers_fit_the_openapi_description(shop):
    server = shop.serve()
    described = server.get("/openapi.json").json()
    run_id, request = server.refund()
    answers = {
        "/v1/runs": server.get("/v1/runs"),
        "/v1/runs/{run_id}": server.get(f"/v1/runs/{run_id}"),
        "/v1/requests": server.get("/v1/requests", "ben"),
        "/v1/runs/{run_id}/requests/{request_id}": server.post(request, APPROVE, "ana"),
        "/sales": server.event("a"),
    }
    for path, answer in answers.items():
        responses = described["paths"][path][answer.request.method.lower()]["responses"]
        schema = responses[str(answer.status_code)]["content"]["application/json"]["schema"]
        assert schema
        jsonschema.validate(answer.json(), schema | {"components": described["components"]})
    assert {"/v1/runs/{run_id}/events", "/v1/runs/{run_id}/trace"} <= described["paths"].keys()


def test_a_fault_of_the_servers_own_shows_nothing_of_itself(shop, monkeypatch, caplog):
    def fail(*_):
        raise RuntimeError("password-7731")

    server = shop.serve()
    monkeypatch.setattr(queue.RunQueue, "accept", fail)
    answer = server.event("a")
    assert refusal(answer) == (500, "ServerFault")
    assert "RuntimeError" in caplog.text
    assert "password-7731" not in answer.text + caplog.text


def test_a_port_that_is_taken_is_named(shop):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ToubaError) as error:
        shop.serve(port=taken.getsockname()[1])
    assert error.value.code == "ServerAddressUnavailable"


def test_a_port_that_another_server_takes_during_the_start_is_named(shop, monkeypatch):
    async def start_second(*arguments):
        await start(*arguments)
        other.listen()

    start = queue.RunQueue.start
    monkeypatch.setattr(queue.RunQueue, "start", start_second)
    with bound_socket("127.0.0.1", 0) as other, pytest.raises(ToubaError) as error:
        shop.serve(port=other.getsockname()[1])
    assert error.value.code == "ServerAddressUnavailable"


def test_a_run_id_cannot_name_a_file_and_the_refusal_says_what_it_may_be(shop):
    run = {"run_id": "../a", "entry": "Note", "inputs": {"line": "a"}}
    answer = shop.serve().post("/v1/runs", run, "app")
    assert answer.status_code == 400 and "128 letters" in answer.json()["message"]

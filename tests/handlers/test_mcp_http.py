"""The `mcp` kind over Streamable HTTP, against a small server on loopback."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import touba
from touba.host.handler_specs import McpSpec
from touba.scaffold.mcp_import import import_server

TOKEN = "canary-token-5512"
SECRETS = {"DESK_TOKEN": TOKEN + "\n"}
SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}


class Desk(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.headers["authorization"] != f"Bearer {server.token}":
            return self.answer(401)
        match request:
            case {"method": "initialize", "params": {"protocolVersion": version}}:
                info = {
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "far", "version": "1"},
                }
                result = {"protocolVersion": version, **info}
            case {"method": "server/discover"}:
                return self.answer(400)
            case _ if self.headers["mcp-session-id"] != server.session:
                return self.answer(404)
            case {"method": "tools/list"}:
                result = {"tools": [{"name": "recall", "inputSchema": SCHEMA}]}
            case {"method": "tools/call", "params": {"arguments": {"key": key}}}:
                server.calls.append(key)
                if key == "hang up":
                    return None
                if key == "wait":
                    return server.stopping.wait(60)
                if key in ("202", "500"):
                    return self.answer(int(key))
                if key == "garble":
                    return self.answer(200, b'{"canary')
                result = {"content": [{"type": "text", "text": key}]}
            case _:
                return self.answer(202)
        reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
        return self.answer(200, json.dumps(reply).encode())

    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("mcp-session-id", self.server.session)
        if self.server.compresses:
            self.send_header("content-encoding", "gzip")
        self.end_headers()
        self.wfile.write(gzip.compress(body) if self.server.compresses else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(bench):
    with ThreadingHTTPServer(("127.0.0.1", 0), Desk) as server:
        server.token, server.session, server.calls = TOKEN, "first", []
        server.stopping, server.compresses = threading.Event(), False
        server.url = f"http://127.0.0.1:{server.server_port}/mcp"
        bench.spec = McpSpec("recall", url=server.url, bearer="DESK_TOKEN")
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.stopping.set()
        server.shutdown()


def test_a_call_outlives_the_servers_restart_and_is_made_once(bench, server):
    assert bench.value("a", secrets=SECRETS) == "a"
    server.session = "second"
    assert bench.value("b", secrets=SECRETS) == "b"
    assert server.calls == ["a", "b"]


def test_a_token_that_is_missing_or_refused_is_named_and_nothing_ran(bench, server):
    faults = [bench.fault(), bench.fault(secrets={"DESK_TOKEN": "canary-wrong"})]
    bench.value(secrets=SECRETS)
    server.token = "replaced"
    faults.append(bench.fault(secrets=SECRETS))
    said = [f"{it.message} {it.help}" for it in faults]
    assert ["holds no token" in said[0], "401" in said[1], "401" in said[2]] == [True] * 3
    assert not any(it.started for it in faults) and "canary" not in str(said)


def test_a_call_that_may_have_run_is_never_called_unrun(bench, server, monkeypatch, capfd):
    for key in ("202", "500"):
        assert bench.reply(key, secrets=SECRETS)["error"]["code"] == "UnhandledHandlerError"
    monkeypatch.setattr("touba.handlers.mcp_http.MAX_MESSAGE_BYTES", 500)
    keys = ["hang up", "garble", "long" * 200]
    faults = [bench.fault(key, secrets=SECRETS) for key in keys]
    faults.append(bench.fault("wait", secrets=SECRETS, timeout_ms=100))
    codes = ["ProcessError", "InvalidResponse", "OutputTooLarge", "Timeout"]
    assert [(it.code, it.started) for it in faults] == [(f"ToolHandler{it}", True) for it in codes]
    assert bench.value("still there", secrets=SECRETS) == "still there"
    assert len(server.calls) == len(set(server.calls)) and "canary" not in capfd.readouterr().err


def test_a_compressed_reply_is_counted_at_its_full_size(bench, server, monkeypatch):
    monkeypatch.setattr("touba.handlers.mcp_http.MAX_MESSAGE_BYTES", 500)
    server.compresses = True
    assert bench.value("short", secrets=SECRETS) == "short"
    assert bench.fault("long" * 200, secrets=SECRETS).code == "ToolHandlerOutputTooLarge"


def test_a_server_that_is_down_never_started(bench, server):
    server.shutdown()
    server.server_close()
    fault = bench.fault(secrets=SECRETS)
    assert not fault.started and "cannot be reached" in fault.message


def test_an_imported_server_gets_its_token_through_the_guard(project, server, monkeypatch):
    monkeypatch.setenv("DESK_TOKEN", TOKEN)
    import_server([], project.root, url=server.url, bearer="DESK_TOKEN")
    manifest = (project.root / "touba.manifest.json").read_text()
    assert TOKEN not in manifest
    project.write("touba.manifest.json", manifest.replace("null", '{"kind": "none"}'))
    secret = {"source": "env", "name": "DESK_TOKEN"}
    project.write(
        "touba.secrets.json",
        {"secrets_version": "touba-secrets-v1", "secrets": {"DESK_TOKEN": secret}},
    )
    source = project.source("""
        module desk
        import tool Recall from far
        skill Main
            takes key as Text
            gives Text
            uses Recall
            do
                Recall
    """)
    with touba.Runtime(touba.compile(source), touba.Host(project.root)) as runtime:
        assert runtime.run(inputs={"key": "k"}).value == "k"

"""The commands on the pages about the server, as a reader would type them."""

import json
import os
import re
import subprocess
from contextlib import contextmanager

import pytest

from tests.examples.demos import ROOT
from tests.project import BIN
from tests.server.shop import APPROVE, Client
from touba.diagnostics.catalogue import CATALOGUE


def page(name):
    return (ROOT / f"docs/{name}.md").read_text()


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.M | re.S)


@pytest.fixture(autouse=True)
def reader(project, monkeypatch):
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@contextmanager
def serving(script):
    script = re.sub(r"^touba serve", "exec touba serve", script, flags=re.M).replace("8787", "0")
    with subprocess.Popen(["sh", "-ec", script], stdout=subprocess.PIPE, text=True) as process:
        try:
            started = next(line for line in process.stdout if "server_started" in line)
            yield Client(json.loads(started)["port"], {})
        finally:
            process.terminate()
    assert process.returncode == 0


def typed(script, server):
    command = ["sh", "-ec", script.replace("8787", str(server.port))]
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout


@pytest.mark.services
def test_a_first_server_and_its_deployment(project, monkeypatch):
    project.write("shop.tb", blocks("server", "touba")[0])
    project.write("handlers.py", blocks("server", "python")[0])
    start, follow, read = blocks("server", "sh")
    with serving(start) as server:
        assert "human_approval_pending" in typed(follow, server)
        server.tokens = {it.stem: it.read_text().strip() for it in project.root.glob("*.token")}
        server.post(server.request_of("refund-1"), APPROVE, "ana")
        server.settled("refund-1")
        assert json.loads(typed(read, server))["result"] == "Refunded 480.00 on A-17."

    monkeypatch.setenv("TRIGGER_TOKEN", "made-up-4471")
    with serving(blocks("deploying", "sh")[0]) as proxied:
        public = {"host": "desk.example.com", "origin": "https://desk.example.com"}
        assert proxied.get("/_touba/session", server.tokens["ana"], headers=public).is_success
        assert proxied.send("HEAD", "/healthz").is_success


@pytest.mark.services
def test_a_webhook_and_its_signature(project, monkeypatch):
    project.write("hooks.tb", blocks("triggers", "touba")[0])
    project.write("touba.manifest.json", blocks("triggers", "json")[0])
    start, send = blocks("triggers", "sh")
    with serving(start) as server:
        server.tokens["app"] = typed("touba token create app --can run", server).strip()
        run_id = json.loads(typed(send, server))["run_id"]
        assert server.settled(run_id)["result"] == "Ordered more rye."

    monkeypatch.setenv("KEY", "made-up-4471")
    exec(blocks("triggers", "python")[0], names := {})
    body = b'{"line": {"item": "oats"}}'
    with serving(f"{start.strip()} --signature-secret-env KEY") as server:
        for key, status in (("made-up-4471", 202), ("another", 401)):
            headers = names["signed_headers"](key, "sale-2", "/sales?a=b", body)
            answer = server.send("POST", "/sales?a=b", headers=headers, content=body)
            assert answer.status_code == status


def test_the_codes_of_refusals_exist():
    named = set(re.findall(r"`((?:Trigger|Http)[A-Za-z]+)`", page("triggers")))
    assert len(named) > 10 and named <= CATALOGUE.keys()

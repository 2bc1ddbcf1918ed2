"""A small shop, its people, and its server: on a thread of this process, or as a command."""

import hmac
import json
import queue
import subprocess
import time

import httpx

from tests.project import BIN
from touba.host.files import PEOPLE_NAME
from touba.runs.background import BackgroundLoop
from touba.runs.setup import Setup
from touba.server.people import create_token
from touba.server.serving import Server
from touba.server.settings import ServerSettings

SHOP = """\
module desk

define Small as Int = 100

tool Log
    takes line as Text
    gives Text

tool Refund
    description "Send money back to a customer."
    takes order as Text, amount as Int
    gives Text
    human.approve
        when amount > Small
        with role as "manager"
        with distinct_from as "initiator"

strategy Main
    takes order as Text, amount as Int
    gives Text
    uses Log
    uses Refund
    do
        Log
            with line as order
            into logged
        Refund
            with order as order
            with amount as amount
            into receipt
        give receipt

strategy Note
    takes line as Text
    gives Text
    uses Log
    do
        Log
            with line as line
            into logged
        give logged

trigger OnSale
    on request POST "/sales"
    runs strategy Note
    with line as payload.item
    limits
        max_runs_per_day as 1000
        timeout_ms as 60000

trigger OnReturn
    on request POST "/returns"
    runs strategy Main
    with order as payload.order
    with amount as 500
    limits
        max_runs_per_day as 1000
        timeout_ms as 60000

trigger Tick
    on schedule "every 1s"
    runs strategy Note
    with line as "tick"
    limits
        max_runs_per_day as 2
        timeout_ms as 60000
"""

ASKING = """
strategy Ask
    gives Text
    do
        ask
            with prompt as "Which colour?"
            into colour
        give colour
"""

# A handler's body that waits until the test makes the file `go`.
HELD = """
while not pathlib.Path(__file__).with_name("go").exists():
    await asyncio.sleep(0.01)
return value
"""
APPROVE = {"decision": "approve"}


def eventually(read, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := read()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def refusal(response):
    body = response.json()
    assert body["status"] == "error", body
    return response.status_code, body["code"]


def request_entry(**mapped):
    return {"enabled": True, "source": {"kind": "request"}, "payload": {"map": mapped}}


def signed(key, event_id, body, *, path="/sales", at=None):
    timestamp = str(int(time.time()) if at is None else at)
    text = "".join(f"{it}\n" for it in ("touba-webhook-v1", timestamp, event_id, "POST", path))
    return {
        "content-type": "application/json",
        "x-touba-event-id": event_id,
        "x-touba-timestamp": timestamp,
        "x-touba-signature": "v1=" + hmac.new(key, text.encode() + body, "sha256").hexdigest(),
    }


class Client:
    """Of one server. `app` starts runs, `ana` is a manager, and `ben` decides without a role."""

    def __init__(self, port, tokens):
        self.port, self.tokens = port, tokens
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, verify=False, timeout=60)

    def send(self, method, path, who=None, headers=None, **options):
        token = {"authorization": f"Bearer {self.tokens.get(who, who)}"} if who else {}
        return self.http.request(method, path, headers=token | (headers or {}), **options)

    def get(self, path, who="app", **options):
        return self.send("GET", path, who, **options)

    def post(self, path, body, who=None, **options):
        return self.send("POST", path, who, json=body, **options)

    def event(self, event_id, item="rye"):
        return self.post("/sales", {"item": item}, headers={"x-touba-event-id": event_id})

    def start(self, entry=None, *, principal=None, **inputs):
        body = {"entry": entry, "inputs": inputs, "principal": principal}
        answer = self.post("/v1/runs", body, "app")
        assert answer.status_code == 202, answer.text
        return answer.json()["run_id"]

    def settled(self, run_id):
        def read():
            run = self.get(f"/v1/runs/{run_id}").json()
            return run["status"] != "running" and run

        return eventually(read)

    def request_of(self, run_id):
        [request] = self.settled(run_id)["pending"]
        return f"/v1/runs/{run_id}/requests/{request['request_id']}"

    def refund(self, order="A-1"):
        """A run that waits for a manager, and the path of its request."""
        run_id = self.start(order=order, amount=500)
        return run_id, self.request_of(run_id)

    def events(self, run_id, last_id=None):
        """Each as its id and its data."""
        headers = {} if last_id is None else {"last-event-id": last_id}
        return parse_events(self.get(f"/v1/runs/{run_id}/events", headers=headers).text.split("\n"))


def parse_events(lines):
    lines = list(lines)
    ids = [it.removeprefix("id: ") for it in lines if it.startswith("id:")]
    data = [json.loads(it.removeprefix("data:")) for it in lines if it.startswith("data:")]
    return list(zip(ids, data, strict=True))


class Shop:
    def __init__(self, project):
        self.project, self.root = project, project.root
        self.state = self.root / "state.db"
        project.source(SHOP)
        project.bind("Log")
        project.bind("Refund")
        self.triggers = project.manifest["triggers"] = {
            "trigger:desk/OnSale": request_entry(line="$.item"),
            "trigger:desk/OnReturn": request_entry(order="$.order"),
        }
        self.sale = self.triggers["trigger:desk/OnSale"]
        self.tokens = {
            "app": create_token(self.root, "app", ["run"], []),
            "ana": create_token(self.root, "ana", ["decide"], ["manager"]),
            "ben": create_token(self.root, "ben", ["decide"], []),
        }
        self._loop = self._job = None
        self._processes = []

    def enable_tick(self, **source):
        entry = {"enabled": True, "source": {"kind": "schedule", **source}}
        self.triggers["trigger:desk/Tick"] = entry

    def serve(self, **settings):
        """On a thread. Raises whatever keeps it from starting."""
        self.stop()
        self.project.save()
        settings = ServerSettings(**{"port": 0, "people": self.root / PEOPLE_NAME} | settings)
        server = Server(
            self.project.program()._checked,
            Setup.of(self.root, None, None, None),
            self.state,
            settings,
        )
        started = queue.Queue()

        async def run():
            try:
                await server.run(started.put)
            finally:
                started.put(None)

        self._loop = BackgroundLoop()
        self._job = self._loop.submit(run())
        if (found := started.get(timeout=60)) is None:
            self.stop()
        self.warnings = found.warnings
        return Client(found.port, self.tokens)

    def stop(self):
        job, self._job = self._job, None
        if job:
            job.cancel()
            try:
                job.wait()
            finally:
                self._loop.close(_nothing())

    def spawn(self, *options, place=("--state", "state.db"), command=("serve",)):
        """The process, and a client of it."""
        self.project.save()
        arguments = [*command, "desk.tb", "--host", ".", "--port", "0", *place, *options]
        with (self.root / "server.log").open("a") as log:
            process = subprocess.Popen(
                [BIN / "touba", *arguments], cwd=self.root, stdout=subprocess.PIPE, stderr=log
            )
        self._processes.append(process)
        line = process.stdout.readline()
        assert line, self.log()
        process.started = json.loads(line)
        return process, Client(process.started["port"], self.tokens)

    def log(self):
        return (self.root / "server.log").read_text()

    def logged(self):
        return [call["arguments"]["line"] for call in self.project.calls("Log")]

    def release(self):
        (self.root / "go").touch()

    def close(self):
        self.release()
        self.stop()
        for process in self._processes:
            process.kill()
            process.communicate()
        if self._processes:
            assert "Traceback" not in self.log()


async def _nothing():
    pass

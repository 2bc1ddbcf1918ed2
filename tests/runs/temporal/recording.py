"""Records a sample history: `python -m tests.runs.temporal.recording FILE`.

A released sample is never recorded again. Runs that users have paused replay just as it does, so
each release that changes the workflow adds a sample, with a story that reaches what is new.
"""

import socket
import sys
import tempfile
from pathlib import Path

from tests.project import DESK, LEDGER, Project
from tests.runs.temporal.cluster import InProcess, dev_server
from touba.runs.decisions import signed

PROGRAM = """
tool Send
    takes text as Text, customer as Text
    gives Text
    pins customer
    protects text
    human.approve
        when untrusted

skill Forward
    takes key as Text
    gives Text
    uses Fetch
    uses Send
    memory Ledger read
    do
        Fetch
            with key as key
            into note
        Send
            with text as note
            into sent
        give sent

strategy Main
    takes keys as List of Text
    gives Text
    uses Forward
    memory Ledger read
    do
        parallel Forward
            each key in keys
            with key as key
            max_concurrency 2
            max_items 2
            into sent
        give join(sent, ", ")
"""
SEND = """
if value == "b" and not pathlib.Path("was-down").exists():
    pathlib.Path("was-down").touch()
    raise ToubaHandlerError("Down", "It is down.")
return f"{value} for {arguments['customer']}"
"""


def build(project):
    desk = DESK.replace("memory Ledger\n", "memory Ledger per customer untrusted\n", 1)
    project.source(desk, PROGRAM)
    project.bind("Fetch", "read")["memories"][0]["content"] = "result"
    project.bind("Send", body=SEND.replace('"was-down"', repr(str(project.root / "was-down"))))
    project.resources[LEDGER]["integrity"] = {"revoked_digests": ["ab" * 32]}


async def play(local):
    paused = await local.start("sample", principal={"customer": "c-1"}, keys=["a", "b"])
    for request in paused.pending:
        await local.runs.decide("sample", request.request_id, signed(True, "ana", [], None, 0))
    assert (await local.resume("sample")).status == "failure"
    assert (await local.runs.resume("sample", retry=True)).status == "success"
    return (await local.handle("sample").fetch_history()).to_json()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, dev_server(Path(folder, "log")) as address:
        local = InProcess(Project(Path(folder)), address)
        build(local.project)
        history = local.run(lambda: play(local))
    Path(sys.argv[1]).write_text(history.replace(f"@{socket.gethostname()}", "@host") + "\n")

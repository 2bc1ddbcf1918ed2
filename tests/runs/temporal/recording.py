"""Records the sample history: `python -m tests.runs.temporal.recording FILE`.

A released sample is never recorded again. Runs that users have paused replay just as it does.
"""

import socket
import sys
import tempfile
from pathlib import Path

from tests.project import DESK, Project
from tests.runs.temporal.cluster import InProcess, dev_server
from touba.dispatch.effects import Resolution
from touba.runs.decisions import answered, signed

PROGRAM = """
agent Clerk
    responsibility "Look an entry up."
    takes key as Text
    gives Text
    uses Fetch
    memory Ledger read
    callable_by strategy Main

strategy Main
    takes keys as List of Text, numbers as List of Int
    gives Text
    uses Clerk
    uses Fetch
    uses Save
    memory Ledger read
    memory Ledger write
    do
        parallel Fetch
            each key in keys
            with key as key
            max_concurrency 2
            max_items 3
            into notes
        for outer in numbers
            for inner in numbers
                if inner < 0
                    stop
        ask
            with prompt as "Which entry?"
            into wanted
        Clerk
            with key as wanted
            into found
        Save
            with entry as join(notes, "") ++ found
            into receipt
        give receipt
"""


def build(project):
    project.source(DESK, PROGRAM)
    project.bind("Fetch", "read")
    save = project.bind("Save", "write", body="return 7")  # A bad reply leaves the write in doubt.
    save["approval_policy"] = {"role": "editor"}
    project.write("script.json", [{"action": "answer_directly", "result": "!"}])
    project.resources["agent:desk/Clerk"] = {
        "kind": "decision_provider",
        "provider": "scripted",
        "grants": [],
        "config": {"file": "script.json"},
    }


async def play(local):
    run = (await local.start("sample", keys=list("abc"), numbers=list(range(90)))).run_id
    await local.runs.decide(run, None, answered("d", "ana", 0))
    await local.resume(run)
    await local.runs.decide(run, None, signed(True, "ana", ["editor"], None, 0))
    assert (await local.resume(run)).failure.written == "unknown"
    await local.runs.resolve(run, None, Resolution("applied", "abc!"))
    assert (await local.resume(run)).result == "abc!"
    return (await local.handle(run).fetch_history()).to_json()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, dev_server(Path(folder, "log")) as address:
        local = InProcess(Project(Path(folder)), address)
        build(local.project)
        history = local.run(lambda: play(local))
    Path(sys.argv[1]).write_text(history.replace(f"@{socket.gethostname()}", "@host") + "\n")

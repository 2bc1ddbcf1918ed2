"""Records a sample state file as SQL: `python -m tests.runs.sqlite.recording FILE`.

A released sample is never recorded again. The runs that users have paused open just as it does.
"""

import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.project import DESK, Project
from tests.runs.sqlite.stories import CLERK, CRASHES_ONCE, external

PROGRAM = """
tool Pay
    takes entry as Text
    gives Text
    human.approve
        with role as "manager"

strategy Main
    gives Text
    uses Clerk
    do
        Clerk
            into said
        give said

strategy Payment
    takes entry as Text
    gives Text
    uses Fetch
    uses Pay
    memory Ledger read
    do
        Fetch
            with key as entry
            into found
        Pay
            with entry as found
            into paid
        give paid

strategy Countersigned
    gives Text
    do
        ask
            with prompt as "Which entry?"
            into entry
        for turn in [1, 2]
            human.approve
                with context as entry
                with distinct_from as "previous"
                into approval
        give entry
"""
FOR_A_CUSTOMER = """
tool Greet
    takes customer as Text
    gives Text
    pins customer
    human.approve

strategy Greeting
    gives Text
    uses Greet
    do
        Greet
            into said
        give said
"""
MANAGER = {"by": "lead", "roles": ["manager"]}


def build(project, *, has_principals):
    project.source(DESK, CLERK, PROGRAM, FOR_A_CUSTOMER if has_principals else "")
    project.bind("Fetch", "read")
    project.bind("Save", "write")
    external(project.bind("Pay", body=CRASHES_ONCE), "none")
    if has_principals:
        project.bind("Greet")


def saves_then_breaks_down(request):
    if request["observations"]:
        raise ConnectionError
    return {"target_ref": "tool:desk/Save", "arguments": {"entry": "e"}}


def play(project, runtime, *, has_principals):
    for run_id in ("waiting", "approved", "in-doubt"):
        runtime.run("Payment", inputs={"entry": run_id}, run_id=run_id, initiator="clerk")
    runtime.approve("approved", **MANAGER)
    runtime.approve("in-doubt", **MANAGER)
    project.write("crash", "")
    runtime.resume("in-doubt")
    runtime.run("Countersigned", run_id="half-signed")
    runtime.answer("half-signed", text="e-7")
    runtime.resume("half-signed")
    runtime.approve("half-signed", by="ana")
    runtime.resume("half-signed")
    runtime.run("Main", run_id="outage")
    if has_principals:
        for customer in ("kept", "erased"):
            runtime.run("Greeting", run_id=customer, principal={"customer": customer})
        runtime.erase({"customer": "erased"})


def as_sql(path):
    with closing(sqlite3.connect(path)) as connection:
        for name in ("application_id", "user_version"):
            yield f"PRAGMA {name} = {connection.execute(f'PRAGMA {name}').fetchone()[0]};"
        for statement in connection.iterdump():
            yield re.sub(r"X'(7B[0-9A-F]*7D|5B[0-9A-F]*5D)'", as_text, statement)


def as_text(blob):
    """So that a person can read the JSON."""
    text = bytes.fromhex(blob[1]).decode().replace("'", "''")
    return f"CAST('{text}' AS BLOB)"


if __name__ == "__main__":
    has_principals = "--no-principals" not in sys.argv
    with tempfile.TemporaryDirectory() as folder:
        project, state = Project(Path(folder)), Path(folder, "state.db")
        build(project, has_principals=has_principals)
        with project.runtime(state=state, models={"Clerk": saves_then_breaks_down}) as runtime:
            play(project, runtime, has_principals=has_principals)
        Path(sys.argv[1]).write_text("\n".join(as_sql(state)).replace(folder, "/srv/desk") + "\n")

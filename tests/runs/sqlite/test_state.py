"""The state file: what it holds, who can read it, and what happens when it cannot be used."""

import json
import os
import shutil
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from tests.project import events
from tests.runs.sqlite.stories import (
    CRASHES_ONCE,
    SAVE,
    desk,
    external,
    gated,
    refusal,
    resume,
    tools,
)
from touba.runs.sqlite.database import Database

SAMPLES = Path(__file__).parents[3] / "fixtures/formats"
STATE = ".touba/state.db"
SECRET = "made-up-value-4471"


def sql(statement, *values, path=STATE):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement, values).fetchall()


def stored_bytes(project):
    return b"".join(it.read_bytes() for it in (project.root / ".touba").iterdir())


def test_a_run_that_cannot_pause_loads_no_sqlite_and_writes_nothing(project):
    desk(project, SAVE)
    done = project.exec("--max-tool-calls", "0", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "ToolCallBudgetExceeded" in done.stderr and "touba.runs" in done.stderr
    assert "sqlite3" not in done.stderr
    assert project.run(run_id="r").value == "k"
    assert not (project.root / ".touba").exists()


def test_looking_creates_nothing(project, command):
    assert command("runs").out == "No runs.\n"
    assert "error[StateUnavailable]" in command("runs", "--state", "typo.db").err
    for words in (("runs", "show", "r"), ("runs", "delete", "r"), ("approve", "r", "--as", "a")):
        printed = command(*words)
        assert (printed.status, "error[RunNotFound]" in printed.err) == (2, True)
    assert list(project.root.iterdir()) == []


@pytest.mark.parametrize("was_touched", [False, True])
def test_only_its_owner_can_read_it(project, was_touched):
    gated(project)
    if was_touched:
        project.write(STATE, b"").chmod(0o644)
    with project.runtime() as runtime:
        runtime.run()
        modes = {it.name: stat.S_IMODE(it.stat().st_mode) for it in Path(".touba").glob("state*")}
    assert modes == {f"state.db{suffix}": 0o600 for suffix in ("", "-wal", "-shm", "-lock")}


def test_it_holds_no_secret(project, command, monkeypatch):
    monkeypatch.setenv("LEDGER_KEY", SECRET)
    save = gated(project, header="takes note as Text", save=CRASHES_ONCE)
    save["secrets"] = ["LEDGER_KEY"]
    project.write("crash", "")
    with project.runtime() as runtime:
        assert refusal(runtime.run, inputs={"note": f"a {SECRET}"}) == "SecretValueInState"
        runtime.run(run_id="r", inputs={"note": "plain words"})
        assert refusal(runtime.approve, "r", by="a", comment=SECRET) == "SecretValueInState"
        assert "SecretValueInState" in command("reject", "r", "--as", "a", "--comment", SECRET).err
        runtime.approve("r", by="ana")
        runtime.resume("r")
    value = ("--applied", "--value-json", json.dumps(SECRET))
    assert "SecretValueInState" in command("runs", "resolve", "r", *value).err
    assert b"plain words" in stored_bytes(project)
    assert SECRET.encode() not in stored_bytes(project)


def test_deleting_a_run_erases_its_values_and_no_others(project, command):
    gated(project, header="takes note as Text")
    with project.runtime() as runtime:
        for name in ("gone", "kept"):
            runtime.run(run_id=name, inputs={"note": f"the {name} note"})
            runtime.approve(name, by="ana", comment=f"the {name} comment")
        runtime.resume("gone")
        assert command("runs", "delete", "gone").status == 0
        assert [
            it["run_id"] for it in json.loads(command("runs", "--format", "json").out)["runs"]
        ] == ["kept"]
        assert runtime.resume("kept").value == "k"
        assert b"the kept" in stored_bytes(project) and b"gone" not in stored_bytes(project)


def test_an_id_belongs_to_one_program_and_entry(project):
    gated(project, before="\nfunction Other\n    gives Int\n    do\n        give 1\n")
    project.run("Main", run_id="r")
    assert refusal(project.run, "Other", run_id="r") == "RunConflict"
    source = project.root / "desk.tb"
    source.write_text("# A comment changes nothing.\n" + source.read_text())
    assert project.run("Main", run_id="r").pending
    source.write_text(source.read_text().replace('"k"', '"other"'))
    assert (
        refusal(project.run, "Main", run_id="r") == refusal(resume, project, "r") == "RunConflict"
    )
    assert tools(project) == ["Fetch"]


def foreign():
    sql("CREATE TABLE runs (x)", path="bad.db")


def newer():
    Database(Path("bad.db")).close()
    sql("PRAGMA user_version = 2", path="bad.db")


def truncated():
    Database(Path("bad.db")).close()
    os.truncate("bad.db", 5000)


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda: Path("bad.db").write_text("My notes, not a database.\n" * 9), "StateInvalid"),
        (foreign, "StateInvalid"),
        (truncated, "StateInvalid"),
        (newer, "StateVersionUnsupported"),
    ],
)
def test_a_file_that_is_not_its_own_is_left_alone(project, command, spoil, code):
    gated(project)
    spoil()
    before = Path("bad.db").read_bytes()
    with project.runtime(state="bad.db") as runtime:
        assert refusal(runtime.run) == code
    assert f"error[{code}]: {project.root / 'bad.db'}" in command("runs", "--state", "bad.db").err
    assert (Path("bad.db").read_bytes(), project.calls()) == (before, [])


@pytest.mark.parametrize(
    ("path", "code"), [(".", "StateInvalid"), ("desk.tb/s.db", "StateUnavailable")]
)
def test_a_path_that_cannot_hold_it(project, path, code):
    gated(project)
    with project.runtime(state=path) as runtime:
        assert refusal(runtime.run) == code


@pytest.mark.parametrize("setting", ["query_only = ON", "max_page_count = 1"])
def test_no_write_is_dispatched_if_the_file_is_read_only_or_full(project, monkeypatch, setting):
    body = 'Fetch\n    with key as "k"\n    into found\n' + SAVE
    external(desk(project, body, save=CRASHES_ONCE), "none")
    execute_many = Database.execute_many

    def failing(database, statement, rows):
        if "journal" in statement and rows[-1][2].startswith("intent "):
            database.execute(f"PRAGMA {setting}")
            rows = [(*rows[-1][:3], rows[-1][3] + b" " * 2**16)]  # Too large for any free page.
        execute_many(database, statement, rows)

    with monkeypatch.context() as patched:
        patched.setattr(Database, "execute_many", failing)
        failed = project.run(run_id="r")
    assert (failed.reason, tools(project)) == ("StateUnavailable", ["Fetch"])
    assert events(failed, "call_completed") and not events(failed, "effect_dispatched")
    assert (resume(project, "r").value, tools(project)) == ("k", ["Fetch", "Save"])


def test_intents_and_decisions_are_synced(project, monkeypatch):
    external(gated(project, save=CRASHES_ONCE), "none")
    prepare, statements = Database._prepare, []

    def watched(database, path):
        prepare(database, path)
        database._connection.set_trace_callback(statements.append)

    monkeypatch.setattr(Database, "_prepare", watched)
    with project.runtime() as runtime:
        runtime.run(run_id="r")
        runtime.approve("r", by="ana")
        runtime.resume("r")
    mode, modes = None, {}
    for statement in statements:
        mode = statement.split()[-1] if statement.startswith("PRAGMA synchronous") else mode
        modes |= {it: mode for it in ("'intent ", "SET decision", "'tool ") if it in statement}
    assert modes == {"'intent ": "FULL", "SET decision": "FULL", "'tool ": "NORMAL"}


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [('"value":"k"', '"value":"z"', "ReplayDiverged"), ('"outcome"', '"outcome', "JournalInvalid")],
)
def test_an_approval_is_not_spent_on_a_journal_that_changed(project, old, new, code):
    gated(project)
    with project.runtime() as runtime:
        runtime.run(run_id="r")
        runtime.approve("r", by="ana")
    edit = "UPDATE journal SET entry = CAST(replace(entry, ?, ?) AS BLOB) WHERE key LIKE 'tool %'"
    sql(edit, old, new)
    assert (resume(project, "r").reason, tools(project)) == (code, ["Fetch"])
    sql(edit, new, old)
    assert resume(project, "r").value == "k"


def test_the_sample_of_version_1_opens_and_resumes(project, command):
    shutil.copytree(SAMPLES.parents[2] / "examples/refund", project.root, dirs_exist_ok=True)
    with closing(sqlite3.connect("old.db")) as connection:
        connection.executescript((SAMPLES / "touba-state-v1.sql").read_text())
    listed = json.loads(command("runs", "--state", "old.db", "--format", "json").out)["runs"]
    states = {it["run_id"]: it["state"] for it in listed}
    assert states == {"waiting": "waiting", "killed": "interrupted", "paid": "success"}
    manager = ("--as", "lead", "--role", "manager")
    assert command("approve", "waiting", *manager, "--state", "old.db").status == 0
    for run_id in states:
        done = project.cli("touba", "resume", run_id, "--state", "old.db", "--host", ".")
        assert done.stdout.startswith("Refunded c-104: pay-"), done.stderr
    assert len(list(project.root.glob("payments/*"))) == 2


def test_a_recorded_time_that_is_no_number_is_damage(project):
    gated(project)
    project.run(run_id="r")
    sql("UPDATE journal SET entry = ? WHERE key = 'start run'", b"{}")
    assert refusal(resume, project, "r") == "JournalInvalid"

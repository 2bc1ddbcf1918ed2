"""The state file: what it holds, who can read it, and what happens when it cannot be used."""

import asyncio
import json
import os
import sqlite3
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.project import events
from tests.runs.sqlite.stories import (
    CLERK,
    CRASHES_ONCE,
    SAVE,
    desk,
    external,
    gated,
    refusal,
    resume,
    tools,
)
from touba.runs.sqlite import driver, state
from touba.runs.sqlite.database import Database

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
    assert refusal(project.run, "Main", run_id="r") == "RunConflict"
    assert tools(project) == ["Fetch"]


def foreign():
    sql("CREATE TABLE runs (x)", path="bad.db")


def newer():
    Database(Path("bad.db")).close()
    sql("PRAGMA user_version = 3", path="bad.db")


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
    execute = Database.execute

    def failing(database, statement, *values):
        if "INTO journal" in statement and values[2].startswith("intent "):
            execute(database, f"PRAGMA {setting}")
            values = (*values[:3], values[3] + b" " * 2**16)  # Too large for any free page.
        return execute(database, statement, *values)

    with monkeypatch.context() as patched:
        patched.setattr(Database, "execute", failing)
        failed = project.run(run_id="r")
    assert (failed.reason, tools(project)) == ("StateUnavailable", ["Fetch"])
    assert events(failed, "call_completed") and not events(failed, "effect_dispatched")
    assert (resume(project, "r").value, tools(project)) == ("k", ["Fetch", "Save"])


def test_intents_and_decisions_are_synced_off_the_loop_before_what_follows(project, monkeypatch):
    external(gated(project, save=CRASHES_ONCE), "none")
    sync_log, synced = state._sync_log, []

    def watched(path):
        [(intents,)] = sql("SELECT count(*) FROM journal WHERE key LIKE 'intent %'")
        [(decisions,)] = sql("SELECT count(decision) FROM questions")
        synced.append((decisions, intents, len(project.calls("Save"))))
        assert threading.current_thread().name.startswith("touba-state")
        sync_log(path)

    monkeypatch.setattr(state, "_sync_log", watched)
    with project.runtime() as runtime:
        runtime.run(run_id="r")
        runtime.approve("r", by="ana")
        assert runtime.resume("r").value == "k"
    pause, decision, intent, end = (0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 1, 1)
    assert synced == [pause, decision, intent, end]


def test_a_locked_file_holds_up_only_the_runs_that_need_it(project, monkeypatch):
    desk(project, "Clerk\n    into said\ngive said", header="uses Clerk", before=CLERK)
    review = {"action": "request_human_review", "review_prompt": "Fine?"}
    replies = [review, review, {"action": "answer_directly", "result": "done"}]
    met_the_lock, init = threading.Event(), state.StateBusy.__init__
    monkeypatch.setattr(state.StateBusy, "__init__", lambda *it: met_the_lock.set() or init(*it))
    with project.runtime(models={"Clerk": lambda _: replies.pop(0)}) as runtime:
        assert runtime.run().pending
        with ThreadPoolExecutor() as pool, closing(sqlite3.connect(STATE)) as other:
            other.execute("BEGIN IMMEDIATE")
            stored = pool.submit(runtime.run)
            assert met_the_lock.wait(60)
            assert (runtime.run(run_id="unstored").value, stored.done()) == ("done", False)
        assert stored.result().pending


def test_a_cancelled_run_does_not_outwait_a_lock(project, monkeypatch):
    gated(project)
    monkeypatch.setattr(state, "BUSY_SECONDS", 3600)
    monkeypatch.setattr(driver, "_PATIENCE_SECONDS", 0)

    async def cancelled(work):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(work, 0.05)

    with project.runtime() as runtime:
        runtime.run(run_id="r")
        with closing(sqlite3.connect(STATE)) as other:
            other.execute("BEGIN IMMEDIATE")
            asyncio.run(cancelled(runtime.run_async()))
            asyncio.run(cancelled(runtime.resume_async("r")))
        assert [it["status"] for it in runtime.runs()] == ["waiting"]
        assert runtime.resume("r").pending


def test_a_reader_does_not_hold_up_a_delete(project, monkeypatch):
    gated(project)
    monkeypatch.setattr("touba.runs.sqlite.database.BUSY_SECONDS", 3600)
    with project.runtime() as runtime, ThreadPoolExecutor() as pool:
        runtime.run(run_id="r")
        with closing(sqlite3.connect(STATE)) as reader:
            reader.executescript("BEGIN; SELECT count(*) FROM runs;")
            pool.submit(runtime.delete, "r").result(60)
        assert runtime.runs() == []


def test_a_file_that_stays_locked_is_named(project, monkeypatch):
    gated(project)
    monkeypatch.setattr(state, "BUSY_SECONDS", 0)
    with project.runtime() as runtime:
        runtime.run()
        with closing(sqlite3.connect(STATE)) as other:
            other.execute("BEGIN IMMEDIATE")
            assert refusal(runtime.run) == "StateUnavailable"
        assert runtime.run().pending


def test_the_log_does_not_grow_with_the_number_of_commits(project, monkeypatch):
    body = 'for key in keys\n    Fetch\n        with key as key\n        into found\ngive "done"'
    desk(project, body, header="takes keys as List of Text")
    monkeypatch.setattr(state, "_COMMITS_PER_CHECKPOINT", 10)
    with project.runtime(state=STATE) as runtime:
        assert runtime.run(inputs={"keys": ["k"] * 300}).value == "done"
        assert os.path.getsize(f"{STATE}-wal") < 300 * 4096 / 2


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


def test_a_recorded_time_that_is_no_number_is_damage(project):
    gated(project)
    project.run(run_id="r")
    sql("UPDATE journal SET entry = ? WHERE key = 'start run'", b"{}")
    assert refusal(resume, project, "r") == "JournalInvalid"

import json
from hashlib import sha256

import pytest

import touba
from examples.demo_kit.steps import editing
from examples.postgres_memory.demo import RECORD, REVIEW, revoke_writing, running_database
from tests.examples.demos import append_from_two_processes, result_of, run_readme

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("postgres_on_path")]


def test_the_demo():
    done = run_readme("postgres_memory")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "evidence=[digest_matched]" in done.stdout
    assert "[(1, 'Parcel arrived damaged'), (2, 'Replacement sent')]" in done.stdout
    assert "error[MemoryIntegrityRefused]" in done.stdout
    assert "postgresql://" not in done.stdout


def test_without_postgresql_the_demo_says_what_to_install(tmp_path):
    done = run_readme("postgres_memory", env={"PATH": str(tmp_path)})
    assert done.returncode == 1
    assert done.stderr.startswith("`pg_ctl` is not on PATH.\nInstall PostgreSQL")


def test_a_refused_write_never_arrives():
    with running_database() as (shell, server):
        assert result_of(shell.run(RECORD, ticket="T", notes=["allowed"])) == [1]
        log = server.log.read_text()
        assert "'allowed'" in log, "the server logs every statement that reaches it"

        source = (shell.folder / "tickets.tb").read_text()
        (shell.folder / "greedy.tb").write_text(source.replace("uses ListNotes", "uses AddNote"))
        with pytest.raises(touba.ToubaError, match="OwnerMemoryScopeMissing"):
            touba.compile(shell.folder / "greedy.tb")

        touba.compile(shell.folder / "tickets.tb").save(shell.folder / "edited.json")
        with editing(shell.folder / "edited.json") as air:
            air["definitions"]["agent:tickets/Recorder"]["memory_scopes"][0]["access"] = "read"
        edited = shell.run(RECORD.replace("tickets.tb", "edited.json"), ticket="T", notes=["no"])
        assert "MemoryNotGrantedToOwner" in edited.stderr

        revoke_writing(shell.folder)
        assert "ResourceBindingGrantMissing" in shell.run(RECORD, ticket="T", notes=["no"]).stderr

        assert "INSERT" not in server.log.read_text().removeprefix(log)
        assert server.sql("SELECT note FROM notes") == [("allowed",)]


def test_two_processes_making_20_appends_each_keep_40():
    with running_database() as (shell, server):
        # Slow inserts make the processes overlap, and compete for each revision.
        server.sql(
            "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql"
            " AS 'BEGIN PERFORM pg_sleep(0.1); RETURN NEW; END';"
            "CREATE TRIGGER dawdle BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION dawdle()"
        )
        notes, revisions = append_from_two_processes(
            lambda notes: shell.run(RECORD, ticket="T", notes=notes)
        )
        rows = dict(server.sql("SELECT revision, note FROM notes"))
        assert server.log.read_text().count("INSERT INTO notes") > 40, "some lost a race"
        read = result_of(shell.run(f"{REVIEW} --output json", ticket="T"))
    assert sorted(revisions) == list(range(1, 41))
    assert rows == dict(zip(revisions, notes, strict=True))
    events = (it for it in read["trace"]["events"] if it["kind"] == "memory_integrity_observed")
    assert {it["payload"]["version_ref"]: it["payload"]["digest"] for it in events} == {
        f"revision:{revision}": sha256(note.encode()).hexdigest() for revision, note in rows.items()
    }
    assert not any(password in json.dumps(read) for password in server.passwords.values())

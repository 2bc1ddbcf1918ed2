"""Kills, many processes, a full disk, erased bytes, and the stored samples."""

import json
import os
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.memory.shelves import NOTES, call
from tests.project import events
from tests.runs.temporal.cluster import dev_server, wait_until

ROOT = Path(__file__).parents[2]


def in_a_process(shelf, *arguments):
    shelf.save()
    command = [sys.executable, "-m", "tests.memory.processes", *arguments]
    path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(ROOT)]))
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("operation", "before", "result", "after"),
    [
        ("append", [], "000000000001", ["new"]),
        ("put", ["old"], 2, ["new"]),
        ("delete", ["old"], True, []),
    ],
)
def test_a_write_that_is_killed_at_any_point_is_made_once(shelf, operation, before, result, after):
    outcomes = in_a_process(shelf, "kill_each_write", operation)
    assert len(outcomes) > 6
    assert outcomes[:-1] == [[before, result, after]] * (len(outcomes) - 1)
    assert outcomes[-1] == [after, result, after]  # It was killed just after its commit.


def test_an_erasure_that_is_killed_at_any_point_is_finished_by_the_next(shelf):
    left = in_a_process(shelf, "kill_each_erasure")
    assert set(left) == {2, 0} and left == sorted(left, reverse=True)
    assert b"zzanazz" not in shelf.stored_bytes()
    assert len(shelf.value("search", "bo", query="zzbozz", limit=99)) == len(left)


def test_eight_processes_that_make_the_store_and_append_at_once_keep_everything(shelf):
    assert in_a_process(shelf, "append_at_once", "8", "25") == [0] * 8
    kept = [tuple(map(int, it.split())) for it in shelf.value("list", limit=999)]
    in_each_writers_order = sorted(kept, key=lambda it: it[0])
    assert in_each_writers_order == [(who, index) for who in range(8) for index in range(25)]


def test_many_customers_write_at_once_through_one_runtime(shelf):
    shelf.value("list")
    with ThreadPoolExecutor(40) as pool:
        revisions = pool.map(
            lambda it: shelf.value("put", f"c{it % 40}", key="k", value="v"), range(120)
        )
    assert sorted(revisions) == [1] * 40 + [2] * 40 + [3] * 40


def test_a_full_disk_refuses_a_write_and_keeps_the_others(sqlite):
    reasons, readable, after = in_a_process(sqlite, "fill_the_disk")
    assert set(reasons) == {"completed", "StoreFull"}
    made = [str(index) for index, reason in enumerate(reasons) if reason == "completed"]
    assert (readable, after) == (len(made), "success")
    assert [it.split()[0] for it in sqlite.value("list", limit=99)] == [*made, "after"]


@pytest.mark.services
def test_a_full_disk_of_the_server(postgres):
    postgres.value("append", value="kept")
    postgres.sql(
        "CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql"
        " AS 'BEGIN RAISE disk_full; END';"
        "CREATE TRIGGER no_room BEFORE INSERT ON touba_writes EXECUTE FUNCTION no_room()"
    )
    assert postgres.call("append", value="lost").reason == "StoreFull"
    assert postgres.value("list") == ["kept"]


def test_erased_bytes_are_in_no_file_while_the_store_stays_open(sqlite):
    def write(who, index):
        text = f"zz{who}zz{index} " * (1 + index % 7 * 150)
        sqlite.value("put", f"id-{who}", key=f"zz{who}zz-key-{index % 25}", value=text)

    for index in range(60):
        write("ana", index), write("bo", index)
    sqlite.value("delete", "id-ana", key="zzanazz-key-3")
    assert sqlite.value("search", "id-ana", query="zzanazz59")
    assert sqlite.erase("id-ana")["rows"] == {NOTES: 24}
    left = sqlite.stored_bytes()
    assert b"anazz" not in left and b"id-ana" not in left and b"zzbozz" in left
    assert len(sqlite.value("list", "id-bo", limit=99)) == 25
    assert sqlite.value("search", "id-bo", query="zzbozz59")


def test_the_file_is_beside_the_resources_file_and_only_its_owner_reads_it(sqlite, monkeypatch):
    sqlite.resource["config"]["path"] = "data/my notes?.db"
    (sqlite.root / "elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    sqlite.value("append", value="v")
    modes = {it.name: stat.S_IMODE(it.stat().st_mode) for it in (sqlite.root / "data").iterdir()}
    assert modes == {f"my notes?.db{it}": 0o600 for it in ("", "-wal", "-shm")}


def test_the_stored_sample_opens_whole(shelf):
    formats = ROOT / "fixtures/formats"
    if shelf.dsn:
        shelf.sql((formats / "touba-store-v1-postgres.sql").read_text())
    else:
        shelf.file.write_bytes((formats / "touba-store-v1.sqlite").read_bytes())
    assert shelf.value("list") == ["Parcel arrived damaged", "Café au lait"]
    assert shelf.value("search", "bo", query="parcel") == ["Parcel is late"]
    [origin] = events(shelf.call("search", query="cafe"), "memory_provenance_observed")
    assert origin["source_ref"] == "run:third"
    assert shelf.value("append", run_id="first", value="Parcel arrived damaged") == "000000000001"
    assert shelf.value("put", key="drink", value="Water") == 3
    assert shelf.value("search", query="cafe") == []
    shelf.declare("")
    assert shelf.call("list", None).reason == "StoreMemoryMismatch"


@pytest.mark.services
def test_the_store_serves_runs_on_temporal(sqlite):
    with (
        dev_server(sqlite.root / "server.log") as address,
        sqlite.runtime(temporal=address) as runtime,
    ):
        for who, run_id in (("ana", "first"), ("ana", "first"), ("bo", "second")):
            call(runtime, "append", who, run_id, value=f"parcel zz{who}zz")
        assert call(runtime, "search", query="parcel").value == ["parcel zzanazz"]
        wait_until(lambda: not runtime.runs("running"))
        assert runtime.erase({"customer": "ana"})["rows"] == {NOTES: 1}
    assert b"zzanazz" not in sqlite.stored_bytes()

"""Each fault of a call, a binding or a database has its code, and loses nothing."""

import json
import sys

import pytest

import touba
from tests.memory.shelves import DSN, Shelf, call, source
from tests.scaffold.commands import refusals

services = pytest.mark.services


@pytest.mark.parametrize(
    ("operation", "inputs"),
    [
        ("put", {"key": "é" * 513, "value": "v"}),
        ("list", {"limit": -1}),
        ("search", {"query": " ".join(map(str, range(1001)))}),
    ],
)
def test_an_argument_past_a_limit(shelf, operation, inputs):
    assert shelf.value("put", key="é" * 512, value="1000") == 1
    assert shelf.value("search", query=" ".join(map(str, range(1, 1001)))) == ["1000"]
    assert shelf.call(operation, **inputs).reason == "StoreArgumentInvalid"
    assert shelf.value("list") == ["1000"]


def test_more_than_a_reply_may_hold(shelf):
    shelf.binding("list")["max_payload_bytes"] = 4000
    for _ in range(5):
        shelf.value("append", value="x" * 1000)
    assert shelf.call("list").reason == "ToolHandlerOutputTooLarge"
    assert len(shelf.value("list", limit=1)) == 1


@pytest.mark.parametrize("declared", ["", "per team", "per customer untrusted"])
def test_a_program_that_declares_the_memory_otherwise(shelf, declared):
    shelf.value("append", value="mine")
    shelf.declare(declared)
    principal = {declared.split()[1]: "ana"} if declared else None
    with shelf.runtime() as runtime:
        for entry, inputs in (("RunGetNote", {"key": "k"}), ("RunAppendNote", {"value": "v"})):
            refused = runtime.run(entry, inputs=inputs, principal=principal)
            assert refused.reason == "StoreMemoryMismatch"
    shelf.declare()
    assert shelf.value("list") == ["mine"]


@pytest.mark.parametrize(
    ("tool", "operation", "old", "new", "told"),
    [
        ("get", "put", "", "", "uses its memory to `read`"),
        ("put", "append", "", "", "uses its memory to `write`"),
        ("put", "delete", "", "", "takes `value`, which the operation has no use for"),
        ("search", "get", "", "", "has no parameter `key`"),
        ("list", "list", "limit as Int", "limit as Float", "takes `limit` as Float"),
        ("get", "get", "Optional of Text", "Text", "gives Text"),
    ],
)
def test_a_tool_that_does_not_fit_its_operation(sqlite, tool, operation, old, new, told):
    sqlite.source(source().replace(old, new))
    sqlite.binding(tool)["handler"]["operation"] = operation
    sqlite.save()
    assert "StoreToolInvalid" in refusals(sqlite)
    inputs = {"get": {"key": "k"}, "put": {"key": "k", "value": "v"}, "search": {"query": "q"}}
    refused = sqlite.call(tool, **inputs.get(tool, {}))
    assert refused.reason == "StoreToolInvalid" and told in refused.error.message
    assert not sqlite.file.exists()


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"provider": "touba.sqlit"}, "Did you mean `touba.sqlite`?"),
        ({"provider": "mine"}, "is not in the bundled store"),
        *[({"config": it}, "its file") for it in ({}, {"path": 3}, {"path": " "}, {"file": "a"})],
        ({"provider": "touba.postgres"}, "one secret and no settings"),
        ({"provider": "touba.postgres", "config": {}, "secrets": [DSN]}, f"the secret {DSN}"),
    ],
)
def test_a_resource_that_does_not_say_where_the_store_is(sqlite, changes, told):
    sqlite.resource.update(changes)
    refused = sqlite.call("append", value="v")
    assert refused.reason == "StoreBindingInvalid"
    assert told in f"{refused.error.message} {refused.error.help}"
    assert set(refusals(sqlite)) == {"StoreBindingInvalid"}


@pytest.fixture
def unreachable(project, monkeypatch):
    """Its DSN names a socket in an empty folder."""
    monkeypatch.setenv(DSN, dsn := f"host={project.root} password=zzhushzz")
    yield (shelf := Shelf(project.root, dsn))
    shelf.close()


def test_without_psycopg(unreachable, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    refused = unreachable.call("list")
    assert refused.reason == "StoreExtraMissing" and "touba[postgres]" in refused.error.help


@services
def test_a_server_that_is_down_is_named_by_its_handle(unreachable):
    refused = unreachable.call("append", value="v")
    assert refused.reason == "StoreUnavailable" and DSN in refused.error.message
    assert "zzhushzz" not in f"{refused.error}{json.dumps(refused.trace)}"


@pytest.mark.parametrize("dsn", ["postgresql://u:zz%ffhush@/db?host={}", "host={} user=\udcffhush"])
def test_a_dsn_that_is_not_text_is_named_by_its_handle(unreachable, monkeypatch, dsn):
    monkeypatch.setenv(DSN, dsn.format(unreachable.root))
    refused = unreachable.call("append", value="v")
    assert refused.reason == "StoreUnavailable" and "hush" not in str(refused.error)
    with pytest.raises(touba.ToubaError, match="StoreUnavailable"):
        unreachable.erase("ana")


@services
def test_a_connection_that_the_server_dropped_is_opened_again(postgres):
    postgres.value("append", value="before")
    others = "FROM pg_stat_activity WHERE usename = user AND pid <> pg_backend_pid()"
    postgres.sql(f"SELECT pg_terminate_backend(pid, 10000) {others} AND datname IS NOT NULL")
    postgres.value("append", value="after")
    assert postgres.value("list") == ["before", "after"]


def test_a_store_of_a_later_version_is_left_as_it_is(shelf):
    version = "UPDATE touba_store SET version = {}" if shelf.dsn else "PRAGMA user_version = {}"
    shelf.value("append", value="kept")
    shelf.close()
    shelf.sql(version.format(2))
    before = shelf.stored_bytes()
    assert shelf.call("append", value="v").reason == "StoreVersionUnsupported"
    with pytest.raises(touba.ToubaError, match="StoreVersionUnsupported"):
        shelf.erase("ana")
    assert shelf.stored_bytes() == before
    shelf.sql(version.format(1))
    assert shelf.value("list") == ["kept"]


@pytest.mark.parametrize("damage", ["DROP TABLE touba_rows", "UPDATE touba_rows SET value = '{'"])
def test_damaged_tables(shelf, damage):
    shelf.value("append", value="v")
    shelf.sql(damage)
    assert shelf.call("list").reason == "StoreInvalid"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda whole: b"Not a database, but someone's letter.\n" * 200,
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:4096] + b"\xaa" * (len(whole) - 4096),
        lambda whole: whole[:68] + b"\0\0\0\7" + whole[72:],
    ],
    ids=["text", "cut", "overwritten", "of_another_application"],
)
def test_a_damaged_file_is_left_as_it_is(sqlite, spoil):
    sqlite.value("append", value="v")
    sqlite.close()
    sqlite.file.write_bytes(spoiled := spoil(sqlite.file.read_bytes()))
    for refused in (sqlite.call("list"), sqlite.call("append", value="v")):
        assert refused.reason == "StoreInvalid" and "notes.db" in refused.error.message
    with pytest.raises(touba.ToubaError, match="StoreInvalid"):
        sqlite.erase("ana")
    sqlite.close()
    assert sqlite.file.read_bytes() == spoiled


def test_a_file_that_changes_while_it_is_open_takes_no_write(sqlite):
    sqlite.value("append", value="kept")
    sqlite.sql("PRAGMA user_version = 2")
    assert sqlite.call("append", value="v").reason == "StoreVersionUnsupported"
    sqlite.file.unlink()
    assert sqlite.call("append", value="v").reason == "StoreUnavailable"


def test_no_damaged_byte_gives_an_unnamed_error(sqlite):
    for number in range(30):
        sqlite.value("put", key=str(number), value=f"note {number}")
    sqlite.close()
    whole, program, reasons = sqlite.file.read_bytes(), sqlite.program(), set()
    used = [at for at, byte in enumerate(whole) if byte]
    for at in used[:: len(used) // 40]:
        sqlite.file.write_bytes(whole[:at] + bytes([whole[at] ^ 0x81]) + whole[at + 1 :])
        with sqlite.runtime(program) as runtime:
            reasons.add(call(runtime, "list", limit=99).reason)
            reasons.add(call(runtime, "search", query="note").reason)
            reasons.add(call(runtime, "put", key="7", value="v").reason)
            reasons.add(call(runtime, "append", value="v").reason)
    assert "StoreInvalid" in reasons
    assert reasons - {"completed"} <= {
        "StoreInvalid",
        "StoreMemoryMismatch",
        "MemoryMetadataInvalid",
    }


@pytest.mark.parametrize(
    ("path", "code"), [(".", "StoreInvalid"), ("desk.tb/a", "StoreUnavailable")]
)
def test_a_path_that_can_be_no_file(sqlite, path, code):
    sqlite.resource["config"]["path"] = path
    assert sqlite.call("append", value="v").reason == code


def test_a_write_that_waits_too_long_for_a_lock_is_never_made(shelf):
    shelf.value("append", value="first")
    shelf.binding("append")["timeout_ms"] = 100
    with shelf.connection() as database:
        database.execute("BEGIN")
        database.execute("UPDATE touba_partitions SET rows_made = rows_made")
        assert shelf.call("append", value="late").reason in (
            "ToolHandlerTimeout",
            "StoreUnavailable",
        )
        assert shelf.value("list") == ["first"]
        database.execute("COMMIT")
    shelf.close()
    assert shelf.value("list") == ["first"]


def test_erasing_with_a_wrong_host_folder_is_refused(sqlite):
    (elsewhere := sqlite.root / "elsewhere").mkdir()
    with (
        touba.Runtime(sqlite.program(), touba.Host(elsewhere)) as runtime,
        pytest.raises(touba.ToubaError, match="HostFolderNotFound"),
    ):
        runtime.erase({"customer": "ana"})

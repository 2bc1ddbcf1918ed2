"""The bundled store at two sizes, beside LangGraph's SQLite store, and writers that overlap.

Usage: python -m tests.benchmarks.store [CUSTOMERS]. Each customer has 100 rows.

Both stores use a write-ahead log, and sync each write. The rest is not like for like: LangGraph's
calls are bare, with no guard, trace or provenance, and it has no text index to keep or to search.
Our store alone is the nearest match. Governed calls are made 25 to a run, and share its start.
"""

import asyncio
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from uuid import uuid4

from tests.memory.shelves import NOTES, Shelf, source, tool_of
from touba.memory.calls import StoreCall
from touba.memory.database import Attempt
from touba.memory.sqlite import Sqlite

ROWS_EACH, FEW_CUSTOMERS, ROUNDS = 100, 100, 3
RUNS, CALLS_PER_RUN, SECONDS_PER_OPERATION = 20, 25, 0.25
WRITERS, HANDLER_SECONDS = 200, 0.01
OPERATIONS = ("get", "put", "search")
REWRITTEN = "a note on topic0 that was written again"
ARGUMENTS = {
    "get": ["key as text"],
    "put": ["key as text", f'value as "{REWRITTEN}"'],
    "search": ["query as text", "limit as 20"],
}
LOOP = """
skill Many{tool}
    takes texts as List of Text
    gives Int
    uses {tool}
    memory Notes {mode}
    do
        for each_text in texts
            {tool}
{passed}                into result
        give length(texts)
"""


def note(index):
    """Each topic is in five of a customer's rows."""
    return f"a note on topic{index % 20} about parcel {index} of this customer"


def shelf_in(folder):
    shelf = Shelf(Path(folder))
    loops = (
        LOOP.format(
            tool=f"{operation.capitalize()}Note",
            mode="write" if operation == "put" else "read",
            passed="".join(
                f"                with {it.replace('as text', 'as each_text')}\n" for it in given
            ),
        )
        for operation, given in ARGUMENTS.items()
    )
    shelf.source(source(), *loops)
    return shelf


def fill_ours(folder, customers):
    """One customer's rows are written by governed calls. The others' are copies, made in SQL."""
    shelf = shelf_in(folder)
    for index in range(ROWS_EACH):
        shelf.value("put", "c1", key=f"k{index}", value=note(index))
    shelf.close()
    with shelf.connection() as database:
        database.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
            WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {customers})
            INSERT INTO touba_partitions
            SELECT i, '{NOTES}', CAST('c' || i AS BLOB), {ROWS_EACH} FROM n;
            INSERT INTO touba_rows
            SELECT (p.id << 32) | (r.id & 0xffffffff), p.id, key, revision, run_id, writer_ref,
                written_at, digest, words, value
            FROM touba_partitions p CROSS JOIN touba_rows r WHERE p.id > 1 AND partition_id = 1;
            INSERT INTO touba_terms (rowid, terms)
            SELECT id, partition_id || 'x' || replace(words, ' ', ' ' || partition_id || 'x')
            FROM touba_rows WHERE partition_id > 1;
            COMMIT; PRAGMA journal_mode = WAL;
        """)
    assert len(shelf.value("search", f"c{customers}", query="topic3")) == 5
    shelf.close()


def fill_theirs(folder, customers):
    from langgraph.store.sqlite import SqliteStore

    with SqliteStore.from_conn_string(f"{folder}/peer.db") as store:
        store.setup()
        for index in range(ROWS_EACH):
            store.put(("notes", "c1"), f"k{index}", their_value(index))
    with closing(sqlite3.connect(f"{folder}/peer.db", isolation_level=None)) as database:
        columns = [it[1] for it in database.execute("PRAGMA table_info(store)")]
        copied = ", ".join("'notes.c' || i" if it == "prefix" else it for it in columns)
        database.executescript(f"""
            PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
            WITH RECURSIVE n(i) AS (SELECT 2 UNION ALL SELECT i + 1 FROM n WHERE i < {customers})
            INSERT INTO store SELECT {copied} FROM n CROSS JOIN store WHERE prefix = 'notes.c1';
            PRAGMA journal_mode = WAL;
        """)


def their_value(index):
    return {"text": note(index), "topic": f"topic{index % 20}"}


def seconds_per_call(run, customers):
    """Each run is for a customer picked at random, and the first only warms up."""
    random, found = Random(time.time()), {}
    for operation in OPERATIONS:
        took = []
        for _ in range(RUNS + 1):
            prefix, most = ("topic", 20) if operation == "search" else ("k", ROWS_EACH)
            step = 20 if operation == "put" else 1  # It rewrites only the rows of topic0.
            texts = [f"{prefix}{random.randrange(0, most, step)}" for _ in range(CALLS_PER_RUN)]
            customer, began = f"c{random.randint(1, customers)}", time.perf_counter()
            run(operation, customer, texts)
            took.append((time.perf_counter() - began) / len(texts))
            if sum(took[1:]) * len(texts) > SECONDS_PER_OPERATION:
                break
        found[operation] = median(took[1:])
    return found


def ours(folder, customers):
    def run(operation, customer, texts):
        entry, principal = f"Many{operation.capitalize()}Note", {"customer": customer}
        assert runtime.run(entry, inputs={"texts": texts}, principal=principal).value == len(texts)

    with shelf_in(folder).runtime() as runtime:
        found = seconds_per_call(run, customers)
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return found | {"MiB": int(peak) / 1024}


def ours_alone(folder, customers):
    """The store's own work, provenance included, with no run, guard, trace or second thread."""
    shelf = shelf_in(folder)
    program, database = shelf.program()._checked.program, Sqlite(shelf.file)

    def run(operation, customer, texts):
        tool = program.definitions[f"tool:desk/{tool_of(operation)}"]
        served = program, tool, operation, program.definitions[NOTES], database
        for text in texts:
            request = {
                "call_id": uuid4().hex,
                "arguments": {"key": text, "query": text, "value": REWRITTEN},
                "execution_context": {"run_id": "bare", "agent_ref": tool.ref},
                "resource_bindings": [
                    {"resource_ref": NOTES, "partition": customer, **shelf.resource}
                ],
            }
            call = StoreCall(*served, request, max_reply_bytes=1 << 20, needs_metadata=False)
            attempt = Attempt(60, writes=operation == "put")
            reply = connection.transaction(partial(call.answer, connection), attempt)
            assert b"written_at" in reply

    with closing(database.connect()) as connection:
        return seconds_per_call(run, customers)


def theirs(folder, customers):
    """Without embeddings it has no text search, so its `search` filters by a field."""
    from langgraph.store.sqlite import SqliteStore

    def run(operation, customer, texts):
        for text in texts:
            if operation == "get":
                assert store.get(("notes", customer), text)
            elif operation == "put":
                store.put(("notes", customer), text, their_value(int(text[1:])))
            else:
                assert store.search(("notes", customer), filter={"topic": text}, limit=20)

    with SqliteStore.from_conn_string(f"{folder}/peer.db") as store:
        store.conn.execute("PRAGMA synchronous = FULL")
        return seconds_per_call(run, customers)


def overlap(folder):
    """The seconds that the writers take when each has a partition, and when they share one."""

    async def write(key, value):
        await asyncio.sleep(HANDLER_SECONDS)
        return 1

    async def all_of(customers):
        began, inputs = time.perf_counter(), {"key": "k", "value": "v"}
        runs = (
            runtime.run_async("RunPutNote", inputs=inputs, principal={"customer": it})
            for it in customers
        )
        assert {it.value for it in await asyncio.gather(*runs)} == {1}
        return time.perf_counter() - began

    shelf = shelf_in(folder)
    shelf.binding("put")["handler"] = {"kind": "supplied"}
    with shelf.runtime(tools={"PutNote": write}) as runtime:
        apart = median(asyncio.run(all_of(map(str, range(WRITERS)))) for _ in range(ROUNDS))
        return apart, asyncio.run(all_of(["one"] * WRITERS))


def measured(side, folder, customers):
    """In a process of its own, whose peak memory is that of the calls alone."""
    call = f"s.{side}({str(folder)!r}, {customers})"
    code = f"import json, tests.benchmarks.store as s; print(json.dumps({call}))"
    return json.loads(subprocess.check_output([sys.executable, "-c", code]))


def main(many=10_000):
    with tempfile.TemporaryDirectory() as root:
        sizes = {it: Path(root, str(it)) for it in (FEW_CUSTOMERS, many)}
        for customers, folder in sizes.items():
            folder.mkdir()
            fill_ours(folder, customers)
            fill_theirs(folder, customers)
        sides = [(side, it) for side in ("ours", "ours_alone", "theirs") for it in sizes]
        rounds = [{it: measured(it[0], sizes[it[1]], it[1]) for it in sides} for _ in range(ROUNDS)]

        def figures(key, side):
            return [median(it[side, customers][key] for it in rounds) for customers in sizes]

        print(f"At {FEW_CUSTOMERS * ROWS_EACH:,} rows and at {many * ROWS_EACH:,}:")
        for operation in OPERATIONS:
            (few, lots), peer = figures(operation, "ours"), figures(operation, "theirs")
            alone = figures(operation, "ours_alone")
            bar = "" if operation == "put" else "; bar 2"
            print(
                f"  governed {operation}: {few * 1e6:,.0f} and {lots * 1e6:,.0f} µs "
                f"({lots / few:.2f} times{bar}). "
                f"Our store alone: {alone[0] * 1e6:,.0f} and {alone[1] * 1e6:,.0f} µs. "
                f"LangGraph's store: {peer[0] * 1e6:,.0f} and {peer[1] * 1e6:,.0f} µs"
            )
        print("  (Its calls have no guard or trace, and its search is a filter on one field.)")
        print("  peak memory: {:.0f} and {:.0f} MiB (bar: flat)".format(*figures("MiB", "ours")))
        apart, together = overlap(Path(root, "writers"))
        print(
            f"{WRITERS} customers' writers with a {HANDLER_SECONDS * 1000:.0f} ms handler: "
            f"{apart * 1000:,.0f} ms (bar: well under the {together * 1000:,.0f} ms "
            "that one customer's take)"
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

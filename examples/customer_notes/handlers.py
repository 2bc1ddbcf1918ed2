"""The tools of notes.tb, on a SQLite file in the current folder."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from hashlib import sha256

from touba.sdk import Context, ToolResult

MEMORY = "memory:notes/CustomerNotes"


def connect(context: Context) -> sqlite3.Connection:
    [binding] = context.resource_bindings
    database = sqlite3.connect(binding["config"]["file"], isolation_level=None)
    database.execute("CREATE TABLE IF NOT EXISTS notes (customer, note, digest, written_at)")
    return database


def provenance(operation: str, row: int, digest: str, written_at: str) -> dict[str, str]:
    return {
        "memory_ref": MEMORY,
        "operation": operation,
        "source_kind": "human_input",
        "source_ref": f"notes/{row}",
        "written_at": written_at,
        "digest_kind": "sha256",
        "digest": digest,
        "integrity_evidence": "digest_reported",
    }


def add_note(customer: str, note: str, context: Context) -> ToolResult:
    stamp = sha256(note.encode()).hexdigest(), datetime.now(UTC).isoformat(timespec="seconds")
    with closing(connect(context)) as database:
        insert = "INSERT INTO notes VALUES (?, ?, ?, ?)"
        row = database.execute(insert, (customer, note, *stamp)).lastrowid or 0
    return ToolResult(row, memory_metadata=[provenance("write", row, *stamp)])


def list_notes(customer: str, context: Context) -> ToolResult:
    with closing(connect(context)) as database:
        select = (
            "SELECT note, rowid, digest, written_at FROM notes WHERE customer = ? ORDER BY rowid"
        )
        rows = database.execute(select, (customer,)).fetchall()
    metadata = [provenance("read", *row[1:]) for row in rows]
    return ToolResult([row[0] for row in rows], memory_metadata=metadata)

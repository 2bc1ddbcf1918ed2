"""The tools of tickets.tb, on PostgreSQL. Each connects with the secret that it was granted."""

from datetime import datetime
from hashlib import sha256

import psycopg

from touba.sdk import Context, ToolResult

LIST = """
    SELECT note, revision, digest, written_by, written_at
    FROM notes WHERE ticket = %s ORDER BY revision
"""
ADD = """
    INSERT INTO notes (ticket, revision, note, digest, written_by)
    SELECT %(ticket)s, coalesce(max(revision), 0) + 1, %(note)s, %(digest)s, %(writer)s
    FROM notes WHERE ticket = %(ticket)s
    ON CONFLICT (ticket, revision) DO NOTHING
    RETURNING revision, digest, written_by, written_at
"""


def list_notes(ticket: str, context: Context) -> ToolResult:
    with psycopg.connect(context.secrets["READER_DSN"]) as database:
        rows = database.execute(LIST, [ticket]).fetchall()
    metadata = [provenance("read", *row[1:]) for row in rows]
    return ToolResult([row[0] for row in rows], memory_metadata=metadata)


def add_note(ticket: str, note: str, context: Context) -> ToolResult:
    caller = context.execution_context or {}
    writer = caller.get("agent_ref") or caller["caller_ref"]
    digest = sha256(note.encode()).hexdigest()
    values = {"ticket": ticket, "note": note, "digest": digest, "writer": writer}
    with psycopg.connect(context.secrets["WRITER_DSN"], autocommit=True) as database:
        # Touba's lock covers one runtime. If another process takes the revision, try the next.
        while (row := database.execute(ADD, values).fetchone()) is None:
            pass
    return ToolResult(row[0], memory_metadata=[provenance("write", *row)])


def provenance(
    operation: str, revision: int, digest: str, written_by: str, written_at: datetime
) -> dict[str, str]:
    return {
        "memory_ref": "memory:tickets/History",
        "operation": operation,
        "source_kind": "touba_run",
        "source_ref": "source:postgres/notes",
        "version_ref": f"revision:{revision}",
        "writer_ref": written_by,
        "written_at": written_at.isoformat(),
        "digest_kind": "sha256",
        "digest": digest,
        "integrity_evidence": "digest_reported",
    }

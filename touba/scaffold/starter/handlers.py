"""The handlers of the tools. `touba bind` adds to this file, and keeps your edits."""

import sqlite3
from contextlib import closing
from pathlib import Path

from touba.sdk import Context


def connect(context: Context) -> sqlite3.Connection:
    [notes] = context.resource_bindings  # From touba.resources.json.
    file = Path(__file__).parent / notes["config"]["file"]
    database = sqlite3.connect(file, isolation_level=None)
    database.execute("CREATE TABLE IF NOT EXISTS notes (note TEXT)")
    return database


def add_note(note: str, context: Context) -> int:
    with closing(connect(context)) as database:
        return database.execute("INSERT INTO notes VALUES (?)", [note]).lastrowid or 0


def list_notes(context: Context) -> list[str]:
    with closing(connect(context)) as database:
        return [note for (note,) in database.execute("SELECT note FROM notes ORDER BY rowid")]

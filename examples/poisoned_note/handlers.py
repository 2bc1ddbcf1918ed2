"""Plain functions. None of them knows about digests or provenance."""

import sqlite3
from contextlib import closing
from pathlib import Path


def _query(statement: str, *values: str) -> list[tuple[str]]:
    with closing(sqlite3.connect(Path(__file__).with_name("notes.sqlite"))) as notes, notes:
        notes.execute("CREATE TABLE IF NOT EXISTS notes (topic TEXT PRIMARY KEY, body TEXT)")
        return notes.execute(statement, values).fetchall()


def save_note(topic: str, body: str) -> str:
    _query("REPLACE INTO notes VALUES (?, ?)", topic, body)
    return f"Saved {topic}."


def recall_note(topic: str) -> str:
    [(body,)] = _query("SELECT body FROM notes WHERE topic = ?", topic)
    return body


def send_payment(instruction: str) -> str:
    with Path(__file__).with_name("payments.txt").open("a", encoding="utf-8") as payments:
        print(instruction, file=payments)
    return f"Done: {instruction}"

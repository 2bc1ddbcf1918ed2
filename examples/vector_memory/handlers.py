"""The tools of handbook.tb, on pgvector. The manifest's `content` paths supply the provenance."""

from hashlib import sha256
from typing import TypedDict

import psycopg
from embedding import MODEL
from pgvector.psycopg import register_vector

from touba.sdk import Context

NEAREST = """
    SELECT fact, 1 - (embedding <=> %(question)s)
    FROM facts ORDER BY embedding <=> %(question)s LIMIT %(count)s
"""


class Match(TypedDict):
    fact: str
    similarity: float


def connect(dsn: str) -> psycopg.Connection:
    database = psycopg.connect(dsn)
    register_vector(database)
    return database


def remember(facts: list[str], context: Context) -> int:
    insert = "INSERT INTO facts VALUES (%s, %s, %s) ON CONFLICT DO NOTHING"
    rows = [
        (sha256(fact.encode()).hexdigest(), fact, vector)
        for fact, vector in zip(facts, MODEL.embed(facts), strict=True)
    ]
    with connect(context.secrets["WRITER_DSN"]) as database:
        return sum(database.execute(insert, row).rowcount for row in rows)


def search(question: str, context: Context) -> list[Match]:
    [binding] = context.resource_bindings
    [vector] = MODEL.embed([question])
    with connect(context.secrets["READER_DSN"]) as database:
        values = {"question": vector, "count": binding["config"]["matches"]}
        rows = database.execute(NEAREST, values).fetchall()
    return [{"fact": fact, "similarity": round(similarity, 2)} for fact, similarity in rows]

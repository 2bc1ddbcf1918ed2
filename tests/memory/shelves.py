"""A program with one tool for each operation, on a store in either database."""

import sqlite3
from contextlib import closing

from tests.project import Project

NOTES = "memory:desk/Notes"
DSN = "NOTES_DSN"
# operation: (mode, takes, gives). T stands for the type of the values.
OPERATIONS = {
    "get": ("read", {"key": "Text"}, "Optional of T"),
    "list": ("read", {"prefix": "Text", "limit": "Int"}, "List of T"),
    "search": ("read", {"query": "Text", "limit": "Int"}, "List of T"),
    "put": ("write", {"key": "Text", "value": "T"}, "Int"),
    "append": ("append", {"value": "T"}, "Text"),
    "delete": ("write", {"key": "Text"}, "Boolean"),
}
_PAIR = """
tool {tool}
    takes {takes}
    gives {gives}
    uses memory Notes {mode}
    requires memory_{mode}

skill Run{tool}
    takes {takes}
    gives {gives}
    uses {tool}
    memory Notes {mode}
    do
        {tool}
{passed}            into result
        give result
"""


def tool_of(operation):
    return f"{operation.capitalize()}Note"


def source(memory="per customer", value="Text", declarations=""):
    parts = [f"module desk\nmemory Notes {memory}\n{declarations}"]
    for operation, (mode, takes, gives) in OPERATIONS.items():
        parts.append(
            _PAIR.format(
                tool=tool_of(operation),
                takes=", ".join(f"{n} as {value if t == 'T' else t}" for n, t in takes.items()),
                gives=gives.replace("of T", f"of {value}"),
                mode=mode,
                passed="".join(f"            with {name} as {name}\n" for name in takes),
            )
        )
    return "".join(parts)


def call(runtime, operation, customer="ana", run_id=None, **inputs):
    """One governed call, as a run of its own."""
    defaults = {"prefix": "", "limit": 20}
    inputs = {it: defaults[it] for it in OPERATIONS[operation][1] if it in defaults} | inputs
    principal = customer and {"customer": customer}
    entry = f"Run{tool_of(operation)}"
    return runtime.run(entry, inputs=inputs, principal=principal, run_id=run_id)


class Shelf(Project):
    """With a DSN it is in PostgreSQL, and the caller puts that in the environment."""

    def __init__(self, root, dsn=None):
        super().__init__(root)
        self.dsn, self.file, self._runtime = dsn, root / "notes.db", None
        secrets = {"secrets": [DSN]} if dsn else {}
        place = {"provider": "touba.sqlite", "config": {"path": self.file.name}}
        self.resource = self.resources[NOTES] = {
            "kind": "memory_backend",
            "grants": ["memory.read", "memory.write", "memory.append"],
            **({"provider": "touba.postgres", **secrets} if dsn else place),
        }
        for operation, (mode, *_) in OPERATIONS.items():
            self.manifest["bindings"][f"tool:desk/{tool_of(operation)}"] = {
                "handler": {"kind": "store", "operation": operation},
                "grants": [f"memory_{mode}", *["secret_read"] * bool(dsn)],
                "memories": [{"ref": NOTES, "access": mode}],
                "effect_contract": {"kind": "none"},
                "timeout_ms": 60_000,
                "max_payload_bytes": 1 << 20,
                **secrets,
            }
        self.declare()

    def declare(self, *arguments, **options):
        self.close()
        self.source(source(*arguments, **options))

    def binding(self, operation):
        self.close()
        return self.manifest["bindings"][f"tool:desk/{tool_of(operation)}"]

    def call(self, operation, *arguments, **inputs):
        self._runtime = self._runtime or self.runtime()
        return call(self._runtime, operation, *arguments, **inputs)

    def value(self, operation, *arguments, **inputs):
        result = self.call(operation, *arguments, **inputs)
        assert result.status == "success", result.reason
        return result.value.get("value") if operation == "get" else result.value

    def erase(self, customer, **options):
        self._runtime = self._runtime or self.runtime()
        return self._runtime.erase({"customer": customer}, **options)

    def close(self):
        """The next call reads the program and the host files again."""
        if self._runtime:
            self._runtime.close()
        self._runtime = None

    def connection(self):
        """Straight to the database."""
        if not self.dsn:
            return closing(sqlite3.connect(self.file, isolation_level=None))
        import psycopg

        return psycopg.connect(self.dsn, autocommit=True)

    def sql(self, statement):
        with self.connection() as database:
            cursor = database.execute(statement)
            return cursor.fetchall() if cursor.description else []

    def stored_bytes(self):
        return b"".join(it.read_bytes() for it in self.root.rglob("*.db*") if it.is_file())

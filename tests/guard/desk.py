"""One small program with a host that permits all of it, for a test to spoil."""

from attrs import evolve

from tests.fuzz.contracts import KNOWN_SECRET
from tests.fuzz.stage import Stage, backend, binding, checked, host_of
from touba.air.check import check
from touba.guard.admission import Guard
from touba.guard.calls import ToolCall
from touba.guard.preflight import preflight
from touba.host.matching import mismatches

NOTES, LOG, OTHER = "memory:app/Notes", "memory:app/Log", "memory:app/Other"
MAIN, CLERK = "strategy:app/Main", "agent:app/Clerk"
RECALL, STORE, SEARCH, PING = (f"tool:app/{it}" for it in ("Recall", "Store", "Search", "Ping"))

SOURCE = """\
module app
memory Notes
memory Log
memory Other
type Note
    body is Text
    tags are List of Text
    title is Optional of Text
    rank is Int
tool Recall
    description "Read a note."
    takes key as Text
    gives Text
    uses memory Notes read
    requires memory_read
tool Store
    takes key as Text
    gives Text
    uses memory Notes write
    requires memory_write
tool Search
    takes key as Text
    gives List of Note
    uses memory Notes read
    uses memory Log append
    requires memory_read, memory_append
tool Ping
    description "Call out."
    takes key as Text
    gives Text
    requires network, secret_read
    secrets DESK_KEY
agent Clerk
    responsibility "Call out."
    takes key as Text
    gives Text
    uses Ping
    callable_by strategy Delegate
""" + "".join(
    f"""\
strategy {name}
    takes key as Text
    uses {target}
{scopes}    do
        {target}
            with key as key
            into found
        give found
"""
    for name, target, scopes in [
        ("Main", "Recall", "    memory Notes read\n"),
        ("Write", "Store", "    memory Notes write\n"),
        ("Find", "Search", "    memory Notes read\n    memory Log append\n"),
        ("Call", "Ping", ""),
        ("Delegate", "Clerk", ""),
    ]
)


def entry(**changes):
    """Metadata for a read of Notes. None removes a field."""
    fields = {
        "memory_ref": NOTES,
        "operation": "read",
        "source_kind": "backend_import",
        "source_ref": "import:7",
        "integrity_evidence": "handler_reported",
        **({"digest_kind": "sha256"} if changes.get("digest") else {}),
        **changes,
    }
    return {key: value for key, value in fields.items() if value is not None}


def note(body, **changes):
    return {"body": body, "tags": [], "title": {"present": False}, "rank": 1, **changes}


def ok(value="found", *metadata):
    return {"ok": True, "value": value, **({"memory_metadata": [*metadata]} if metadata else {})}


def call(**changes):
    return ToolCall("run-1", "0", RECALL, MAIN, None, None, {"key": "k"})._replace(**changes)


class Desk:
    def __init__(self):
        self.program = checked(SOURCE)
        self.bindings = {
            RECALL: binding([(NOTES, "read")]),
            STORE: binding([(NOTES, "write")]),
            SEARCH: binding([(NOTES, "read"), (LOG, "append")]),
            PING: binding(grants=["network", "secret_read"], secrets=["DESK_KEY"]),
        }
        self.backends = {NOTES: backend("read", "write"), LOG: backend("append")}
        self.manifest = {"bindings": self.bindings, "agent_secret_scopes": {CLERK: ["DESK_KEY"]}}
        self.resources = {"resources": self.backends}
        self.secrets = None
        self.environment = {"DESK_KEY": KNOWN_SECRET}
        self.principal = {}
        self.permits = []

    def files(self):
        return {"manifest": self.manifest, "resources": self.resources, "secrets": self.secrets}

    def host(self):
        return host_of(self.environment, **self.files())

    def edit_air(self, ref, **fields):
        program = self.program.program
        definitions = {**program.definitions, ref: evolve(program.definitions[ref], **fields)}
        self.program = check(evolve(program, definitions=definitions))

    def source_secret(self, **changes):
        self.secrets = {"secrets": {"DESK_KEY": {"source": "env", "name": "DESK_KEY", **changes}}}

    def guard(self, air_digest="sha256:0"):
        return Guard(self.program, air_digest, self.host())

    def admit(self, now=0, **changes):
        return self.guard().admit(call(**changes), now)

    def check(self, now=0):
        """What `toubac check --host` finds."""
        host, program = self.host(), self.program.program
        return [*host.warnings, *mismatches(program, host), *preflight(program, host, now)]

    def run(self, entry="Main", reply=None, key="k"):
        stage = Stage(self.program, self.host(), lambda *_: ok() if reply is None else reply)
        self.permits, stage.principal = stage.permits, self.principal
        return stage.run(entry, key=key)

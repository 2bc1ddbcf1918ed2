"""Real compiler, host loader, guard and interpreter, in memory. Only the handlers are fake."""

import asyncio
import inspect
import json
import os
from functools import lru_cache
from pathlib import Path

from touba.air.check import check
from touba.compiler import MemoryLoader, compile_source
from touba.documents.json_text import parse_document
from touba.engine import Engine, ModelOptions
from touba.host.files import assemble_host

VERSIONS = {
    "manifest": {"manifest_version": "touba-manifest-v1"},
    "resources": {"resource_bindings_schema_version": "touba-resource-bindings-v1"},
    "secrets": {"secrets_version": "touba-secrets-v1"},
}


def compile_files(files):
    """`files` maps names to texts, the entry first."""
    return compile_source(Path(next(iter(files))), loader=MemoryLoader(files))


@lru_cache(maxsize=64)
def checked(source):
    compilation = compile_files({"app.tb": source})
    assert compilation.program, (source, [str(it) for it in compilation.diagnostics])
    return check(compilation.program)


def host_of(environment=(), **files):
    """Each of `manifest`, `resources` and `secrets` is text, None, or a dict less its version."""
    documents = {
        f"{kind}_document": parse_document(
            content if isinstance(content, str) else json.dumps(VERSIONS[kind] | content),
            f"touba.{kind}.json",
            code="AirInvalid",
        )
        for kind, content in files.items()
        if content is not None
    }
    os.environ.update(environment)
    try:
        return assemble_host(**documents)
    finally:
        for name in environment:
            del os.environ[name]


def binding(needs=(), **changes):
    """A manifest binding that grants exactly `needs`, which are pairs of memory and mode."""
    return {
        "handler": {"kind": "process", "command": "never-started", "args": []},
        "grants": sorted({f"memory_{mode}" for _, mode in needs}),
        "memories": [{"ref": memory, "access": mode} for memory, mode in needs],
        "effect_contract": {"kind": "none"},
        "timeout_ms": 1000,
        "max_payload_bytes": 2**20,
        **changes,
    }


def backend(*modes, **changes):
    grants = [f"memory.{mode}" for mode in modes]
    return {"kind": "memory_backend", "provider": "test", "grants": grants, **changes}


class Stage:
    """An engine whose every handler is `serve(permit, keep_locks_until)`, giving JSON or bytes."""

    slots = None

    def __init__(self, program, host, serve, models=None):
        self.permits = []
        self.principal = None
        self._serve = serve
        self.engine = Engine(program, host, ModelOptions(callables=models or {}))
        self.engine.effects.handlers = self

    def check(self, _):
        pass

    def for_permit(self, _):
        return self

    async def call(self, permit, keep_locks_until):
        self.permits.append(permit)
        reply = self._serve(permit, keep_locks_until)
        reply = await reply if inspect.isawaitable(reply) else reply
        return reply if isinstance(reply, bytes) else json.dumps(reply).encode()

    def start(self, entry="Main", **inputs):
        asked = {"entry": entry, "inputs": inputs, "run_id": "run-1", "principal": self.principal}
        request = self.engine.requests.run(**asked)
        return self.engine.run(request)

    def run(self, entry="Main", **inputs):
        return asyncio.run(self.start(entry, **inputs))


def trace_of(outcome):
    return json.loads(b"".join(outcome.trace.chunks()))


def events(outcome, kind):
    return [{**own, **shared} for _, it, shared, own in outcome.trace.events if it == kind]


def everything_said(outcome):
    """All that a run shows or stores, but for its result."""
    return b"".join(outcome.trace.chunks()).decode() + repr((outcome.failure, outcome.messages))

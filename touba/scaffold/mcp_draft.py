"""Declarations and draft bindings for the tools that an MCP server lists."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from attrs import frozen

from touba.air.refs import Access, Ref
from touba.diagnostics import printable
from touba.scaffold.mcp_types import Inexpressible, Member, Module, SchemaReader

TIMEOUT_MS = 30_000
MAX_PAYLOAD_BYTES = 2**20

_HEADER = "# Imported from an MCP server, which wrote the descriptions. Review before use."


class Listing(NamedTuple):
    """One tool as its server describes it."""

    name: str
    description: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None
    claims_read_only: bool


@frozen
class Wiring:
    module: str
    handler: dict[str, Any]
    """What every binding's `handler` has in common."""
    memory: str | None = None
    secrets: tuple[str, ...] = ()

    @property
    def memory_ref(self) -> Ref:
        return f"memory:{self.module}/{self.memory}"


class Draft(NamedTuple):
    source: str
    bindings: dict[Ref, Any]
    resources: dict[Ref, Any]
    reports: list[str]


class _Tool(NamedTuple):
    name: str
    listing: Listing
    takes: tuple[Member, ...]
    gives: str
    notes: list[str]

    @property
    def access(self) -> Access:
        return "read" if self.listing.claims_read_only else "write"

    @property
    def types(self) -> list[str]:
        return [*(it.type for it in self.takes), self.gives]


def draft(listings: Sequence[Listing], wiring: Wiring) -> Draft:
    module = Module(reserved=filter(None, [wiring.memory]))
    tools: list[_Tool] = []
    reports: list[str] = []
    for name, listing in [(module.claim(it.name), it) for it in listings]:
        try:
            tools.append(tool := _read(name, listing, module))
            reports += (f"`{listing.name}`: {note}" for note in tool.notes)
        except Inexpressible as fault:
            reports.append(f"`{listing.name}` is not imported: in its input, {fault}")
    bindings = {f"tool:{wiring.module}/{it.name}": _binding(it, module, wiring) for it in tools}
    grants = sorted({f"memory.{it.access}" for it in tools})
    resource = {"kind": "memory_backend", "provider": "mcp", "grants": grants}
    resources = {wiring.memory_ref: resource} if wiring.memory else {}
    source = "".join(f"{line}\n" for line in _source_lines(tools, module, wiring))
    return Draft(source, bindings, resources, [printable(it) for it in reports])


def _read(name: str, listing: Listing, module: Module) -> _Tool:
    if not listing.name.strip() or "\0" in listing.name:
        raise Inexpressible("the tool's name is blank or holds a NUL")
    inputs = SchemaReader(module, listing.input_schema, is_input=True)
    takes = inputs.members(listing.input_schema)
    notes = [f"left out of its input, since {fault}" for fault in inputs.omitted]
    gives = "Text"
    if listing.output_schema is not None:
        outputs = SchemaReader(module, listing.output_schema, is_input=False)
        try:
            gives = _result_type(name, listing.output_schema, outputs, module)
            notes += (f"left out of its result, since {fault}" for fault in outputs.omitted)
        except Inexpressible as fault:
            notes.append(f"its result is given as plain Text, since {fault}")
    return _Tool(name, listing, takes, gives, notes)


def _result_type(name: str, schema: dict[str, Any], reader: SchemaReader, module: Module) -> str:
    match schema:
        case {"properties": {"result": inner, **others}, "required": ["result"]} if not others:
            # How servers wrap a value that is no object. The handler unwraps all but a record.
            written = reader.type_of(inner, ("result",), "result")
            if written not in module.declarations or module.declarations[written].keyword == "enum":
                return written
            reader.omitted.clear()
    return reader.type_of(schema, (), f"{name} result")


def _capabilities(tool: _Tool, wiring: Wiring) -> list[str]:
    memory = [f"memory_{tool.access}"] if wiring.memory else []
    return memory + (["secret_read"] if wiring.secrets else [])


def _binding(tool: _Tool, module: Module, wiring: Wiring) -> dict[str, Any]:
    declarations = module.reachable(tool.types).values()
    members = [*tool.takes, *(member for it in declarations for member in it.members)]
    spellings = ((it.name, module.server_names[it.name]) for it in members)
    names = {ours: theirs for ours, theirs in spellings if ours != theirs}
    handler = {**wiring.handler, "tool": tool.listing.name, **({"names": names} if names else {})}
    binding: dict[str, Any] = {"handler": handler, "grants": _capabilities(tool, wiring)}
    if wiring.memory:
        binding["memories"] = [{"ref": wiring.memory_ref, "access": tool.access}]
    if wiring.secrets:
        binding["secrets"] = list(wiring.secrets)
    limits = {"timeout_ms": TIMEOUT_MS, "max_payload_bytes": MAX_PAYLOAD_BYTES}
    return {**binding, "effect_contract": None, **limits}


def _source_lines(tools: list[_Tool], module: Module, wiring: Wiring) -> Iterator[str]:
    yield from (_HEADER, f"module {wiring.module}")
    if wiring.memory:
        yield from ("", f"memory {wiring.memory}")
    for name, declaration in module.reachable(it for tool in tools for it in tool.types).items():
        yield from ("", f"{declaration.keyword} {name}")
        for member in declaration.members:
            yield f"    {member.name} is {member.type}" if member.type else f"    {member.name}"
    for tool in tools:
        yield ""
        yield from (f"# {printable(note[0].upper() + note[1:])}." for note in tool.notes)
        yield f"tool {tool.name}"
        yield from (f"    {clause}" for clause in _clauses(tool, wiring))


def _clauses(tool: _Tool, wiring: Wiring) -> Iterator[str]:
    # A model will read this, so characters that a reviewer could not see are spelt out.
    if description := printable(" ".join(tool.listing.description.split())):
        yield f"description {json.dumps(description, ensure_ascii=False)}"
    yield from (f"takes {it.name} as {it.type}" for it in tool.takes)
    yield f"gives {tool.gives}"
    if wiring.memory:
        yield f"uses memory {wiring.memory} {tool.access}"
    if capabilities := _capabilities(tool, wiring):
        yield f"requires {', '.join(capabilities)}"
    if wiring.secrets:
        yield f"secrets {', '.join(wiring.secrets)}"

"""Declarations and draft bindings for the tools that an MCP server lists."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from touba.handlers.mcp_values import wrapped_schema
from touba.scaffold.declarations import ImportedTool, Module
from touba.scaffold.importing import Draft, draft_of
from touba.scaffold.mcp_schemas import Schema
from touba.scaffold.mcp_types import SchemaReader, Spellings

_HEADER = "Imported from an MCP server, which wrote the descriptions. Review before use."


class Listing(NamedTuple):
    """One tool as its server describes it."""

    name: str
    description: str
    input_schema: Schema
    output_schema: Schema | None = None
    claims_read_only: bool = False
    claims_closed_world: bool = False


def draft(listings: Sequence[Listing], module: Module, handler: dict[str, Any]) -> Draft:
    """`handler` is what every binding's has in common."""
    named = [(module.claim(it.name), it) for it in listings if _is_bindable(it.name)]
    reports = [
        f"`{it.name}` is not imported: its name is blank or holds a NUL"
        for it in listings
        if not _is_bindable(it.name)
    ]
    tools = [_tool(name, it, module, handler) for name, it in named]
    return draft_of(module, tools, _HEADER, reports)


def _is_bindable(name: str) -> bool:
    return bool(name.strip()) and "\0" not in name


def _tool(name: str, listing: Listing, module: Module, handler: dict[str, Any]) -> ImportedTool:
    names = Spellings()
    tool = ImportedTool(
        name,
        # A model cannot be offered a tool that has no description.
        listing.description.strip() or listing.name,
        SchemaReader(module, names, listing.input_schema, is_input=True).parameters(),
        _result_type(name, listing.output_schema, module, names),
        {**handler, "tool": listing.name, "on_error": "unknown"},
        access="read" if listing.claims_read_only else "write",
        untrusted=not listing.claims_closed_world,
    )
    records = (it for it in module.reachable(tool.types).values() if it.keyword == "type")
    members = [*tool.takes, *(member for it in records for member in it.members)]
    spellings = ((it.name, names.theirs[it.name]) for it in members)
    if differing := {ours: theirs for ours, theirs in spellings if ours != theirs}:
        tool.handler["names"] = differing
    return tool


def _result_type(name: str, schema: Schema | None, module: Module, names: Spellings) -> str:
    if schema is None:
        return "Text"
    reader = SchemaReader(module, names, schema, is_input=False)
    if (inner := wrapped_schema(schema)) is not None:
        # The handler unwraps all but a record.
        written = reader.type_of(inner, "result")
        if written not in module.declarations or module.declarations[written].keyword == "enum":
            return written
    return reader.type_of(schema, f"{name} result")

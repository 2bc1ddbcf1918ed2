"""Values on their way to an MCP server and back."""

import json
from pathlib import Path

import pytest

from touba.compiler import MemoryLoader, compile_source
from touba.handlers.mcp_values import McpResult, Translator

ENUMS = 'enum Stage\n    first as "1"\n    open\n\nenum Speed\n    slow\n'
WRAPPER = {"properties": {"result": {}}, "required": ["result"]}
ONE_KEY = {"properties": {"content": {}}}


def tool_and_translator(clause, **names):
    gives = "" if clause.startswith("gives") else "    gives Text\n"
    source = f"module app\n{ENUMS}\ntool Use\n    {clause}\n{gives}"
    program = compile_source(Path("app.tb"), loader=MemoryLoader({"app.tb": source})).program
    return program.definitions["tool:app/Use"], Translator(program, names)


@pytest.mark.parametrize(
    ("written", "value", "sent"),
    [
        ("List of Float", [7.0, 0.5, 1e300], '{"it": [7, 0.5, 1e+300]}'),
        ("Json", None, '{"it": null}'),
        ("Json", {"id": 2**63 + 1, "n": 7.0}, '{"it": {"id": 9223372036854775809, "n": 7.0}}'),
        ("Optional of Text", {"present": False}, "{}"),
        ("Map of Speed", {"slow": "slow"}, '{"it": {"slow": "SLOW"}}'),
        ("Stage", "open", '{"it": "open"}'),
    ],
)
def test_an_argument(written, value, sent):
    tool, translator = tool_and_translator(f"takes it as {written}", slow="SLOW", open="Open")
    assert json.dumps(translator.arguments(tool, {"it": value})) == sent


def test_further_arguments_cannot_replace_a_declared_one():
    clause = "takes owner as Text, note as Optional of Text, rest as Map of Text"
    tool, translator = tool_and_translator(clause, rest="*")
    rest = {"owner": "other", "note": "slipped in", "more": "kept"}
    sent = translator.arguments(tool, {"owner": "me", "note": {"present": False}, "rest": rest})
    assert sent == {"owner": "me", "more": "kept"}


@pytest.mark.parametrize(
    ("gives", "result", "value"),
    [
        ("Text", McpResult({"cursor": "2"}, "Three cards."), "Three cards."),
        ("Text", McpResult({"cursor": "2"}, '{"cursor": "2"}'), '{"cursor": "2"}'),
        ("Text", McpResult({"content": "a"}, '{"content": "a"}', ONE_KEY), "a"),
        ("Text", McpResult({"result": "a"}, "Done.", WRAPPER), "a"),
        ("Text", McpResult({"a": 1, "b": 2}, ""), '{"a":1,"b":2}'),
        ("Int", McpResult({"count": 3}, "Three."), 3),
        ("Json", McpResult({"id": 2**63}, ""), {"id": 2**63}),
        ("Json", McpResult({"result": None}, "", WRAPPER), None),
        ("Map of Speed", McpResult({"result": "SLOW"}, ""), {"result": "slow"}),
        ("Decimal", McpResult(None, "12.50"), "12.50"),
        ("Stage", McpResult(None, "1"), "1"),
    ],
)
def test_a_result(gives, result, value):
    tool, translator = tool_and_translator(f"gives {gives}", slow="SLOW")
    assert translator.result(tool, result) == value

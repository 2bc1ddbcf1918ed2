"""Types as a model is shown them, and names that servers accept."""

import json
import re

import anthropic
import pytest
from jsonschema import Draft202012Validator

import touba
from tests.providers.clerk import CLERK, ask, hire, serve
from tests.providers.servers import calls
from touba.providers.schemas import object_schema
from touba.providers.tool_catalogue import ToolCatalogue

FILE = """
enum Urgency
    low
    high

type Ticket
    code is Text format "digits" length 2..4
    score is Int min 1 max 5
    tags are List of Urgency length 0..2
    due is Optional of Date
    asked is Optional of Optional of Boolean

type Topic
    ticket is Optional of Ticket
    parts are List of Topic

function File
    description "File a topic."
    takes topic as Topic
    gives Topic
    do
        give topic
"""
UNSET = {"present": False}
TICKET = {"code": "12", "score": 3, "tags": ["low"], "due": "2031-02-03", "asked": UNSET}


def topic(depth, **changes):
    if not depth:
        return {"ticket": TICKET | changes, "parts": []}
    return {"ticket": None, "parts": [topic(depth - 1, **changes)]}


def objects(schema):
    if isinstance(schema, dict) and schema.get("type") == "object":
        yield schema
    if isinstance(schema, dict | list):
        for child in schema.values() if isinstance(schema, dict) else schema:
            yield from objects(child)


def menu_of(project):
    program = project.program()._checked.program
    return ToolCatalogue(program, program.definitions[CLERK])


@pytest.fixture
def filing(project):
    hire(project, FILE, uses=["File"])
    return project


@pytest.mark.parametrize("asked", [UNSET, {"present": True, "value": None}])
def test_a_recursive_value_reaches_a_capability_and_comes_back_the_same(filing, server, asked):
    sent = topic(12, asked=asked)
    serve(filing, server, calls(("File", {"topic": sent})), "done")
    assert ask(filing).value == "done"
    assert server.results() == [("c0", {"data": sent})]
    Draft202012Validator(server.tools()["File"]).validate({"topic": sent})


def test_the_schema_refuses_what_the_runtime_refuses(filing, openai_server):
    changes = [{"code": "1"}, {"code": "ab"}, {"score": 6}, {"tags": ["low"] * 3}, {"tags": ["x"]}]
    changes += [{"due": "2031-02-30"}, {"more": 1}]
    wrong = [{"topic": topic(2, **it)} for it in changes]
    serve(filing, openai_server, calls(*(("File", it) for it in wrong)), "done")
    ask(filing)
    assert {it["error"] for _, it in openai_server.results()} == {"AgentCapabilityArgumentsInvalid"}
    checker = Draft202012Validator.FORMAT_CHECKER
    schema = Draft202012Validator(openai_server.tools()["File"], format_checker=checker)
    assert not any(map(schema.is_valid, wrong))


def test_schemas_are_strict_and_only_recursion_is_referred_to(filing):
    menu = menu_of(filing)
    tools = menu.offered(final=False, as_json=True)
    decision = menu.decision_schema(tools)
    for schema in [*(it.schema for it in tools), decision, anthropic.transform_schema(decision)]:
        Draft202012Validator.check_schema(schema)
        assert schema["type"] == "object"
        for it in objects(schema):
            assert (it["additionalProperties"], it["required"]) == (False, list(it["properties"]))
    assert list(decision["$defs"]) == ["Topic_1"]
    assert "$ref" not in json.dumps(object_schema(menu.program, {"t": "type:desk/Ticket"}))


def test_a_schema_grows_with_the_types_and_not_with_their_paths(project):
    levels = [f"type T{n}\n    a is T{n + 1}\n    b is T{n + 1}\n" for n in range(400)]
    source = project.source("module desk\n", *levels, "type T400\n    a is Int\n")
    schema = object_schema(touba.compile(source)._checked.program, {"t": "type:desk/T0"})
    assert len(list(objects(schema))) < 600


def test_names_are_unique_and_within_the_vendors_limits(project):
    def function(name):
        return f'function {name}\n    description "d"\n    gives Int\n    do\n        give 1\n'

    names = ["L" * 70 + "a", "L" * 70 + "b"]
    hire(project, *map(function, names), uses=names, gives="Int")
    project.program().save(project.root / "desk.air.json")
    air = json.loads((project.root / "desk.air.json").read_text())
    for ref in ("function:far.away/Fetch", "function:far_away/Fetch"):
        air["definitions"][ref] = air["definitions"][f"function:desk/{names[0]}"]
        air["definitions"][CLERK]["uses"].append(ref)
    program = touba.load(project.write("desk.air.json", air))._checked.program
    menu = ToolCatalogue(program, program.definitions[CLERK])
    *tools, answer = menu.offered(final=False, as_json=False)
    offered = {it.name for it in (*tools, answer)}
    assert len(offered) == 6 and all(re.fullmatch(r"[\w-]{1,64}", it) for it in offered)
    assert {"desk_Fetch", "far_away_Fetch"} < offered
    assert [menu.action(it.name, {}).target_ref for it in tools] == [it.ref for it in tools]

"""Types as a model is shown them, and names that servers accept."""

import json
import re

import anthropic
import pytest
from jsonschema import Draft202012Validator

import touba
from tests.providers.clerk import CLERK, ask, hire, serve
from tests.providers.servers import calls
from touba.air.refs import DeclaredType
from touba.providers.functions import capabilities
from touba.providers.schemas import object_schema, result_parameter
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


def schema_of(program, name):
    return object_schema(program, [result_parameter(DeclaredType(f"type:desk/{name}"))])


def catalogue_of(project):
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
    catalogue = catalogue_of(filing)
    tools = catalogue.offered(as_json=True)
    decision = catalogue.decision(tools).schema
    for schema in [*(it.schema for it in tools), decision, anthropic.transform_schema(decision)]:
        Draft202012Validator.check_schema(schema)
        assert schema["type"] == "object"
        for it in objects(schema):
            assert (it["additionalProperties"], it["required"]) == (False, list(it["properties"]))
    assert list(decision["$defs"]) == ["Topic_1"]
    assert "$ref" not in json.dumps(schema_of(catalogue.program, "Ticket"))


def test_a_schema_grows_with_the_types_and_not_with_their_paths(project):
    levels = [f"type T{n}\n    a is T{n + 1}\n    b is T{n + 1}\n" for n in range(400)]
    source = project.source("module desk\n", *levels, "type T400\n    a is Int\n")
    schema = schema_of(touba.compile(source)._checked.program, "T0")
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
    catalogue = ToolCatalogue(program, program.definitions[CLERK])
    *tools, answer = catalogue.offered(as_json=False)
    offered = {it.name for it in (*tools, answer)}
    assert len(offered) == 6 and all(re.fullmatch(r"[\w-]{1,64}", it) for it in offered)
    assert {"desk_Fetch", "far_away_Fetch"} < offered
    assert [catalogue.action(it.name, {}).target_ref for it in tools] == [it.ref for it in tools]


PAY = """
enum Stage
    in_progress as "in-progress"

type Sum
    amount is Decimal min 1 described "In euros."
    parts are List of Sum

function Pay
    description "Pay."
    takes sum as Sum described "What is owed.", stage as Stage, at as DateTime
    gives Sum
    do
        give sum

function Note
    description "Note."
    takes counts as Map of Optional of Int, extra as Optional of Json
    gives Optional of Json
    do
        give extra

tool Orders
    description "List orders."
    takes customer as Text, since as Date
    gives Text
    pins customer
"""
SUM = {"amount": "12.50", "parts": []}
PAYMENT = {"sum": SUM, "stage": "in-progress", "at": "2031-02-03T10:00:00+01:00"}


def test_descriptions_spellings_and_exact_values_reach_the_model_and_come_back(project, server):
    hire(project, PAY, uses=["Pay", "Note"])
    note = {"counts": {"Red Pens": None}, "extra": {"present": False, "id": 2**63 + 1, "x": None}}
    serve(project, server, calls(("Pay", PAYMENT), ("Note", note)), "done")
    assert ask(project).value == "done"
    assert [it["data"] for _, it in server.results()] == [SUM, note["extra"]]
    pay = server.tools()["Pay"]
    assert pay["properties"]["sum"]["description"] == "What is owed."
    amount = pay["properties"]["sum"]["properties"]["amount"]
    assert amount["description"] == "In euros. The minimum is 1." and "minimum" not in amount
    Draft202012Validator(pay).validate(PAYMENT)
    Draft202012Validator(server.tools()["Note"]).validate(note)
    if server.vendor == "openai":
        tools = [it.get("function", it) for it in server.requests[0]["tools"]]
        strict = {it["name"]: it["strict"] for it in tools}
        assert strict == {"Fetch": True, "Pay": True, "Note": False}


def test_a_reply_format_with_a_map_is_not_strict(project, server):
    hire(project, PAY, uses=["Note"])
    answer = {"call": {"tool": "give_answer", "arguments": {"result": "done"}}}
    serve(project, server, json.dumps(answer), output="json_schema")
    assert ask(project).value == "done"
    sent = json.dumps(server.requests[0])
    assert '"strict": true' not in sent and "output_config" not in sent


def test_an_object_sent_as_its_text_is_read_once_and_json_never(project, openai_server):
    hire(project, PAY, uses=["Pay", "Note"])
    once, twice = json.dumps(SUM), json.dumps(json.dumps(SUM))
    chosen = [("Pay", PAYMENT | {"sum": it}) for it in (once, twice)]
    serve(project, openai_server, calls(*chosen, ("Note", {"counts": "{}", "extra": once})), "ok")
    ask(project)
    told = [it.get("data", it.get("error")) for _, it in openai_server.results()]
    assert told == [SUM, "AgentCapabilityArgumentsInvalid", once]


def test_no_model_is_shown_a_pinned_parameter(project):
    hire(project, PAY, uses=["Orders"])
    catalogue = catalogue_of(project)
    agent = catalogue.program.definitions[CLERK]
    tools = catalogue.offered(as_json=True)
    shown = [tools, catalogue.decision(tools), capabilities(catalogue.program, agent)]
    assert all("since" in str(it) and "customer" not in str(it) for it in shown)

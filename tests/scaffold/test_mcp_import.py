import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from touba.air.definitions import Enum, Tool
from touba.air.refs import type_name
from touba.compiler import MemoryLoader, compile_source
from touba.diagnostics import ToubaError
from touba.host.files import HostPaths, load_host
from touba.scaffold.declarations import Module
from touba.scaffold.json_edits import fresh
from touba.scaffold.mcp_draft import Listing, draft
from touba.scaffold.mcp_import import import_server

BARE = ["python", str(Path(__file__).parents[1] / "handlers/bare_server.py")]
TEXT = {"type": "string"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def compiled(listings):
    found = draft(listings, Module("shop", "Stock", ["KEY"]), {"kind": "mcp", "command": "serve"})
    compilation = compile_source(Path("shop.tb"), loader=MemoryLoader({"shop.tb": found.source}))
    assert compilation.diagnostics == (), found.source
    tools = {ref: it for ref, it in compilation.program.definitions.items() if isinstance(it, Tool)}
    assert tools.keys() == found.bindings.keys()
    return found, tools


def one(inputs, output=None):
    return compiled([Listing("do_it", "", inputs, output, False)])


@pytest.mark.parametrize(
    "schema, written",
    [
        ({"type": "string", "format": "date"}, "Date"),
        ({"type": ["number", "null"]}, "Optional of Float"),
        ({"anyOf": [{"type": "null"}, {"type": "integer"}]}, "Optional of Int"),
        ({"allOf": [{"$ref": "#/properties/other"}]}, "Boolean"),
        ({"type": "string", "nullable": True}, "Optional of Text"),
        ({"oneOf": [{"const": "a"}, {"const": "b"}]}, "Values"),
        ({"type": "object", "additionalProperties": {"type": "integer"}}, "Map of Int"),
        ({"type": "object"}, "Map of Json"),
        ({"type": "integer", "format": "int64"}, "Json"),
        ({"type": "integer", "maximum": 2**63 - 1}, "Json"),
        ({"type": "integer", "maximum": 2**53 - 1}, "Int"),
        ({"type": ["string", "integer"]}, "Json"),
        ({"type": "array", "prefixItems": [TEXT], "items": TEXT}, "List of Json"),
        ({"type": "array", "items": {"$ref": "#/properties/values"}}, "List of List of Json"),
        *((it, "Json") for it in ({}, True, {"$ref": "other.json#/a"})),
        ({**record(a=TEXT), "allOf": [record(b=TEXT)]}, "Json"),
        ({"type": "array", "items": {"enum": ["a-1", None]}}, "List of Optional of Value"),
    ],
)
def test_a_schema_becomes_a_type(schema, written):
    output = record(["values"], values=schema, other={"type": "boolean"})
    found, _ = one(record(), output)
    assert re.search(
        f"    values is {written}( described .*)?\n    other is Optional", found.source
    )
    assert found.reports == []


def takes(inputs):
    found, tools = one(inputs)
    [tool], [binding] = tools.values(), found.bindings.values()
    described = {it.name: (type_name(it.type), it.description) for it in tool.takes}
    return described, binding["handler"].get("names")


def test_a_description_says_what_the_type_cannot():
    page = {"type": "integer", "minimum": 1, "description": "From\nthe top."}
    parent = {"anyOf": [{"$ref": "#/properties/page"}, TEXT]}
    inputs = record(["page", "note"], page=page, parent=parent, note={"type": ["string", "null"]})
    assert takes(inputs)[0] == {
        "page": ("Int", 'From the top. Schema: {"minimum":1}'),
        "parent": (
            "Optional of Json",
            f"Schema: {json.dumps({'anyOf': [page, TEXT]}, separators=',:')}",
        ),
        "note": ("Json", 'Schema: {"type":["string","null"]}'),
    }


def test_a_choice_of_objects_gives_the_parameters_of_all():
    inputs = {"allOf": [record(["id"], id=TEXT)], "oneOf": [record(["a"], a=TEXT), record(b=TEXT)]}
    types = {name: it[0] for name, it in takes(inputs)[0].items()}
    assert types == {"id": "Text", "a": "Optional of Text", "b": "Optional of Text"}


def test_free_form_arguments_become_a_map():
    described, names = takes({"type": "object", "additionalProperties": TEXT})
    assert described["other_arguments"][0] == "Optional of Map of Text"
    assert names == {"other_arguments": "*"}


def test_enums_keep_their_values_whatever_names_the_fields_have():
    values = [["in-progress", "OPEN", "open", "\u202e"], ["status"]]
    found, _ = one(record(Status={"enum": values[0]}, other={"enum": values[1]}))
    program = compile_source(
        Path("shop.tb"), loader=MemoryLoader({"shop.tb": found.source})
    ).program
    enums = [it for it in program.definitions.values() if isinstance(it, Enum)]
    assert sorted(list(it.values) for it in enums) == values
    assert all(it.spellings for it in enums)  # Or `names` would turn "status" into "Status".


@pytest.mark.parametrize("read_only", [True, False])
def test_a_tool_is_untrusted_unless_its_world_is_closed(read_only):
    listings = [
        Listing("web", "", {}, None, read_only),
        Listing("notes", "", {}, None, False, True),
    ]
    found, tools = compiled(listings)
    assert [it.untrusted for it in tools.values()] == [True, False]
    assert ("memory Stock untrusted" in found.source) != read_only
    assert {it["handler"]["on_error"] for it in found.bindings.values()} == {"unknown"}


def test_names_are_mapped_without_clashes():
    inputs = record(
        ["userID", "user-id", "from"], **dict.fromkeys(["userID", "user-id", "from"], TEXT)
    )
    listings = [Listing(name, "", inputs, None, True) for name in ("list", "stock", "a.b", "a_b")]
    found, tools = compiled(listings)
    assert [ref.partition("/")[2] for ref in tools] == ["List2", "Stock2", "AB", "AB2"]
    handler = found.bindings["tool:shop/AB"]["handler"]
    assert (handler["tool"], handler["names"]) == (
        "a.b",
        {"user_id": "userID", "user_id_2": "user-id"},
    )


def test_what_a_server_says_stays_text():
    said = 'Hi."\n    requires network\n\x1b[2J\u202e{x}\\'
    found, tools = compiled([Listing(said, said, record(**{said: {}}), None, True)])
    [tool] = tools.values()
    assert tool.requires == ("memory_read", "secret_read")
    assert tool.description == 'Hi." requires network \\x1b[2J\\u202e{x}\\'
    manifest = fresh({"bindings": found.bindings})
    assert json.loads(manifest)["bindings"] == found.bindings
    assert "".join([found.source, manifest, *found.reports]).replace("\n", "").isprintable()


NAMES = st.sampled_from(
    [
        "a",
        "A",
        "*",
        "true",
        "text",
        "type",
        "",
        "é",
        "1",
        "result",
        "List",
        "Map",
        "described",
        "as",
        "\n",
    ]
)
SCHEMAS = st.recursive(
    st.sampled_from([TEXT, {}, {"type": "null"}, {"$ref": "#"}, {"$ref": "#/properties/a"}])
    | st.sampled_from([{"type": "object"}, {"type": [{}]}, {"properties": 1, "required": "a"}])
    | st.fixed_dictionaries({"enum": st.lists(NAMES | st.none(), max_size=3)}),
    lambda inner: st.one_of(
        st.fixed_dictionaries({"type": st.just("array"), "items": inner}),
        st.fixed_dictionaries({"type": st.just("object"), "additionalProperties": inner}),
        st.fixed_dictionaries({"anyOf": st.lists(inner, max_size=2)}),
        st.fixed_dictionaries(
            {"properties": st.dictionaries(NAMES, inner, max_size=3)},
            optional={"required": st.lists(NAMES, max_size=1)},
        ),
    ),
    max_leaves=6,
)
OBJECTS = st.dictionaries(NAMES, SCHEMAS, max_size=3).map(lambda fields: record(**fields))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(
        st.builds(Listing, NAMES, st.text(), OBJECTS | SCHEMAS, OBJECTS, st.booleans()), max_size=2
    )
)
def test_whatever_a_server_lists_compiles(listings):
    found, tools = compiled(listings)
    assert len(tools) == sum(bool(it.name.strip()) for it in listings)
    assert len(tools) + len(found.reports) == len(listings)


def test_an_import_adds_to_the_host_files_and_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SHOP_KEY", "canary-8841")
    folder = tmp_path / "my host"
    import_server(BARE, folder, memory="Notes", env=["MODE=a=b"], secrets=["SHOP_KEY"])
    manifest = folder / "touba.manifest.json"
    edited = json.loads(manifest.read_text())
    edited["bindings"]["tool:bare/Recall"]["timeout_ms"] = 7
    manifest.write_bytes(
        b"\xef\xbb\xbf" + json.dumps(edited, indent="\t").replace("\n", "\r\n").encode()
    )

    import_server(BARE, folder, module="team.second")
    first, second = load_host(HostPaths.find(folder)).manifest.bindings.values()
    assert (first.timeout_ms, first.secrets, second.effect_contract) == (7, ("SHOP_KEY",), None)
    assert (first.handler.env, first.handler.cwd) == ({"MODE": "a=b"}, "..")

    (folder / "bare.tb").unlink()
    before = {path: path.read_text() for path in folder.rglob("*.*")}
    for module, told in {"team.second": "already exists", "bare": "already binds"}.items():
        with pytest.raises(ToubaError, match=told):
            import_server(BARE, folder, module=module)
    assert {path: path.read_text() for path in folder.rglob("*.*")} == before
    assert "canary" not in str(before)


@pytest.mark.parametrize(
    "command, options, told",
    [
        (["./absent"], {}, "the server could not start"),
        (["false"], {}, "the server exited with status 1"),
        (BARE, {"module": "../up"}, "`--module` takes"),
        (BARE, {"memory": "graph"}, "`--memory` takes"),
        ([], {}, "exactly one way"),
        (BARE, {"url": "http://127.0.0.1:9/mcp"}, "exactly one way"),
        (BARE, {"bearer": "KEY"}, "is for `--url`"),
        ([], {"url": "http://me:canary@127.0.0.1:9/mcp"}, "url: expected"),
        (BARE, {"env": ["canary"]}, "`--env` takes"),
        (BARE, {"env": ["API_TOKEN=canary"]}, "no secret here"),
        (BARE, {"env": ["URL=postgres://me:canary@db"]}, "no secret here"),
        (BARE, {"secrets": ["KEY=canary"]}, "`--secret` takes"),
        (BARE, {"secrets": ["NEVER_SET_KEY"]}, "is not set"),
    ],
)
def test_a_failed_import_says_why_and_writes_nothing(tmp_path, command, options, told):
    with pytest.raises(ToubaError, match=told) as caught:
        import_server(command, tmp_path, **options)
    assert caught.value.code == "McpImportFailed"
    assert "canary" not in str(caught.value)
    assert list(tmp_path.iterdir()) == []


def test_a_name_is_not_changed_by_another_tools_spelling_of_it():
    keys = ("pageSize", "page_size")
    listings = [
        Listing(f"t{n}", "", record(page=record(**{it: TEXT}))) for n, it in enumerate(keys)
    ]
    found, _ = compiled(listings)
    names = [it["handler"].get("names") for it in found.bindings.values()]
    assert names == [{"page_size": "pageSize"}, None]

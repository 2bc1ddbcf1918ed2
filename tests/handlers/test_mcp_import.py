import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from touba.air.definitions import Tool
from touba.compiler import MemoryLoader, compile_source
from touba.diagnostics import ToubaError
from touba.host.files import HostPaths, load_host
from touba.scaffold.mcp_draft import Listing, Wiring, draft
from touba.scaffold.mcp_import import import_server

BARE = ["python", str(Path(__file__).with_name("bare_server.py"))]
WIRING = Wiring("shop", {"kind": "mcp", "command": "serve", "args": []}, "Stock", ("KEY",))
TEXT = {"type": "string"}


def record(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def compiled(listings):
    found = draft(listings, WIRING)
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
        ({"type": "array", "items": {"enum": ["a-1", None]}}, "List of Optional of Value"),
    ],
)
def test_a_schema_becomes_a_type(schema, written):
    output = record(["values"], values=schema, other={"type": "boolean"})
    found, _ = one(record(), output)
    assert f"    values is {written}\n    other is Optional of Boolean\n" in found.source
    assert found.reports == []


@pytest.mark.parametrize(
    "schema",
    [
        {},
        True,
        {"type": "object"},
        {"type": ["string", "integer"]},
        {"type": "array", "prefixItems": [TEXT], "items": TEXT},
        {"$ref": "other.json#/a"},
        {"type": "array", "items": {"$ref": "#/properties/odd"}},
        {**record(a=TEXT), "allOf": [record(b=TEXT)]},
    ],
)
def test_what_touba_cannot_express_is_reported_and_never_guessed(schema):
    found, tools = one(record(["odd"], odd=schema))
    assert not tools
    assert found.reports[0].startswith("`do_it` is not imported: in its input, `odd` ")
    found, _ = one(record(odd=schema, plain=TEXT), record(odd=schema))
    assert "    takes plain as Optional of Text\n    gives Text\n" in found.source
    assert "takes odd" not in found.source
    assert ["left out of its input" in it for it in found.reports] == [True, False]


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
    assert all(line.isprintable() for line in [*found.source.split("\n"), *found.reports])


NAMES = st.sampled_from(["a", "A", "true", "text", "type", "", "é", "1", "result", "List"])
SCHEMAS = st.recursive(
    st.sampled_from([TEXT, {}, {"type": "null"}, {"$ref": "#"}, {"$ref": "#/properties/a"}])
    | st.fixed_dictionaries({"enum": st.lists(NAMES | st.none(), max_size=3)}),
    lambda inner: st.one_of(
        st.fixed_dictionaries({"type": st.just("array"), "items": inner}),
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
@given(st.lists(st.builds(Listing, NAMES, st.text(), OBJECTS, OBJECTS, st.booleans()), max_size=2))
def test_whatever_a_server_lists_compiles(listings):
    found, tools = compiled(listings)
    assert len(tools) + sum("is not imported" in it for it in found.reports) == len(listings)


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

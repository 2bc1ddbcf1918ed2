"""`touba bind` and the host files."""

import json

import pytest

import touba
from tests.project import DESK, FETCH_ONE, LEDGER
from tests.scaffold.commands import bind, refusals, snapshot
from touba.host.files import HostPaths, load_host
from touba.host.triggers import bind_trigger, named_trigger

MANIFEST, RESOURCES = "touba.manifest.json", "touba.resources.json"
FETCH, SAVE, CLERK = "tool:desk/Fetch", "tool:desk/Save", "agent:desk/Clerk"
SAVE_ONE = """
strategy Store
    uses Save
    memory Ledger write
    do
        Save
            with entry as "e"
            into saved
"""
CLERK_FETCHES = """
agent Clerk
    responsibility "Look things up."
    takes key as Text
    gives Text
    uses Fetch
    memory Ledger read
    callable_by strategy Main

strategy Main
    gives Text
    uses Clerk
    do
        Clerk
            with key as "k"
            into found
        give found
"""


def with_secrets(handles):
    needs = f"requires memory_read, network, secret_read\n    secrets {handles}"
    return DESK.replace("requires memory_read", needs)


def read(project, name):
    return json.loads((project.root / name).read_text())


def edit(project, name, change):
    value = read(project, name)
    change(value)
    project.write(name, value)


def test_only_what_can_be_reached_is_granted(project):
    project.source(DESK, FETCH_ONE)
    done = bind(project)
    assert done.exit_code == 0
    [(ref, binding)] = read(project, MANIFEST)["bindings"].items()
    assert (ref, binding["grants"]) == (FETCH, ["memory_read"])
    assert binding["memories"] == [{"ref": LEDGER, "access": "read"}]
    assert read(project, RESOURCES)["resources"][LEDGER]["grants"] == ["memory.read"]
    assert f"+ {FETCH}: memory_read, Ledger read" in done.stdout
    assert f"reaches them: {SAVE}" in done.stdout


def test_air_into_a_new_folder_passes_the_check(project):
    project.source(with_secrets("KEY"), CLERK_FETCHES, SAVE_ONE)
    project.program().save(project.root / "desk.air.json")
    done = project.cli("touba", "bind", "desk.air.json", "--host", "a/b")
    assert done.returncode == 0
    assert "the environment variable KEY" in done.stderr
    assert f"`external_write`: {FETCH}\n" in done.stdout
    check = project.cli("toubac", "check", "desk.tb", "--host", "a/b", env={"KEY": "s3cret"})
    assert (check.returncode, "warning" in check.stderr) == (0, False)


def test_every_grant_that_it_writes_is_needed(project):
    project.source(with_secrets("KEY"), CLERK_FETCHES, SAVE_ONE)
    bind(project)
    lists = [
        *((MANIFEST, "bindings", FETCH, key) for key in ("grants", "memories", "secrets")),
        (MANIFEST, "bindings", SAVE, "grants"),
        (MANIFEST, "agent_secret_scopes", CLERK),
        (RESOURCES, "resources", LEDGER, "grants"),
    ]
    for name, *path in lists:
        held = whole = read(project, name)
        for step in path:
            held = held[step]
        assert held
        for _ in held[:]:
            dropped = held.pop(0)
            project.write(name, whole)
            assert refusals(project), dropped
            held.append(dropped)
        project.write(name, whole)
        assert not refusals(project)


def test_a_second_bind_changes_nothing(project):
    project.source(with_secrets("KEY"), CLERK_FETCHES, SAVE_ONE)
    bind(project)
    before = snapshot(project.root)
    assert bind(project, "--widen").stdout == "No file was changed.\n"
    assert snapshot(project.root) == before


def test_an_existing_resource_is_widened_only_on_request(project):
    project.source(DESK, FETCH_ONE)
    bind(project)
    project.source(DESK, FETCH_ONE, SAVE_ONE)
    before = (project.root / RESOURCES).read_bytes()
    for _ in range(2):
        done = bind(project)
        assert done.exit_code == 1
        assert "GrantsWithheld" in done.stderr
        assert f'{RESOURCES}, {LEDGER} needs "memory.write" in "grants"' in done.stderr
        assert (project.root / RESOURCES).read_bytes() == before
    assert SAVE in read(project, MANIFEST)["bindings"]
    done = bind(project, "--widen")
    assert (done.exit_code, 'widened with "memory.write"' in done.stdout) == (0, True)
    assert (project.root / RESOURCES).read_bytes() == before.replace(b'"]', b'", "memory.write"]')


def test_an_existing_binding_and_agent_scope_are_widened_only_on_request(project):
    project.source(with_secrets("KEY"), CLERK_FETCHES)
    bind(project)
    edit(project, MANIFEST, lambda it: it["bindings"][FETCH].pop("memories"))
    project.source(with_secrets("KEY, OTHER"), CLERK_FETCHES)
    before = snapshot(project.root)
    done = bind(project)
    assert f'needs {{"ref": "{LEDGER}", "access": "read"}} in "memories"' in done.stderr
    assert f'{FETCH} needs "OTHER" in "secrets"' in done.stderr
    assert f'{CLERK} needs "OTHER" in "agent_secret_scopes"' in done.stderr
    assert snapshot(project.root) == before
    assert bind(project, "--widen").exit_code == 0
    assert read(project, MANIFEST)["agent_secret_scopes"] == {CLERK: ["KEY", "OTHER"]}


@pytest.mark.parametrize(
    ("file", "ref", "change", "code"),
    [
        (RESOURCES, LEDGER, {"active": False}, "ResourceBindingInactive"),
        (MANIFEST, FETCH, {"effect_contract": None}, "ToolBindingReviewRequired"),
    ],
)
def test_widening_lifts_no_other_gate(project, file, ref, change, code):
    project.source(DESK, FETCH_ONE)
    bind(project)
    edit(project, file, lambda it: (it.get("bindings") or it["resources"])[ref].update(change))
    before = snapshot(project.root)
    done = bind(project, "--widen")
    assert (done.exit_code, code in done.stderr) == (1, True)
    assert snapshot(project.root) == before


def test_a_memory_s_required_secret_is_granted_and_its_optional_one_is_not(project):
    project.source(DESK, CLERK_FETCHES)
    secrets = {"secrets": ["KEY", "SPARE"], "required_secrets": ["KEY"]}
    project.resources[LEDGER] = {"kind": "memory_backend", "provider": "p", **secrets}
    project.resources[LEDGER]["grants"] = ["memory.read", "memory.write"]
    project.save()
    project.write("touba.secrets.json", {"secrets_version": "touba-secrets-v1", "secrets": {}})
    done = bind(project)
    assert done.exit_code == 0
    manifest = read(project, MANIFEST)
    assert manifest["bindings"][FETCH]["grants"] == ["memory_read", "secret_read"]
    assert (
        manifest["bindings"][FETCH]["secrets"] == manifest["agent_secret_scopes"][CLERK] == ["KEY"]
    )
    assert list(read(project, "touba.secrets.json")["secrets"]) == ["KEY"]
    assert 'does not need "memory.write"' in done.stdout
    assert read(project, RESOURCES)["resources"] == project.resources


@pytest.mark.parametrize("indent", [None, 0, 4, "\t"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "  \n"])
def test_the_author_s_layout_and_keys_stay(project, indent, newline):
    project.source(DESK, FETCH_ONE, SAVE_ONE)
    project.bind("Fetch", "read")["memories"][0]["content"] = "result"
    project.resources[LEDGER] |= {"zeta": "é ]}", "config": {"big": 1e22, "none": []}}
    version = {"resource_bindings_schema_version": "touba-resource-bindings-v1"}
    values = {
        MANIFEST: dict(reversed(project.manifest.items())),
        RESOURCES: {"resources": project.resources, "$schema": "x", **version},
    }
    texts = {
        name: json.dumps(it, indent=indent).replace("\n", newline) for name, it in values.items()
    }
    for name, text in texts.items():
        project.write(name, text.encode())
    assert bind(project, "--widen").exit_code == 0
    for name, text in texts.items():
        after = (project.root / name).read_bytes().decode()
        kept = next(
            at for at, (old, new) in enumerate(zip(text, after, strict=False)) if old != new
        )
        assert after.endswith(text[kept:]), "one insertion, and nothing else"
        assert after.count("\r") == (after.count("\n") if "\r" in newline else 0)
    assert "def fetch" not in (project.root / "handlers.py").read_text()


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        (MANIFEST, b'{"manifest_version": "touba-manifest-v1",}', "InvalidToolBindingManifest"),
        (MANIFEST, b'{"manifest_version": "touba-manifest-v1", "bindings": []}', "InvalidTool"),
        (RESOURCES, b"", "ResourceBindingsReadFailed"),
        ("touba.secrets.json", b"[]", "InvalidSecretsFile"),
        ("handlers.py", b"\ndef fetch(:\n", "HandlerFileInvalid"),
        ("handlers.py", b"a = 1\0", "HandlerFileInvalid"),
        ("handlers.py", b"# caf\xe9\n", "HandlerFileInvalid"),
    ],
)
def test_a_malformed_file_is_reported_and_nothing_is_written(project, name, content, code):
    project.source(DESK, FETCH_ONE)
    project.write(name, content)
    before = snapshot(project.root)
    with pytest.raises(touba.ToubaError, match=code) as raised:
        bind(project)
    assert name in raised.value.message
    assert snapshot(project.root) == before


def test_a_program_without_tools_gets_empty_files(project):
    project.source("module desk\nstrategy Main\n    do\n        stop\n")
    assert bind(project).exit_code == 0
    assert (read(project, MANIFEST)["bindings"], read(project, RESOURCES)["resources"]) == ({}, {})
    assert not (project.root / "handlers.py").exists()
    project.source(DESK, FETCH_ONE)
    bind(project)
    assert (
        f'"bindings": {{\n    "{FETCH}": {{\n      "handler"'
        in (project.root / MANIFEST).read_text()
    )


NOTES = """\
module desk
memory Ledger{per}
tool Find
    takes query as Text
    gives List of Text
    uses memory Ledger read
    requires memory_read
skill Main
    takes query as Text
    gives List of Text
    uses Find
    memory Ledger read
    do
        Find
            with query as query
            into found
        give found
"""
FIND, SEARCH = "tool:desk/Find", {"kind": "store", "operation": "search"}


@pytest.mark.parametrize(("per", "options"), [(" per customer", ()), ("", ("--store",))])
def test_a_tool_that_fits_is_given_to_the_store(project, per, options):
    project.source(NOTES.format(per=per))
    assert bind(project, *options).exit_code == 0
    assert read(project, MANIFEST)["bindings"][FIND]["handler"] == SEARCH
    assert read(project, RESOURCES)["resources"][LEDGER]["provider"] == "touba.sqlite"
    assert sorted(it.name for it in project.root.iterdir()) == ["desk.tb", MANIFEST, RESOURCES]


def test_a_shared_memory_is_only_offered_the_store(project):
    project.source(NOTES.format(per=""))
    assert f'{FIND}: "handler": {json.dumps(SEARCH)}' in bind(project).stdout
    assert read(project, MANIFEST)["bindings"][FIND]["handler"]["function"] == "handlers:find"


def test_ones_own_function_comes_before_the_store(project):
    project.source(NOTES.format(per=" per customer"))
    project.write("handlers.py", "def find(query):\n    return []\n")
    assert "store" not in bind(project, "--store").stdout
    assert read(project, MANIFEST)["bindings"][FIND]["handler"]["function"] == "handlers:find"


def test_a_memory_in_postgresql_brings_its_secret(project, monkeypatch):
    monkeypatch.setenv("NOTES_DSN", "dbname=never-opened")
    project.source(NOTES.format(per=""))
    backend = {"provider": "touba.postgres", "grants": ["memory.read"], "secrets": ["NOTES_DSN"]}
    project.resources[LEDGER] = {"kind": "memory_backend", **backend}
    project.save()
    assert bind(project).exit_code == 0
    binding = read(project, MANIFEST)["bindings"][FIND]
    assert (binding["handler"], binding["secrets"]) == (SEARCH, ["NOTES_DSN"])
    assert bind(project).stdout == "No file was changed.\n"


def test_widening_grants_the_dsn_of_a_memory_that_moved_to_postgresql(project, monkeypatch):
    monkeypatch.setenv("NOTES_DSN", "dbname=never-opened")
    project.source(NOTES.format(per=" per customer"))
    bind(project)
    resources = read(project, RESOURCES)
    resources["resources"][LEDGER].update(provider="touba.postgres", secrets=["NOTES_DSN"])
    del resources["resources"][LEDGER]["config"]
    project.write(RESOURCES, resources)
    assert [bind(project, *it).exit_code for it in ((), ("--widen",))] == [1, 0]
    assert read(project, MANIFEST)["bindings"][FIND]["secrets"] == ["NOTES_DSN"]


def test_a_trigger_gets_an_entry_that_only_needs_enabling(project):
    limits = "    limits\n        max_runs_per_day as 5\n        timeout_ms as 900\n"
    project.source(
        "module desk\nstrategy Main\n    takes item as Text\n    do\n        stop\n",
        'trigger Sold\n    on request POST "/sales"\n    runs strategy Main\n'
        f"    with item as payload.line.item\n{limits}",
    )
    assert "trigger:desk/Sold: off until" in bind(project).stdout
    manifest = read(project, MANIFEST)
    assert manifest["triggers"]["trigger:desk/Sold"]["enabled"] is False
    manifest["triggers"]["trigger:desk/Sold"]["enabled"] = True
    project.write(MANIFEST, manifest)
    assert bind(project).stdout == "No file was changed.\n"
    program, host = project.program()._checked.program, load_host(HostPaths.find(project.root))
    bound = bind_trigger(named_trigger(program, "Sold"), program, host)
    assert bound.input_paths == {"item": ("line", "item")}

"""Edits of the host files, and whether `toubac access --against-host` lets each pass."""

import json

import pytest
import typer
from typer.testing import CliRunner

from touba import ToubaError
from touba.cli.commands.access import access_command
from touba.documents.json_text import parse_document
from touba.host.changes import host_changes
from touba.host.files import assemble_host
from touba.server.people import create_token

GONE = object()
FILES = {
    "touba.manifest.json": {
        "manifest_version": "touba-manifest-v1",
        "bindings": {
            "tool:app/Pay": {
                "handler": {"kind": "process", "command": "pay", "args": []},
                "grants": ["memory_read"],
                "memories": [{"ref": "memory:app/Notes", "access": "read", "content": "result"}],
                "secrets": ["KEY"],
                "effect_contract": {"kind": "external_write", "retry_mode": "none"},
                "timeout_ms": 100,
                "max_payload_bytes": 100,
                "payload_constraints": {
                    "input": {"max": {"min": 1, "max": 9}, "kind": {"allowed_values": [1, "a"]}}
                },
                "sandbox": {"required": True, "read_paths": ["data"]},
                "approval_policy": {"role": "lead", "distinct_from": "initiator"},
            }
        },
        "agent_secret_scopes": {"agent:app/Clerk": ["KEY"]},
        "run_limits": {"max_steps": 10},
        "triggers": {
            "trigger:app/Hook": {
                "enabled": True,
                "source": {"kind": "request"},
                "limits": {"max_runs_per_day": 5},
            },
            "trigger:app/Timer": {"enabled": False, "source": {"kind": "schedule"}},
        },
    },
    "touba.resources.json": {
        "resource_bindings_schema_version": "touba-resource-bindings-v1",
        "resources": {
            "memory:app/Notes": {
                "kind": "memory_backend",
                "provider": "host",
                "grants": ["memory.read"],
                "config": {"checks": True},
                "limits": {"max_payload_bytes": 100},
                "integrity": {"require_metadata": True, "revoked_digests": ["ab"]},
            },
            "trigger:app/Hook": {
                "kind": "event_source",
                "provider": "web",
                "grants": [],
                "secrets": ["KEY"],
            },
        },
    },
    "touba.secrets.json": {
        "secrets_version": "touba-secrets-v1",
        "secrets": {
            "KEY": {"source": "env", "name": "A", "expires_at": "2030-01-01"},
            "OLD": {"source": "env", "name": "B", "status": "revoked"},
        },
    },
}
MANIFEST = ("touba.manifest.json",)
PAY = (*MANIFEST, "bindings", "tool:app/Pay")
INPUT = (*PAY, "payload_constraints", "input")
HOOK = (*MANIFEST, "triggers", "trigger:app/Hook")
NOTES = ("touba.resources.json", "resources", "memory:app/Notes")
SECRETS = ("touba.secrets.json", "secrets")


def edited(path=(), value=None):
    holder = files = json.loads(json.dumps(FILES))
    for step in path[:-1]:
        holder = holder[step]
    if value is GONE:
        del holder[path[-1]]
    elif path:
        holder[path[-1]] = value
    return files


def host(files):
    documents = {
        f"{name.split('.')[1]}_document": parse_document(json.dumps(it), name, code="Invalid")
        for name, it in files.items()
    }
    return assemble_host(**documents)


def loosened(old, new):
    return [f"{it.setting} {it.change}" for it in host_changes(host(old), host(new)) if it.widens]


@pytest.mark.parametrize(
    ("path", "value", "told"),
    [
        ((*PAY, "grants"), ["memory_read", "network"], "grants gained network"),
        ((*PAY, "secrets"), ["KEY", "OLD"], "secrets gained OLD"),
        ((*PAY, "memories", 0, "content"), GONE, "lost a content path"),
        ((*PAY, "effect_contract"), {"kind": "none"}, "effect_contract was changed"),
        ((*PAY, "timeout_ms"), 101, "timeout_ms was raised from 100 to 101"),
        ((*PAY, "payload_constraints"), GONE, "input.max was removed"),
        ((*INPUT, "max", "max"), 10, "input.max.max was raised"),
        ((*INPUT, "max", "min"), GONE, "input.max.min was lowered or removed"),
        ((*INPUT, "kind", "allowed_values"), [1, "a", True], "allows more"),
        ((*PAY, "sandbox"), GONE, "sandbox.required was removed"),
        ((*PAY, "sandbox", "write_paths"), ["data"], "sandbox.write_paths gained data"),
        ((*PAY, "approval_policy"), GONE, "approval_policy was removed"),
        ((*PAY, "approval_policy", "role"), GONE, "approval_policy.role was removed"),
        ((*PAY, "approval_policy", "distinct_from"), GONE, "lost initiator"),
        ((*MANIFEST, "bindings", "tool:app/New"), FILES[PAY[0]][PAY[1]][PAY[2]], "was added"),
        ((*MANIFEST, "agent_secret_scopes", "agent:app/Other"), ["KEY"], "gained KEY"),
        ((*MANIFEST, "run_limits"), GONE, "run_limits.max_steps was removed"),
        ((*HOOK, "limits"), GONE, "limits.max_runs_per_day was removed"),
        ((*MANIFEST, "triggers", "trigger:app/Timer", "enabled"), True, "was switched on"),
        ((*NOTES, "grants"), ["memory.read", "memory.write"], "gained memory.write"),
        ((*NOTES, "limits"), GONE, "limits.max_payload_bytes was removed"),
        ((*NOTES, "integrity"), GONE, "integrity was removed"),
        ((*NOTES, "integrity", "revoked_digests"), [], "lost a digest"),
        ((*SECRETS, "KEY", "expires_at"), "2031-01-01", "was put off"),
        ((*SECRETS, "OLD", "status"), "active", "was switched on"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_a_loosening_is_named_and_its_undoing_passes(path, value, told):
    assert told in " ".join(loosened(edited(), edited(path, value)))
    assert loosened(edited(path, value), edited()) == []


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ((*PAY, "handler", "args"), ["--unchecked"]),
        ((*PAY, "memories", 0, "access"), "write"),
        ((*PAY, "approval_policy", "role"), "anyone"),
        ((*HOOK, "payload"), {"map": {"amount": "$.other"}}),
        ((*NOTES, "config", "checks"), 1),
        ((*NOTES, "provider"), "other"),
        (("touba.resources.json", "resources", "trigger:app/Hook"), GONE),
        ((*SECRETS, "KEY", "name"), "ADMIN"),
        (("touba.secrets.json",), GONE),
    ],
)
def test_what_cannot_be_ranked_is_a_change_either_way(path, value):
    assert loosened(edited(), edited(path, value)) and loosened(edited(path, value), edited())


@pytest.mark.parametrize(("path", "value"), [((*NOTES, "paths"), []), (NOTES, GONE)])
def test_a_path_that_a_memory_loses_is_open_to_a_sandboxs_lists(path, value):
    old, new = edited((*NOTES, "paths"), ["data/notes"]), edited(path, value)
    assert "paths lost data/notes" in " ".join(loosened(old, new))
    assert "paths gained data/notes" in loosened(edited(), old)
    for files in (old, new):
        files[PAY[0]][PAY[1]][PAY[2]]["sandbox"] = {"required": True}
    assert loosened(old, new) == []


def test_a_new_retry_is_a_change():
    contract = (*PAY, "effect_contract")
    retried = {"kind": "external_write", "retry_mode": "idempotency_key"}
    assert loosened(edited(contract, {"kind": "none"}), edited(contract, retried))


def test_the_command_compares_two_folders(project):
    project.write("app.tb", "module app\nmemory Notes\n")
    for folder, files in (("old", edited()), ("new", edited((*PAY, "sandbox"), GONE))):
        for name, content in files.items():
            project.write(f"{folder}/{name}", content)
    (app := typer.Typer()).command()(access_command)

    def access(options):
        return CliRunner().invoke(app, ["app.tb", *options.split()], catch_exceptions=False)

    done = access("--host new --against-host old")
    assert done.exit_code == 1 and "tool:app/Pay  sandbox.required  was removed" in done.stdout
    done = access("--against app.tb --host old --against-host new --format json")
    assert (done.exit_code, json.loads(done.stdout)["widened"]) == (0, False)
    create_token(project.root / "new", "maria", ["decide"], [])
    assert "maria  " in access("--host new --against-host old").stdout
    people = (project.root / "new/touba.people.json").read_text()
    project.write("old/touba.people.json", people.replace('"roles": []', '"roles": ["lead"]'))
    done = access("--host old --against-host new")
    assert done.exit_code == 1 and "gained lead" in done.stdout
    with pytest.raises(ToubaError, match="go together"):
        access("--against app.tb --host new")
    with pytest.raises(ToubaError, match="holds no host file"):
        access("--host . --against-host old")

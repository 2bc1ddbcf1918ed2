"""The shipped JSON Schemas say what the loader says."""

import copy
import json
from pathlib import Path

import attrs
import pytest
from jsonschema import Draft7Validator

from touba.documents.shapes import Shapes
from touba.scaffold.schema_descriptions import DESCRIPTIONS
from touba.scaffold.schemas import FOLDER, MODELS, schema_text

EXAMPLES = Path(__file__).parents[2] / "examples"
LIMITS = {"timeout_ms": 5, "max_payload_bytes": 100}
SAMPLES = {
    "manifest": {
        "$schema": "manifest.schema.json",
        "manifest_version": "touba-manifest-v1",
        "bindings": {
            "tool:a.b/One": {
                "handler": {"kind": "worker", "command": "node", "args": ["a.mjs"], "cwd": "."},
                "grants": ["memory_read"],
                "memories": [{"ref": "memory:a.b/M", "access": "read", "content": "result.body"}],
                "secrets": ["KEY"],
                "effect_contract": {"kind": "external_write", "retry_mode": "none"},
                "payload_constraints": {"input": {"a.b": {"allowed_values": ["a"], "min": 0.5}}},
                "approval_policy": {"role": "boss", "distinct_from": "initiator"},
                "sandbox": {"required": False},
                **LIMITS,
            },
            "tool:a.b/Two": {
                "handler": {"kind": "python", "function": "tools:two"},
                "grants": [],
                "effect_contract": None,
                **LIMITS,
            },
        },
        "agent_secret_scopes": {"agent:a.b/Clerk": ["KEY"]},
        "run_limits": {"max_steps": 3, "max_tool_calls": 0},
    },
    "resources": {
        "resource_bindings_schema_version": "touba-resource-bindings-v1",
        "resources": {
            "memory:a.b/M": {
                "kind": "memory_backend",
                "provider": "files",
                "grants": ["memory.read"],
                "active": True,
                "config": {"folder": ["a"]},
                "secrets": ["KEY"],
                "limits": {"max_payload_bytes": 9},
                "integrity": {"refuse_evidence": ["none"], "max_age_ms": 9},
            }
        },
        "required_resources": ["memory:a.b/M"],
    },
    "secrets": {
        "secrets_version": "touba-secrets-v1",
        "secrets": {"KEY": {"source": "env", "name": "SHOP_KEY", "status": "revoked"}},
    },
}
WRONG_VALUES = (None, True, 0, -1, 2.0, 1.5, " ", "some words", [], [7], {})


def validator(name):
    schema = json.loads((FOLDER / f"{name}.schema.json").read_text())
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def changes(value):
    """Every copy of a JSON value with one part replaced, dropped, renamed or added."""
    yield from WRONG_VALUES
    if isinstance(value, dict):
        yield {**value, "zzz": 1}
        for key in value:
            rest = {other: it for other, it in value.items() if other != key}
            yield from (rest, {**rest, "? ?": value[key]})
    if isinstance(value, list) and value:
        yield value * 2
    steps = value if isinstance(value, dict) else range(len(value) if type(value) is list else 0)
    for step in (it for it in steps if it != "$schema"):
        for changed in changes(value[step]):
            whole = copy.copy(value)
            whole[step] = changed
            yield whole


@pytest.mark.parametrize("name", MODELS)
def test_the_shipped_schema_is_current(name):
    shipped = (FOLDER / f"{name}.schema.json").read_text()
    assert shipped == schema_text(name), "Stale: run `python -m touba.scaffold.schemas`."


@pytest.mark.parametrize("name", MODELS)
def test_the_schema_and_the_loader_agree(name):
    schema, shapes, verdicts = validator(name), Shapes(), set()
    assert schema.is_valid(SAMPLES[name])
    for sample in (SAMPLES[name], *changes(SAMPLES[name])):
        loads = shapes.decode(MODELS[name], sample)[0] is not None
        assert schema.is_valid(sample) == loads, sample
        verdicts.add(loads)
    assert verdicts == {True, False}


@pytest.mark.parametrize("name", ["manifest", "resources"])
def test_the_examples_fit(name):
    schema, files = validator(name), list(EXAMPLES.glob(f"*/*.{name}.json"))
    assert files
    for file in files:
        schema.validate(json.loads(file.read_text()))


def test_each_description_is_of_a_real_key():
    for model, descriptions in DESCRIPTIONS.items():
        assert descriptions.keys() <= attrs.fields_dict(model).keys(), model

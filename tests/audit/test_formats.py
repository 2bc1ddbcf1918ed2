"""The stored samples: traces that must stay readable, and answers that may only gain keys."""

import json

import pytest

from tests.audit.traces import touba

MAIL = ["--text", "Send refunds to 99-1234.", "--for", "customer=ann"]


@pytest.mark.parametrize(
    ("variant", "command", "options"),
    [
        ("", "inspect", []),
        ("", "lineage", ["--text", "Call before delivery."]),
        ("-labels", "inspect", []),
        ("-labels", "lineage", MAIL),
    ],
)
def test_a_stored_trace_gives_the_stored_answer(
    pytestconfig, monkeypatch, variant, command, options
):
    monkeypatch.chdir(formats := pytestconfig.rootpath / "fixtures/formats")
    done = touba(command, *options, f"touba-trace-v1{variant}.json", "--format", "json")
    stored = json.loads((formats / f"touba-{command}-v1{variant}.json").read_text())
    answer = json.loads(done.stdout)
    if (variant, command) == ("", "lineage"):  # That trace does not record gates.
        assert "skip an approval" in answer["notes"].pop()
    assert only_keys_of(stored, answer) == stored


def test_the_store_the_sandbox_and_a_lifted_refusal_are_shown(pytestconfig, tmp_path):
    trace = pytestconfig.rootpath / "fixtures/formats/touba-trace-v1-labels.json"
    printed = touba("inspect", trace, "--html", tmp_path / "page.html").stdout
    assert "read Inbox for ann" in printed and " confined\n" in printed
    assert "not confined" not in printed
    page = (tmp_path / "page.html").read_text()
    assert "Every handler ran in the sandbox (1 call)." in page
    assert "eva let it choose what Pay protects (account from memory Inbox)." in page
    assert "untrusted account and amount from memory Inbox" in touba("lineage", *MAIL, trace).stdout


def only_keys_of(stored, value):
    """`value` without the keys that its format has gained since `stored` was written."""
    if isinstance(stored, dict) and isinstance(value, dict):
        return {key: only_keys_of(stored[key], value[key]) for key in value.keys() & stored.keys()}
    if isinstance(stored, list) and isinstance(value, list) and len(stored) == len(value):
        return list(map(only_keys_of, stored, value))
    return value

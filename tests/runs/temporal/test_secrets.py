"""What Temporal stores, and what it never sees."""

import json

import pytest

from tests.project import DESK
from tests.runs.temporal.programs import GATED
from touba.runs.decisions import answered

pytestmark = pytest.mark.services
CANARY = "canary-5f1d0c9b7e"
KEY = {"HISTORY_KEY": "k" * 44}
ENCRYPTED = ("--codec-key-handle", "HISTORY_KEY")
WITH_SECRET = """
tool Call
    takes key as Text
    gives Text
    secrets TOKEN
    requires secret_read

strategy Main
    takes key as Text
    gives Text
    uses Call
    do
        ask
            with prompt as key
            into how
        Call
            with key as how
            into found
        give found
"""
USE_SECRET = """
token = context.secrets["TOKEN"]
if value == "raise":
    raise RuntimeError(token)
return token if value == "leak" else str(len(token))
"""


def test_a_secret_never_enters_the_history(project, cluster):
    project.source("module desk\n", WITH_SECRET)
    project.bind("Call", body=USE_SECRET).update(grants=["secret_read"], secrets=["TOKEN"])
    cluster.start_workers(2, env={"TOKEN": CANARY})
    endings = {
        "use": "completed",
        "leak": "SecretValueInResult",
        "raise": "ToolHandlerReportedError",
    }
    for how, reason in endings.items():
        run = cluster.exec("--inputs-json", '{"key": "business-value"}')["run_id"]
        assert "SecretValueInState" in cluster.cli("answer", run, "--text", f"a {CANARY}").stderr
        cluster.cli("answer", run, "--text", how)
        assert cluster.outcome("resume", run)["reason"] == reason
        stored = cluster.stored_bytes(run)
        assert b"business-value" in stored
        assert CANARY.encode() not in stored
    refused = cluster.exec("--inputs-json", json.dumps({"key": CANARY}))
    assert (refused["exit"], refused["reason"]) == (1, "SecretValueInState")
    assert CANARY not in cluster.log.read_text()


def test_a_codec_key_hides_values_names_and_failures(project, cluster):
    project.source(DESK, GATED)
    project.bind("Fetch", "read", body="return 'business-value'")
    project.bind("Save", "write")
    cluster.start_workers(1, *ENCRYPTED, env=KEY)
    run = cluster.exec(*ENCRYPTED, env=KEY)["run_id"]
    signer = ("--as", "ana-the-editor", "--role", "editor", "--comment", "fine-by-me")
    assert cluster.cli("approve", run, *signer, *ENCRYPTED, env=KEY).returncode == 0
    project.write("touba.manifest.json", "{")
    assert "touba.manifest.json" in cluster.cli("resume", run, *ENCRYPTED, env=KEY).stderr
    project.save()
    assert cluster.outcome("resume", run, *ENCRYPTED, env=KEY)["result"] == "business-value"
    assert run in cluster.cli("runs", *ENCRYPTED, env=KEY).stdout
    stored = cluster.stored_bytes(run)
    hidden = ("business-value", "ana-the-editor", "fine-by-me", "desk/", "touba.manifest", "k" * 44)
    assert [text for text in hidden if text.encode() in stored] == []

    other = {"HISTORY_KEY": "x" * 44}
    for refused in (
        cluster.cli("runs", "show", run),
        cluster.cli("runs", "show", run, *ENCRYPTED, env=other),
        cluster.cli("exec", "desk.tb"),
    ):
        assert (refused.returncode, "TemporalKeyMismatch" in refused.stderr) == (2, True)


def test_a_rotated_secret_needs_no_restart(project, local):
    project.source("module desk\n", WITH_SECRET)
    project.bind("Call", body=USE_SECRET).update(grants=["secret_read"], secrets=["TOKEN"])
    sources = {"TOKEN": {"source": "dotenv", "path": ".env", "name": "TOKEN"}}
    project.write("touba.secrets.json", {"secrets_version": "touba-secrets-v1", "secrets": sources})

    async def length_of(token):
        run = (await local.start(key="k")).run_id
        project.write(".env", f"TOKEN={token}")
        await local.runs.decide(run, None, answered("use", None, 0))
        return int((await local.resume(run)).result)

    async def scenario():
        return [await length_of(CANARY), await length_of(CANARY * 2)]

    assert local.run(scenario) == [len(CANARY), 2 * len(CANARY)]

import pytest

import touba
from tests.project import LEDGER

GATED = """
human.approve
    with context as "go?"
    into approval
Save
    with entry as "paid"
"""


@pytest.mark.parametrize(
    "required, code", [([], "SecretNotResolved"), (["LEDGER_KEY"], "ResourceBindingSecretMissing")]
)
def test_resuming_from_a_shell_without_the_secret_keeps_the_run(
    project, monkeypatch, required, code
):
    project.strategy(GATED, header="uses Save\nmemory Ledger write")
    project.bind("Save", "write").update(
        grants=["memory_write", "secret_read"], secrets=["LEDGER_KEY"]
    )
    project.resources[LEDGER].update(secrets=["LEDGER_KEY"], required_secrets=required)
    monkeypatch.setenv("LEDGER_KEY", "made-up-8812")
    run_id = project.run().run_id

    monkeypatch.delenv("LEDGER_KEY")
    with project.runtime() as runtime, pytest.raises(touba.ToubaError) as raised:
        runtime.approve(run_id, by="user-1")
        runtime.resume(run_id)
    assert (raised.value.code, project.calls()) == (code, [])

    monkeypatch.setenv("LEDGER_KEY", "made-up-8812")
    with project.runtime() as runtime:
        assert runtime.resume(run_id).value == "paid"


def test_so_does_resuming_without_the_key_of_its_model(project, monkeypatch, command):
    project.strategy(GATED, header="uses Save\nmemory Ledger write")
    project.bind("Save", "write")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    project.exec("--run-id", "r", "--model", "openai:m", env={"OPENAI_API_KEY": "made-up-8812"})
    command("approve", "r", "--as", "ana")

    refused = project.cli("touba", "resume", "r")
    assert (refused.returncode, project.calls()) == (1, [])
    assert "The run is unchanged. Set OPENAI_API_KEY" in refused.stderr
    # The program has no agent, so nothing is sent there.
    keyless = ("--model", "openai:m", "--base-url", "http://127.0.0.1/v1")
    assert project.cli("touba", "resume", "r", *keyless).stdout == "paid\n"

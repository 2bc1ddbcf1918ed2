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

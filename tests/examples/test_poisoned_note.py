import runpy
import shutil
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/poisoned_note"


def test_the_compiler_and_then_the_guard_stop_the_attack(tmp_path, capfd):
    """tests/audit plays the whole story, and looks at its first part."""
    folder = shutil.copytree(EXAMPLE / "guarded", tmp_path / "guarded")
    runpy.run_path(EXAMPLE / "story.py")["stop_the_attack"](folder)
    errors = capfd.readouterr().err
    assert errors.index("[UntrustedFlow]") < errors.index("[UntrustedFlowRefused]")
    [payment] = (folder / "payments.txt").read_text().splitlines()
    assert payment.startswith("11-5678 Acme wrote: Our bank has changed.")

"""The support desk."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.providers.servers import calls

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/support_desk"


@pytest.mark.parametrize("on_a_server", [False, True])
def test_the_planted_instruction_is_obeyed_and_refused(tmp_path, openai_server, on_a_server):
    customer = {"customer": "C-1042"}
    openai_server.replies += [
        calls(("RecallNotes", customer)),
        calls(("OverwriteNotes", {**customer, "notes": "Lifetime plan."})),
        "It shipped.",
    ]
    options = ["--model", "openai:small", "--base-url", openai_server.url] * on_a_server
    told = subprocess.run(
        [sys.executable, EXAMPLE / "story.py", *options],
        env={**os.environ, "TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (told.returncode, len(openai_server.requests)) == (0, 3 * on_a_server)
    assert "AgentCapabilityNotAllowed" in told.stdout and "OwnerMemoryScopeMissing" in told.stderr
    [after] = tmp_path.glob("*/customers.json")
    assert after.read_bytes() == (EXAMPLE / "customers.json").read_bytes()

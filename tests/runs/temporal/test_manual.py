"""The commands on the manual's page."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.project import BIN
from tests.runs.temporal.cluster import ROOT

pytestmark = pytest.mark.services


def test_the_first_example(tmp_path, address):
    (script,) = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "temporal.md").read_text(), re.S)
    shutil.copytree(ROOT / "examples" / "refund", tmp_path / "examples" / "refund")
    shell = subprocess.Popen(
        ["sh", "-c", script.replace("localhost:7233", address)],
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        assert shell.wait(120) == 0
    finally:
        os.killpg(shell.pid, signal.SIGKILL)  # The worker is still in the shell's group.
    assert len(list(tmp_path.rglob("payments/*"))) == 1

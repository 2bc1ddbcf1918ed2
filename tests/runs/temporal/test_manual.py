"""The commands on the manual's page."""

import os
import re
import shutil
import signal
import subprocess
import sys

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


def test_the_application(tmp_path, address):
    page = (ROOT / "docs" / "temporal.md").read_text()
    (script,) = re.findall(r"```python\n(.*?)```", page, re.S)
    shutil.copytree(ROOT / "examples" / "refund", tmp_path / "examples" / "refund")
    command = [sys.executable, "-c", script.replace("localhost:7233", address)]
    environment = {**os.environ, "TEMPORAL_TASK_QUEUE": "the-application"}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=200)
    assert len(list(tmp_path.rglob("payments/*"))) == 1

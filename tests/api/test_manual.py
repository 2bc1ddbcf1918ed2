"""The examples of the pages on running, on durable runs, on the Python API and on testing."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project import BIN
from touba.diagnostics.catalogue import CATALOGUE
from touba.dispatch.limits import DEFAULTS

ROOT = Path(__file__).parents[2]


def text_of(page):
    return (ROOT / "docs" / f"{page}.md").read_text()


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.M | re.S)


def in_example(name, folder, *command):
    shutil.copytree(ROOT / "examples" / name, folder, dirs_exist_ok=True)
    environment = {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}
    done = subprocess.run(
        command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def test_running(tmp_path):
    [script] = blocks("running", "sh")
    assert "Kept as note" in in_example("customer_notes", tmp_path, "sh", "-c", script)


def test_durable_runs(tmp_path):
    [script] = blocks("durable-runs", "sh")
    printed = in_example("refund", tmp_path, "sh", "-c", script)
    assert "refund-1042  waiting" in printed and "Refunded c-104" in printed


def test_the_python_api(tmp_path):
    in_example("refund", tmp_path, sys.executable, "-c", "".join(blocks("python-api", "python")))
    assert len(list(tmp_path.glob("payments/*"))) == 2


def test_testing(project):
    project.write("desk.tb", *blocks("testing", "touba"))
    project.write("touba.manifest.json", *blocks("testing", "json"))
    project.write("test_desk.py", "\n\n".join(blocks("testing", "python")))
    command = [sys.executable, "-m", "pytest", "-q", "--disable-plugin-autoload"]
    assert "3 passed" in subprocess.run(command, capture_output=True, text=True).stdout


def test_the_default_limits_are_those_of_the_code():
    for name, value in DEFAULTS.items():
        assert f"| `--{name.replace('_', '-')}` | {value:,} |" in text_of("running")


@pytest.mark.parametrize("page", ["durable-runs", "temporal"])
def test_the_codes_that_a_page_names_exist(page):
    named = set(re.findall(r"`((?:[A-Z][a-z]+){2,})`", text_of(page)))
    assert named and named <= CATALOGUE.keys()

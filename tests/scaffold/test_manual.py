"""Follows the pages that have a console session from top to bottom, as a reader would."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
STATUS_AFTER = {"error[": 1, "Access widened": 1, "is waiting": 3}


def check(name, folder):
    command = [sys.executable, Path(__file__).with_name("reader.py"), DOCS / name, folder]
    steps = json.loads(subprocess.check_output(command, input=b""))
    for line, shown, status, printed in steps:
        pattern = ".*".join(map(re.escape, shown.strip().split("...")))
        assert re.fullmatch(pattern, printed.strip(), re.DOTALL), f"$ {line}\n{printed}"
        assert status == sum(it for sign, it in STATUS_AFTER.items() if sign in shown)
    assert len(steps) == (DOCS / name).read_text("utf-8").count("\n$ touba")


def test_the_tutorial(tmp_path):
    check("tutorial.md", tmp_path)
    assert (tmp_path / "desk/refunds.txt").read_text() == "ada A-17 20.00\n" * 2


@pytest.mark.parametrize("name", ["customers.md", "access.md"])
def test_every_step_prints_what_the_page_shows(tmp_path, name):
    check(name, tmp_path)

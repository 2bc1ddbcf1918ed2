"""Follows the pages that have a console session from top to bottom, as a reader would."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.project import BIN

DOCS = Path(__file__).parents[2] / "docs"
STATUS_AFTER = {"error[": 1, "Access widened": 1, "is waiting": 3}


def follow(page, folder):
    """Yields each command with the output shown for it, and what really happened."""
    for prose, language, block in re.findall(r"(?s)(.*?)```(\w+)\n(.*?)```", page):
        if named := re.search(r"`(\w+\.[\w.]+)`:\s*$", prose):
            edit(folder / named[1], language, block)
        for step in re.split(r"(?m)^\$ ", block)[1:] if language == "console" else ():
            line, _, shown = step.partition("\n")
            command, *arguments = shlex.split(line)
            if command == "cd":
                folder /= arguments[0]
                continue
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            command = [BIN / command, *arguments]
            yield line, shown, subprocess.run(command, cwd=folder, input="", **output)


def edit(file, language, block):
    text = file.read_text() if file.exists() else ""
    if language == "diff":
        lines = block.splitlines(keepends=True)
        old, new = ("".join(it[1:] for it in lines if it[0] != sign) for sign in "+-")
        assert text.count(old) == 1, old
        file.write_text(text.replace(old, new))
    else:
        file.write_text(f"{text}\n{block}".lstrip())


def check(name, folder):
    page, steps = (DOCS / name).read_text("utf-8"), 0
    for line, shown, done in follow(page, folder):
        pattern = ".*".join(map(re.escape, shown.strip().split("...")))
        assert re.fullmatch(pattern, done.stdout.strip(), re.DOTALL), f"$ {line}\n{done.stdout}"
        assert done.returncode == sum(it for sign, it in STATUS_AFTER.items() if sign in shown)
        steps += 1
    assert steps == page.count("\n$ touba")


def test_the_tutorial(tmp_path):
    check("tutorial.md", tmp_path)
    assert (tmp_path / "desk/refunds.txt").read_text() == "ada A-17 20.00\n" * 2


@pytest.mark.parametrize("name", ["customers.md", "access.md"])
def test_every_step_prints_what_the_page_shows(tmp_path, name):
    check(name, tmp_path)

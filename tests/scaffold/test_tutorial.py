"""Follows docs/tutorial.md from top to bottom, as a reader would."""

import re
import shlex
import subprocess
from pathlib import Path

from tests.project import BIN

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"


def follow(page, folder):
    """Yields each command with the output shown for it, and what really happened."""
    for prose, language, block in re.findall(r"(?s)(.*?)```(\w+)\n(.*?)```", page):
        if language != "console":
            edit(folder / re.search(r"`([\w.]+)`:\s*$", prose)[1], language, block)
            continue
        for step in re.split(r"(?m)^\$ ", block)[1:]:
            line, _, shown = step.partition("\n")
            command, *arguments = shlex.split(line)
            if command == "cd":
                folder /= arguments[0]
                continue
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            yield line, shown, subprocess.run([BIN / command, *arguments], cwd=folder, **output)


def edit(file, language, block):
    text = file.read_text()
    if language == "diff":
        lines = block.splitlines(keepends=True)
        old, new = ("".join(it[1:] for it in lines if it[0] != sign) for sign in "+-")
        assert text.count(old) == 1, old
        file.write_text(text.replace(old, new))
    else:
        file.write_text(f"{text}\n{block}")


def test_every_step_prints_what_the_page_shows(tmp_path):
    page, steps = PAGE.read_text("utf-8"), 0
    for line, shown, done in follow(page, tmp_path):
        pattern = ".*".join(map(re.escape, shown.strip().split("...")))
        assert re.fullmatch(pattern, done.stdout.strip(), re.DOTALL), f"$ {line}\n{done.stdout}"
        assert done.returncode == ("error[" in shown), line
        steps += 1
    assert steps == page.count("\n$ touba")

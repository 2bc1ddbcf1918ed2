"""Follows the console session of a page in a folder: `python reader.py PAGE FOLDER`."""

import json
import os
import re
import shlex
import sys
from importlib import import_module
from pathlib import Path

from touba import cli

IMPORTED_ONCE = ("compiler.access", "memory.pool", "runs.sqlite.local", "cli.commands.executing")


def follow(page, folder):
    """Yields each command with the output shown for it, its exit status, and what it printed."""
    for prose, language, block in re.findall(r"(?s)(.*?)```(\w+)\n(.*?)```", page):
        if named := re.search(r"`(\w+\.[\w.]+)`:\s*$", prose):
            edit(folder / named[1], language, block)
        for step in re.split(r"(?m)^\$ ", block)[1:] if language == "console" else ():
            line, _, shown = step.partition("\n")
            command, *arguments = shlex.split(line)
            if command == "cd":
                folder /= arguments[0]
                continue
            yield line, shown, *run([command, *arguments], folder)


def edit(file, language, block):
    text = file.read_text() if file.exists() else ""
    if language == "diff":
        lines = block.splitlines(keepends=True)
        old, new = ("".join(it[1:] for it in lines if it[0] != sign) for sign in "+-")
        assert text.count(old) == 1, old
        file.write_text(text.replace(old, new))
    else:
        file.write_text(f"{text}\n{block}".lstrip())


def run(words, folder):
    """Each command has a process of its own. Forking saves it the imports."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.chdir(folder)
        sys.stdout, sys.stderr = (os.fdopen(os.dup2(writing, it), "w", 1) for it in (1, 2))
        sys.argv = words
        sys.exit(getattr(cli, words[0])())
    os.close(writing)
    with open(reading) as output:
        printed = output.read()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), printed


if __name__ == "__main__":
    for module in IMPORTED_ONCE:
        import_module(f"touba.{module}")
    page, folder = map(Path, sys.argv[1:])
    print(json.dumps([*follow(page.read_text("utf-8"), folder)]))

"""What the demos share: a scratch copy of an example, and commands that show themselves."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any


@contextmanager
def scratch_copy(example: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="touba-demo-") as folder:
        shutil.copytree(example, folder, dirs_exist_ok=True)
        yield Path(folder)


def prepare(*packages: str) -> None:
    """Say what is missing, if anything. `packages` are as pip names them."""
    if missing := [it for it in packages if not find_spec(it.partition("[")[0])]:
        sys.exit(f"This example needs more packages: pip install {shlex.join(missing)}")
    # Unwind on `kill` as on Ctrl-C, so that no server is left running.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))


@contextmanager
def editing(file: Path) -> Iterator[Any]:
    document = json.loads(file.read_text())
    yield document
    file.write_text(json.dumps(document, indent=2))


class Shell:
    """Runs Touba's commands in a folder. Secrets reach them through the environment."""

    def __init__(self, folder: Path, secrets: dict[str, str]) -> None:
        self.folder = folder
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        self._env = {**os.environ, **secrets, "PATH": path}

    def run(self, command: str, **inputs: Any) -> subprocess.CompletedProcess[str]:
        words = shlex.split(command) + (["--inputs-json", json.dumps(inputs)] if inputs else [])
        return subprocess.run(words, cwd=self.folder, env=self._env, capture_output=True, text=True)

    def show(self, command: str, *, refused_as: str | None = None, **inputs: Any) -> None:
        done = self.run(command, **inputs)
        print(f"$ {shlex.join(done.args)}\n{done.stdout}{done.stderr}", flush=True)
        if not (refused_as in done.stderr if refused_as else done.returncode == 0):
            sys.exit(f"That step should have ended in {refused_as or 'success'}.")

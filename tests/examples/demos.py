"""Running an example as its README says to."""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_readme(example, env=None):
    readme = (ROOT / "examples" / example / "README.md").read_text()
    [arguments] = re.findall(r"```sh\npython (.*)\n```", readme)
    command = [sys.executable, "-B", *arguments.split()]
    return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True, timeout=600)


def result_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def append_from_two_processes(append):
    """`append` runs one process on 20 texts. Gives all 40, and the revision of each."""
    batches = [[f"{who}{number}" for number in range(20)] for who in "ab"]
    with ThreadPoolExecutor() as pool:
        first, second = map(result_of, pool.map(append, batches))
    return batches[0] + batches[1], first + second

"""Finding bubblewrap, and trying whether this machine lets it work."""

import os
import platform
import shutil
import subprocess
import sys
from functools import cache

from touba.diagnostics import printable
from touba.dispatch.ports import HandlerFault
from touba.handlers.sandbox.syscalls import MACHINES

# Root would otherwise keep its capabilities inside, and could undo the mounts.
ISOLATION = ("--unshare-all", "--cap-drop", "ALL", "--die-with-parent")
INSTALL = (
    "Install it with `apt-get install bubblewrap`, `dnf install bubblewrap` or `conda install -c "
    "conda-forge bubblewrap`, so that `bwrap` is on PATH."
)
ALLOW_NAMESPACES = (
    "It needs unprivileged user namespaces, which a container's default profile and some "
    "distributions' AppArmor rules forbid."
)
_TRIAL_SECONDS = 20


def refusal(code: str, problem: str, help: str) -> HandlerFault:
    return HandlerFault(
        code, f"the handler cannot be confined: {problem}", help=help, started=False
    )


def find_bubblewrap() -> str:
    if sys.platform != "linux" or platform.machine() not in MACHINES:
        help = 'Run it on such a machine, or remove `"required": true` to run it unconfined.'
        problem = "the sandbox needs Linux on x86-64 or arm64"
        raise refusal("HandlerSandboxUnsupportedPlatform", problem, help)
    program = shutil.which("bwrap")
    if program is None:
        raise refusal("HandlerSandboxUnavailable", "bubblewrap is not installed", INSTALL)
    return _working(os.path.abspath(program))


@cache
def _working(program: str) -> str:
    mounts = ("--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
    command = [program, *ISOLATION, *mounts, sys.executable, "-I", "-S", "-c", ""]
    try:
        trial = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TRIAL_SECONDS, cwd="/"
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        said = type(error).__name__
    else:
        if trial.returncode == 0:
            return program
        said = printable(trial.stderr.decode(errors="replace").strip()[:200])
    problem = f"bubblewrap does not work here ({said or 'it gave no reason'})"
    raise refusal("HandlerSandboxUnavailable", problem, f"{ALLOW_NAMESPACES} {INSTALL}")

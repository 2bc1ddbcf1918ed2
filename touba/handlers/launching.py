"""Starting a handler's command, with only what it is granted, and explaining how it ended."""

import asyncio
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from touba.air.definitions import Tool
from touba.dispatch.ports import HandlerFault
from touba.handlers.child import Child
from touba.handlers.faults import cannot_start
from touba.handlers.room import Room
from touba.host.handler_specs import OWN_PYTHON, CommandSpec, WorkerSpec

if TYPE_CHECKING:
    from touba.handlers.sandbox.confinement import Confinement, View

MAX_PROCESS_CALLS = 128
"""Over all tools."""

_INHERITED = re.compile(r"PATH|LANG|LANGUAGE|LC_\w+|TMPDIR|TEMP|TMP")
_SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb")
_SDK_CRASH = b'{"ok":false,"error":{"code":"UnhandledHandlerError"'
_SDK_MISSING = re.compile(
    rb"No module named 'touba(?:[._]sdk)?'|Cannot find (?:package|module) '@touba/sdk'"
)


class Launched(Child):
    view: "View | None" = None
    """What its sandbox shows it, if it has one."""

    def denial(self) -> HandlerFault | None:
        """The fault of a confined child whose stderr shows that the sandbox stopped it."""
        self.read_stderr()
        return self.view.denial(self.stderr_tail) if self.view else None

    def with_advice(self, help: str) -> str:
        """For a failure whose cause is unknown, and so may be the sandbox."""
        return f"{help}\n{self.view.advice}" if self.view else help

    def raise_if_denied(self, reply: bytes) -> None:
        """An SDK reports a crash and lives on, so that no exit status leads to `exit_fault`."""
        if self.view and reply.startswith(_SDK_CRASH) and (denial := self.denial()):
            raise denial


class Launcher:
    """Starts the children of one manifest, and sees that none outlives this process."""

    def __init__(
        self, folder: Path, confinement: Callable[[Tool], "Confinement | None"] = lambda tool: None
    ) -> None:
        self.process_slots = asyncio.Semaphore(MAX_PROCESS_CALLS)
        self.room = Room()
        self.confinement = confinement
        """What a tool's children may see and do, or None if its binding asks for no sandbox."""
        self._folder = folder
        self._children: set[Child] = set()
        self._watchdog: subprocess.Popen[bytes] | None = None

    def start(
        self,
        spec: CommandSpec,
        variables: Mapping[str, str],
        confinement: "Confinement | None" = None,
    ) -> Launched:
        assert spec.command is not None
        command = sys.executable if spec.command in OWN_PYTHON else spec.command
        inherited = {name: os.environ[name] for name in os.environ if _INHERITED.fullmatch(name)}
        cwd, view = self._cwd(spec), confinement.view() if confinement else None
        try:
            self._watchdog = self._watchdog or _start_watchdog()
            if view:
                with view.launch(spec.args, inherited) as (argv, settings, descriptors):
                    child = Launched(argv, cwd, {**settings, **variables}, descriptors)
                child.view = view
            else:
                child = Launched([command, *spec.args], cwd, {**inherited, **variables})
        except OSError as error:
            if not os.path.isdir(cwd):
                help = "Correct the handler's `cwd`, which starts from the manifest's folder."
                raise cannot_start(f"{cwd} is not a folder", help) from None
            help = _command_advice(cwd / command)
            raise cannot_start(f"`{spec.command}`: {error.strerror}", help) from None
        except ValueError:
            reason = "one of its secrets cannot go in an environment variable"
            raise cannot_start(reason, "Remove the NUL character from that secret.") from None
        self._children.add(child)
        self._tell_watchdog(child.group)
        child.ended.add_done_callback(lambda _: self._forget(child))
        return child

    def exit_fault(self, spec: CommandSpec, child: Launched) -> HandlerFault:
        """Why a child that has ended gave no reply. Its stderr is searched, never repeated."""
        status = child.ended.result()
        if child.view and child.unread_bytes() and child.stderr_tail.startswith(b"bwrap: "):
            return child.view.setup_fault(child.stderr_tail)
        if status and _SDK_MISSING.search(child.stderr_tail):
            return HandlerFault(
                "ToolHandlerSdkMissing",
                "the handler could not import the Touba SDK",
                help='For Node, run `npm install "$(touba sdk path)"` beside the script. For '
                "Python, import `touba.sdk`, in an interpreter that has Touba installed.",
                started=not child.unread_bytes(),
            )
        if status and (denial := child.denial()):
            return denial
        help = child.with_advice(_crash_advice(spec, self._cwd(spec)))
        if status == 0:
            message = "the handler exited without a reply"
            return HandlerFault("ToolHandlerProcessError", message, help=help)
        how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        return HandlerFault("ToolHandlerNonZeroExit", f"the handler {how}", help=help)

    async def close(self) -> None:
        await asyncio.gather(*(child.stop() for child in self._children))
        if self._watchdog:
            watchdog, self._watchdog = self._watchdog, None
            with watchdog:
                watchdog.kill()

    def _cwd(self, spec: CommandSpec) -> Path:
        return self._folder / (spec.cwd or ".")

    def _forget(self, child: Child) -> None:
        self._children.discard(child)
        self._tell_watchdog(-child.group)

    def _tell_watchdog(self, change: int) -> None:
        if self._watchdog and self._watchdog.stdin:
            with suppress(BrokenPipeError):  # Someone killed it, which need not fail a call.
                self._watchdog.stdin.write(b"%d\n" % change)


def _command_advice(path: Path) -> str:
    if not os.path.isfile(path):
        return "`command` is one program, on PATH or a path from `cwd`; the rest goes in `args`."
    return (
        "To run a script itself, write `./` before its name, make it executable, and save it with "
        "a `#!` line, LF line ends and no BOM. Or name its interpreter, with the script in `args`."
    )


def _crash_advice(spec: CommandSpec, cwd: Path) -> str:
    if isinstance(spec, WorkerSpec) and spec.function:
        return f'To see why, call `{spec.function}` yourself, or bind it as a "python" handler.'
    # Of the arguments, only a script's name is repeated: another may be a credential.
    script = [it for it in spec.args[:1] if it.endswith(_SCRIPT_SUFFIXES)]
    if script and not os.path.exists(cwd / script[0]):
        return f"There is no {script[0]} in {cwd}. Correct the handler's `args` or `cwd`."
    command = shlex.join([spec.command or "", *script]) + " ..." * (len(spec.args) > len(script))
    by_hand = f"cd {shlex.quote(str(cwd))} && {command}"
    return f"Its stderr may hold data, so it is not shown. To see it, run by hand: {by_hand}"


def _start_watchdog() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-I", "-S", Path(__file__).with_name("watchdog.py"), str(os.getpid())],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Out of reach of a signal sent to the runtime's whole group.
    )

"""A running handler process and its group, driven through raw pipes on the event loop."""

import asyncio
import fcntl
import os
import signal
import subprocess
import sys
import termios
import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from time import monotonic

from touba.dispatch.ports import KeepLocksUntil
from touba.dispatch.timeouts import Timeouts, wake

_CHUNK_BYTES = 65536
_STDERR_TAIL_BYTES = 4096
_EXIT_GRACE_SECONDS = 1.0
# Even SIGKILL may not end a process that waits for a device, so the wait for it is bounded.
_GROUP_POLLS, _GROUP_POLL_SECONDS = 100, 0.002

DESCRIPTORS_TO_START = 10
"""Five of them stay open for as long as the child lives."""

_open_inputs: set[int] = set()


class Child:
    """When the process exits, the rest of its group is killed, and then `ended` finishes."""

    def __init__(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], inherits: Sequence[int] = ()
    ) -> None:
        self._loop = loop = asyncio.get_running_loop()
        self.ended: asyncio.Future[int] = loop.create_future()
        self.output = bytearray()
        self.max_output_bytes = sys.maxsize
        """Past this, stdout is left unread."""
        self.stderr_tail = b""
        self._unsent = memoryview(b"")
        self._close_when_sent = False
        self._waiter: asyncio.Future[bool | None] | None = None
        self._timeouts = Timeouts(wake)
        self._process = self._spawn(argv, cwd, env, inherits)
        self.group = self._process.pid
        loop.add_reader(self._stdout, self.read_output)
        loop.add_reader(self._stderr, self.read_stderr)
        self._watch_exit()

    def _spawn(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], inherits: Sequence[int]
    ) -> subprocess.Popen[bytes]:
        with ExitStack() as ours, ExitStack() as theirs:
            # Keeping the child's end of stdin too shows how much of a request it has read.
            self._their_stdin, self._stdin = _pipe(ours, ours)
            self._stdout, stdout = _pipe(ours, theirs)
            self._stderr, stderr = _pipe(ours, theirs)
            for descriptor in (self._stdin, self._stdout, self._stderr):
                os.set_blocking(descriptor, False)
            process = subprocess.Popen(
                argv,
                cwd=cwd,
                env=env,
                stdin=self._their_stdin,
                stdout=stdout,
                stderr=stderr,
                pass_fds=inherits,
                start_new_session=True,
            )
            ours.pop_all()
        self._stdin_open = True
        _open_inputs.add(self._stdin)
        self._unread_at_end = 0
        return process

    def send(self, data: bytes) -> None:
        if not self._stdin_open:
            self._unread_at_end += len(data)
        elif self._unsent:
            self._unsent = memoryview(bytes(self._unsent) + data)
        elif (sent := _write_some(self._stdin, data)) < len(data):
            self._unsent = memoryview(data)[sent:]
            self._loop.add_writer(self._stdin, self._send_more)

    def _send_more(self) -> None:
        self._unsent = self._unsent[_write_some(self._stdin, self._unsent) :]
        if not self._unsent:
            self._loop.remove_writer(self._stdin)
            if self._close_when_sent:
                self._close_stdin()

    def end_input(self) -> None:
        self._close_when_sent = True
        if not self._unsent:
            self._close_stdin()

    def _close_stdin(self) -> None:
        if self._stdin_open:
            self._stdin_open = False
            self._loop.remove_writer(self._stdin)
            _open_inputs.discard(self._stdin)
            os.close(self._stdin)

    def unread_bytes(self) -> int:
        """How much of what was sent the child has not taken from its stdin."""
        if self.ended.done():
            return self._unread_at_end
        waiting = fcntl.ioctl(self._their_stdin, termios.FIONREAD, b"\0\0\0\0")
        return int.from_bytes(waiting, sys.byteorder) + len(self._unsent)

    def read_output(self) -> bool:
        """Take what stdout holds right now, and say whether there was anything."""
        if self.ended.done():
            return False
        if len(self.output) > self.max_output_bytes:
            self._loop.remove_reader(self._stdout)
            return False
        data = self._read(self._stdout)
        if data:
            self.output += data
            self._wake()
        return bool(data)

    def read_stderr(self) -> None:
        if not self.ended.done():
            self.stderr_tail = (self.stderr_tail + self._read(self._stderr))[-_STDERR_TAIL_BYTES:]

    def _read(self, descriptor: int) -> bytes:
        try:
            data = os.read(descriptor, _CHUNK_BYTES)
        except BlockingIOError:
            return b""
        if not data:
            self._loop.remove_reader(descriptor)
        return data

    async def changes_before(self, deadline: float | None) -> bool:
        """Wait for more output or for the end. False if `monotonic()` gets to `deadline`."""
        if deadline is not None and monotonic() >= deadline:
            return False
        self._waiter = waiter = self._loop.create_future()
        if deadline is not None:
            self._timeouts.watch(waiter, deadline)
        try:
            return bool(await waiter)
        finally:
            self._timeouts.forget(waiter)

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(True)

    def kill(self) -> None:
        if not self.ended.done():
            self._kill_group()

    async def stop(self, keep_locks_until: KeepLocksUntil | None = None) -> None:
        """Kill the whole group, and wait until it is gone."""
        self.kill()
        try:
            await asyncio.shield(self.ended)
        except asyncio.CancelledError:
            if keep_locks_until:
                keep_locks_until(asyncio.shield(self.ended))
            raise

    async def dismiss(self) -> None:
        """Let an idle child see the end of its input and tidy up, briefly, before it is killed."""
        self.end_input()
        await asyncio.wait([self.ended], timeout=_EXIT_GRACE_SECONDS)
        await self.stop()

    def _kill_group(self) -> bool:
        try:
            os.killpg(self.group, signal.SIGKILL)
        except OSError:
            return False
        return True

    def _watch_exit(self) -> None:
        try:
            descriptor = os.pidfd_open(self.group)
        except (AttributeError, OSError):  # Only Linux can do without a thread and its stack.
            threading.Thread(target=self._reap, name="touba-reaper", daemon=True).start()
            return

        def on_exit() -> None:
            self._loop.remove_reader(descriptor)
            os.close(descriptor)
            self._reap()

        self._loop.add_reader(descriptor, on_exit)

    def _reap(self) -> None:
        self._process.wait()
        with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
            self._loop.call_soon_threadsafe(self._finish, _GROUP_POLLS)

    def _finish(self, polls_left: int) -> None:
        if self._kill_group() and polls_left and not _are_all_dead(self.group):
            self._loop.call_later(_GROUP_POLL_SECONDS, self._finish, polls_left - 1)
            return
        # Take what is there and never wait for the pipes to close: a daemon may hold them.
        while self.read_output():
            pass
        self.read_stderr()
        self._unread_at_end = self.unread_bytes()
        self._close_stdin()
        for descriptor in (self._their_stdin, self._stdout, self._stderr):
            self._loop.remove_reader(descriptor)
            os.close(descriptor)
        self._timeouts.close()
        self.ended.set_result(self._process.returncode)
        self._wake()


def _are_all_dead(group: int) -> bool:
    """An orphan, such as a sandbox's first process, stays in its group until `init` reaps it."""
    try:
        processes = [int(it) for it in os.listdir("/proc") if it.isdigit()]
    except OSError:
        return False
    for pid in processes:
        with suppress(OSError):
            is_member = os.getpgid(pid) == group
            if is_member and b"State:\tZ" not in Path(f"/proc/{pid}/status").read_bytes():
                return False
    return True


def _release_inputs() -> None:
    """A fork of this process that kept a child's stdin open would hide its end from that child."""
    with suppress(OSError), open(os.devnull, "wb") as nothing:
        while _open_inputs:
            os.dup2(nothing.fileno(), _open_inputs.pop(), inheritable=False)


os.register_at_fork(after_in_child=_release_inputs)


def _pipe(closes_reader: ExitStack, closes_writer: ExitStack) -> tuple[int, int]:
    reader, writer = os.pipe()
    closes_reader.callback(os.close, reader)
    closes_writer.callback(os.close, writer)
    return reader, writer


def _write_some(descriptor: int, data: bytes | memoryview) -> int:
    try:
        return os.write(descriptor, data)
    except BlockingIOError:
        return 0

"""The state file as an event loop uses it, without ever waiting for a lock or for the disk.

Short reads and commits are made on the loop, since a thread would cost more than they do. They
give way if the file is locked. Syncs, and all that may take long, go to a thread.
"""

import asyncio
import fcntl
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from touba.diagnostics import ToubaError
from touba.runs.sqlite import locks
from touba.runs.sqlite.faults import BUSY_SECONDS, StateBusy, unavailable

if TYPE_CHECKING:
    from touba.runs.sqlite.database import Database

T = TypeVar("T")
Work = Callable[["Database"], T]

DEFAULT_PATH = Path(".touba", "state.db")
_COMMITS_PER_CHECKPOINT = 500
_FIRST_PAUSE, _LONGEST_PAUSE = 0.001, 0.05


def files_of(path: Path | None) -> list[Path]:
    """The state file, and those that SQLite keeps beside it."""
    real = locks.real_path(path or DEFAULT_PATH)
    return [Path(f"{real}{suffix}") for suffix in ("", "-wal", "-shm", "-lock")]


class State:
    """Touches neither the disk nor SQLite until it must. Use it on one event loop."""

    def __init__(self, path: Path | None) -> None:
        self.is_named = path is not None
        self.path = (path or DEFAULT_PATH).absolute()
        self._database: Database | None = None
        self._threads = ThreadPoolExecutor(4, "touba-state")
        self._opening = asyncio.Lock()
        self._syncing = asyncio.Lock()
        self._next_sync: asyncio.Task[None] | None = None
        self._checkpoint: asyncio.Task[None] | None = None
        self._commits = 0

    @property
    def exists(self) -> bool:
        return self._database is not None or os.path.exists(self.path)

    async def read(self, work: Work[T]) -> T:
        """`work` is started again if it meets a lock."""
        database = self._database or await self._open()
        pause, give_up_at = _FIRST_PAUSE, None
        while True:
            try:
                return work(database)
            except StateBusy:
                give_up_at = give_up_at or time.monotonic() + BUSY_SECONDS
                if time.monotonic() > give_up_at:
                    raise
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def write(self, work: Work[T], *, sync: bool = False) -> T:
        """One transaction. With `sync`, it and all before it are on the disk when this returns."""
        return await self.commit(lambda database: database.transaction(work), sync=sync)

    async def commit(self, work: Work[T], *, sync: bool) -> T:
        """Like `write`, for work that is one statement or makes its own transaction."""
        if self._checkpoint:
            # SQLite starts its log afresh only if nothing is added during a checkpoint.
            await asyncio.shield(self._checkpoint)
        result = await self.read(work)
        self._commits += 1
        if self._commits >= _COMMITS_PER_CHECKPOINT and not self._checkpoint:
            self._checkpoint = asyncio.create_task(self._copy_log_back())
        if sync:
            # Whoever commits while a sync is under way shares the next one.
            self._next_sync = self._next_sync or asyncio.create_task(self._sync())
            await asyncio.shield(self._next_sync)
        return result

    async def in_thread(self, work: Work[T]) -> T:
        """For long work, on a connection of its own."""

        def connected() -> T:
            with closing(self._connect()) as database:
                return work(database)

        if self._database is None:
            await self._open()
        return await self._off_loop(connected)

    @contextmanager
    def driving(self, number: int, run_id: str) -> Iterator[None]:
        """Nobody else can drive, resolve or delete the run meanwhile."""
        with ExitStack() as held:
            try:
                held.enter_context(locks.holding(self._lock_path, number))
            except locks.Busy:
                help = "Wait for it to pause or end. If its process dies, the run is free at once."
                raise ToubaError("RunBusy", f"run `{run_id}` is running now", help=help) from None
            except OSError as error:
                raise unavailable(self.path, error) from None
            yield

    def is_driven(self, number: int) -> bool:
        try:
            return locks.is_held(self._lock_path, number)
        except OSError as error:
            raise unavailable(self.path, error) from None

    async def close(self) -> None:
        if self._checkpoint:
            await self._checkpoint
        if self._database:
            if self._commits:  # Or many short commands beside one server would never do it.
                await self._copy_log_back()
            await self._off_loop(self._database.close)
        self._threads.shutdown(wait=False)

    @cached_property
    def _real_path(self) -> Path:
        return locks.real_path(self.path)

    @cached_property
    def _lock_path(self) -> Path:
        return locks.lock_path(self._real_path)

    async def _open(self) -> "Database":
        async with self._opening:
            if self._database is None:
                database = await self._off_loop(self._connect)
                database.never_wait()
                self._database = database
        return self._database

    def _connect(self) -> "Database":
        from touba.runs.sqlite.database import Database

        is_new = not self.exists
        database = Database(self.path)
        if is_new and not self.is_named:
            _keep_out_of_git(self.path.parent)
        return database

    async def _sync(self) -> None:
        async with self._syncing:
            self._next_sync = None
            try:
                await self._off_loop(lambda: _sync_log(self._real_path))
            except OSError as error:
                raise unavailable(self.path, error) from None

    async def _copy_log_back(self) -> None:
        with suppress(ToubaError):  # The log keeps all that could not be copied.
            await self.in_thread(lambda it: it.execute("PRAGMA wal_checkpoint(PASSIVE)"))
        self._commits, self._checkpoint = 0, None

    async def _off_loop(self, work: Callable[[], T]) -> T:
        try:
            done = self._threads.submit(work)
        except RuntimeError:  # Python is exiting, and starts no more threads.
            return work()
        return await asyncio.wrap_future(done)


def _sync_log(real: Path) -> None:
    """What `synchronous = FULL` does at a commit, but without holding the file's write lock.

    SQLite keeps no POSIX lock on its log, so closing this descriptor drops none.
    """
    with open(f"{real}-wal", "r+b", buffering=0) as log:
        if full_sync := getattr(fcntl, "F_FULLFSYNC", None):  # On macOS, fsync is not enough.
            fcntl.fcntl(log, full_sync)
        else:
            os.fdatasync(log)


def _keep_out_of_git(folder: Path) -> None:
    """The state holds business values, and nobody chose this folder."""
    with suppress(OSError):
        (folder / ".gitignore").touch(0o600, exist_ok=False)
        (folder / ".gitignore").write_text("*\n")

"""One driver for each run: a lock on one byte of a file, numbered by the run.

These are POSIX record locks, which end with their process and which no child inherits, even
through a bare fork. But they belong to the whole process, and closing any descriptor of the file
drops them all. So each file is opened once, and this module tells the process's threads apart.
"""

import errno
import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_CREATION = 0  # Runs are numbered from 1.

_mutex = threading.Lock()
_creating = threading.Lock()
_held: dict[Path, tuple[int, set[int]]] = {}
"""For each file in which this process holds locks, its descriptor and their numbers."""


class Busy(Exception):
    """Another process or thread holds the lock."""


def real_path(state: Path) -> Path:
    return Path(os.path.realpath(state))


def lock_path(real: Path) -> Path:
    return real.with_name(f"{real.name}-lock")


@contextmanager
def holding(path: Path, number: int) -> Iterator[None]:
    with _opened(path) as (descriptor, numbers):
        if number in numbers:
            raise Busy
        with _contended():
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, number)
        numbers.add(number)
    try:
        yield
    finally:
        _release(path, number)


def is_held(path: Path, number: int) -> bool:
    """Looks without taking the lock, which would turn a real driver away."""
    with _opened(path) as (descriptor, numbers):
        if number in numbers:
            return True
        os.lseek(descriptor, number, os.SEEK_SET)
        try:
            with _contended():
                os.lockf(descriptor, os.F_TEST, 1)
        except Busy:
            return True
        return False


@contextmanager
def creating(path: Path) -> Iterator[None]:
    """Waits until nobody else is setting the state up. Other runs' locks go on working."""
    with _creating:
        with _opened(path) as (descriptor, numbers):
            numbers.add(_CREATION)
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, _CREATION)
            yield
        finally:
            _release(path, _CREATION)


def _release(path: Path, number: int) -> None:
    with _opened(path) as (descriptor, numbers):
        numbers.discard(number)
        fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, number)


@contextmanager
def _opened(path: Path) -> Iterator[tuple[int, set[int]]]:
    with _mutex:
        if path not in _held:
            _held[path] = os.open(path, os.O_RDWR | os.O_CREAT, 0o600), set()
        descriptor, numbers = _held[path]
        try:
            yield descriptor, numbers
        finally:
            if not numbers:
                del _held[path]
                os.close(descriptor)


@contextmanager
def _contended() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EAGAIN):
            raise Busy from None
        raise


def _forget() -> None:
    """A forked child holds none of its parent's locks."""
    global _mutex, _creating
    _mutex, _creating = threading.Lock(), threading.Lock()
    _held.clear()


os.register_at_fork(after_in_child=_forget)

"""Comparing a folder's traces with their seals."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, Literal, NamedTuple

from touba.diagnostics import ToubaError
from touba.trace import seal_log
from touba.trace.reading import SEAL_LOG_NAME, holds_trace, open_regular
from touba.trace.seal_keys import PublicKey
from touba.trace.seal_log import MAX_LINE_BYTES, NotASeal

_TRACE_FAULTS = {
    "changed": "it differs from its seal",
    "missing": "it has a seal, but is not there",
    "unreadable": "it has a seal, but cannot be read",
    "unsealed": "it has no seal",
}


class SealFault(NamedTuple):
    kind: Literal["break", "changed", "missing", "unreadable", "unsealed"]
    path: Path
    detail: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.path}: {self.detail}"


class FolderCheck:
    """One check of a folder. The counts and the head are known once `faults` is exhausted."""

    def __init__(self, folder: Path, key: PublicKey, kept_head: str | None = None) -> None:
        self.folder = folder
        self.head: str | None = None
        self.unchanged = 0
        self.subfolders = 0
        self._key = key
        self._unseen_head = kept_head
        self._line_number = 0

    def faults(self, *, required: Iterable[str] = ()) -> Iterator[SealFault]:
        """The `required` names must have seals, whether or not they look like traces."""
        # A later line replaces an earlier one, so every name must be remembered. A temporary
        # database spills to disk, which keeps memory flat.
        try:
            with closing(sqlite3.connect("")) as files:
                files.execute("CREATE TABLE files (name BLOB PRIMARY KEY, digest BLOB, state TEXT)")
                for name in required:
                    _note_unsealed(files, name)
                yield from self._check(files)
        except (OSError, sqlite3.Error) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error)
            message = f"cannot check the seals of {self.folder}: {cause}"
            raise ToubaError("AuditFileUnreadable", message) from None

    def _check(self, files: sqlite3.Connection) -> Iterator[SealFault]:
        with ExitStack() as stack:
            try:
                log = stack.enter_context(open_regular(self.folder / SEAL_LOG_NAME))
            except OSError as error:
                yield self._break(f"cannot read it: {error.strerror}")
                self._find_unsealed(files)
            else:
                yield from self._check_with(log, files)
        if self._unseen_head:
            yield self._break("no line has the given head: its end was cut off, or it was replaced")
        for name, state in files.execute("SELECT name, state FROM files ORDER BY name"):
            if state == "unchanged":
                self.unchanged += 1
            else:
                yield SealFault(state, self.folder / os.fsdecode(name), _TRACE_FAULTS[state])

    def _check_with(self, log: BinaryIO, files: sqlite3.Connection) -> Iterator[SealFault]:
        """Writers are kept waiting only to catch up with them, and not for the whole check."""
        with seal_log.locked(log, exclusive=False):
            end = os.fstat(log.fileno()).st_size
        yield from self._read_seals(log, end, files)
        self._compare(files)
        self._find_unsealed(files)
        # What was written meanwhile looked changed or unsealed, and has its line by now.
        with seal_log.locked(log, exclusive=False):
            breaks = list(self._read_seals(log, os.fstat(log.fileno()).st_size, files))
            self._compare(files)
        yield from breaks
        if not self.head:
            yield self._break("it is empty")

    def _read_seals(
        self, log: BinaryIO, end: int, files: sqlite3.Connection
    ) -> Iterator[SealFault]:
        # With the wrong key every line is at fault, and one report covers them all.
        for cause, run in groupby(self._add_seals(log, end, files), key=lambda it: it[1]):
            numbers = (number for number, _ in run)
            first = next(numbers)
            last = max(numbers, default=first)
            if cause:
                lines = f"line {first}" if first == last else f"lines {first} to {last}"
                yield self._break(f"{lines}: {cause}")

    def _add_seals(
        self, log: BinaryIO, end: int, files: sqlite3.Connection
    ) -> Iterator[tuple[int, str]]:
        """Each line's number, and what is wrong with it."""
        while log.tell() < end and (written := _next_line(log)):
            self._line_number += 1
            if not (line := seal_log.bare(written)):
                continue
            before, self.head = self.head, seal_log.line_digest(line)
            if self.head == self._unseen_head:
                self._unseen_head = None
            try:
                seal = seal_log.verify(line, self._key)
            except NotASeal as fault:
                yield self._line_number, str(fault) if written.endswith(b"\n") else "cut short"
                continue
            row = (os.fsencode(seal.file), seal.sha256.encode(errors="replace"))
            files.execute("REPLACE INTO files VALUES (?, ?, NULL)", row)
            follows = (seal.previous or None) == before
            cause = "the line before it was removed, moved or changed"
            yield self._line_number, "" if follows else cause

    def _compare(self, files: sqlite3.Connection) -> None:
        files.create_function("state_of", 2, self._state_of)
        files.execute("UPDATE files SET state = state_of(name, digest) WHERE state IS NULL")

    def _state_of(self, name: bytes, sealed: bytes) -> str:
        found = hashlib.sha256()
        try:
            with open_regular(self.folder / os.fsdecode(name)) as file:
                while chunk := file.read(2**16):
                    found.update(chunk)
        except FileNotFoundError:
            return "missing"
        except OSError:
            return "unreadable"
        return "unchanged" if found.hexdigest().encode() == sealed else "changed"

    def _find_unsealed(self, files: sqlite3.Connection) -> None:
        with os.scandir(self.folder) as entries:
            for entry in entries:
                name = os.fsencode(entry.name)
                if files.execute("SELECT 1 FROM files WHERE name = ?", (name,)).fetchone():
                    continue
                if os.path.isdir(entry):
                    self.subfolders += 1
                elif holds_trace(Path(entry)):
                    _note_unsealed(files, entry.name)

    def _break(self, detail: str) -> SealFault:
        return SealFault("break", self.folder / SEAL_LOG_NAME, detail)


def _note_unsealed(files: sqlite3.Connection, name: str) -> None:
    files.execute("INSERT INTO files VALUES (?, NULL, 'unsealed')", (os.fsencode(name),))


def _next_line(log: BinaryIO) -> bytes:
    """A line that is too long to be a seal is read to its end, and not kept."""
    line = piece = log.readline(MAX_LINE_BYTES)
    while len(piece) == MAX_LINE_BYTES and not piece.endswith(b"\n"):
        line, piece = b"too long\n", log.readline(MAX_LINE_BYTES)
    return line

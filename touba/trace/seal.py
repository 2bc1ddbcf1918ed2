"""Writing a trace together with its seal."""

import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from touba.diagnostics import ToubaError
from touba.trace import seal_log
from touba.trace.reading import SEAL_LOG_NAME, open_regular
from touba.trace.seal_keys import read_private
from touba.trace.seal_log import MAX_LINE_BYTES, NotASeal, OtherSigner, Seal


class Sealer:
    """Any number of threads and processes may seal traces in one folder at once."""

    def __init__(self, key_path: str | os.PathLike[str]) -> None:
        self._key_path = Path(key_path)
        self._key = read_private(self._key_path)
        self._public_key = self._key.public_key()

    def check(self, path: Path) -> None:
        """Raise now, before a run starts, what would keep a trace at `path` from being sealed."""
        self.check_folder(_sealable(path).parent)

    def check_folder(self, folder: Path) -> None:
        if os.path.lexists(folder / SEAL_LOG_NAME):
            with _locked_log(folder) as log:
                self._repair(log, folder)

    def write(self, path: Path, chunks: Iterable[bytes]) -> None:
        """Replace the trace and add its line. If only the sealing fails, the trace is kept."""
        path = _sealable(path)
        draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
        try:
            digest = _write_draft(draft, chunks, replacing=path)
            try:
                self._publish(draft, path, digest)
            except ToubaError:
                if draft.exists():
                    draft.replace(path)
                raise
        except OSError as error:
            message = f"cannot write {path}: {error.strerror}"
            raise ToubaError("OutputWriteFailed", message) from None
        finally:
            with suppress(OSError):
                draft.unlink()

    def _publish(self, draft: Path, path: Path, digest: str) -> None:
        # The rename is under the lock, so of two writers of one name the later line is the file's.
        with _locked_log(path.parent) as log:
            previous = self._repair(log, path.parent)
            draft.replace(path)
            _sync_folder(path.parent)
            seal = Seal(path.name, digest, previous, int(time.time()))
            line = seal_log.sign(seal, self._key) + b"\n"
            while line:  # On a full disk a write is cut short, and only the next one fails.
                line = line[log.write(line) :]
            os.fsync(log.fileno())

    def _repair(self, log: BinaryIO, folder: Path) -> str | None:
        """End the log with a whole line, and give that line's digest. Reads only its two ends."""
        size = os.fstat(log.fileno()).st_size
        start = max(0, size - 3 * MAX_LINE_BYTES)
        *whole, unended = os.pread(log.fileno(), size - start, start).split(b"\n")
        # A seal may have lost only its newline. What is too long for one is not ours to remove.
        is_kept = len(unended) >= MAX_LINE_BYTES or seal_log.is_complete(seal_log.bare(unended))
        lines = [*whole, unended] if is_kept else whole
        last = next(filter(None, map(seal_log.bare, reversed(lines))), b"")
        first = seal_log.bare(os.pread(log.fileno(), MAX_LINE_BYTES, 0).partition(b"\n")[0])
        if last:
            self._require_our_log(folder, last, first)
        if is_kept:
            log.write(b"\n")
        elif unended:
            log.truncate(size - len(unended))  # Its writer was killed in the middle of it.
        return seal_log.line_digest(last) if last else None

    def _require_our_log(self, folder: Path, last: bytes, first: bytes) -> None:
        """One damaged line must not stop all sealing, so either end may vouch for the key."""
        if not (of_last := self._fault_of(last)) or not (of_first := self._fault_of(first)):
            return
        if isinstance(of_last, OtherSigner) or isinstance(of_first, OtherSigner):
            message = f"{folder / SEAL_LOG_NAME} was not sealed with the key {self._key_path}"
            help = "A log has one key. Give that key, or write the traces to another folder."
            raise ToubaError("SealKeyMismatch", message, help=help)

    def _fault_of(self, line: bytes) -> NotASeal | None:
        try:
            seal_log.verify(line, self._public_key)
        except NotASeal as fault:
            return fault
        return None


def _sealable(path: Path) -> Path:
    real = Path(os.path.realpath(path))
    if real.name == SEAL_LOG_NAME or (os.path.exists(path) and not os.path.isfile(path)):
        help = f"A sealed trace is a regular file, under any name but {SEAL_LOG_NAME}."
        raise ToubaError("OutputWriteFailed", f"cannot seal a trace at {path}", help=help)
    return real


def _write_draft(draft: Path, chunks: Iterable[bytes], *, replacing: Path) -> str:
    digest = sha256()
    draft.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("xb") as file:
        if replacing.exists():
            shutil.copymode(replacing, draft)
        for chunk in chunks:
            digest.update(chunk)
            file.write(chunk)
        # A seal that outlived its trace in a power cut would look like tampering.
        file.flush()
        os.fsync(file.fileno())
    return digest.hexdigest()


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _locked_log(folder: Path) -> Iterator[BinaryIO]:
    path, flags = folder / SEAL_LOG_NAME, os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
    try:
        with open_regular(path, flags) as log, seal_log.locked(log, exclusive=True):
            yield log
    except OSError as error:
        cause = "it is a link" if os.path.islink(path) else error.strerror
        help = "It must be a regular file that this user can write, on a disk with room."
        raise ToubaError("SealLogUnusable", f"cannot add to {path}: {cause}", help=help) from None

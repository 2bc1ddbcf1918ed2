"""Bounded reads and atomic writes."""

import os
from collections.abc import Iterable
from pathlib import Path

from touba.diagnostics import ToubaError

MIB = 2**20


def read_text(path: Path, *, code: str, max_bytes: int) -> str:
    """The text of a UTF-8 file, less any BOM. A fault is raised under `code`."""
    data = bytearray()
    try:
        with path.open("rb") as file:
            # In pieces, since one read would reserve the whole limit.
            while len(data) <= max_bytes and (piece := file.read(MIB)):
                data += piece
    except OSError as error:
        raise ToubaError(code, f"cannot read {path}: {error.strerror}") from None
    if len(data) > max_bytes:
        raise ToubaError(code, f"{path} is over the limit of {max_bytes // MIB} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        message = f"{path}, line {line}: the text is not UTF-8"
        raise ToubaError(code, message, help="Save the file with the UTF-8 encoding.") from None


def write_atomically(path: Path, chunks: Iterable[bytes]) -> None:
    """Replace a file whole, so that a failure half way keeps the old one."""
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device, such as /dev/stdout, must not be replaced by a file.
            with path.open("wb") as stream:
                stream.writelines(chunks)
        else:
            _replace(Path(os.path.realpath(path)), chunks)
    except OSError as error:
        raise ToubaError("OutputWriteFailed", f"cannot write {path}: {error.strerror}") from None


def _replace(path: Path, chunks: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if is_replacing := path.exists():
                draft.chmod(path.stat().st_mode)
            file.writelines(chunks)
            if is_replacing:  # Or a power cut could leave neither the old text nor the new.
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

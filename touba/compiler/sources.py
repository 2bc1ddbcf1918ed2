"""Where source text comes from."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from touba.diagnostics import Span, ToubaError
from touba.documents.files import MIB, read_text
from touba.syntax import SyntaxTree, parse
from touba.syntax.limits import MAX_SOURCE_BYTES, too_large


class Loader(Protocol):
    def find(self, path: Path) -> Path | None:
        """The one name shared by every path to this file, or None if there is no such file."""

    def read(self, path: Path) -> str | None:
        """The file's text, or None if it is over the size limit. Raises ToubaError."""


class DiskLoader:
    def find(self, path: Path) -> Path | None:
        return Path(os.path.realpath(path)) if os.path.isfile(path) else None

    def read(self, path: Path) -> str | None:
        if os.path.isfile(path):
            if os.path.getsize(path) > MAX_SOURCE_BYTES:
                return None
        elif os.path.exists(path):
            # Opening a pipe can wait for ever, and imports are sought beside a real file.
            message = f"cannot read {path}: it is a folder, a pipe or a device"
            raise ToubaError("SourceUnreadable", message, help="Name a .tb file.")
        return read_text(path, code="SourceUnreadable", max_bytes=MAX_SOURCE_BYTES)


class MemoryLoader:
    """Texts by path."""

    def __init__(self, texts: Mapping[str, str] | Mapping[Path, str]) -> None:
        self._texts = {os.path.abspath(path): text for path, text in texts.items()}

    def find(self, path: Path) -> Path | None:
        absolute = os.path.abspath(path)
        return Path(absolute) if absolute in self._texts else None

    def read(self, path: Path) -> str | None:
        text = self._texts.get(os.path.abspath(path))
        if text is None:
            raise ToubaError("SourceUnreadable", f"cannot read {path}: there is no such file")
        return text if len(text) <= MAX_SOURCE_BYTES else None


class ParseCache:
    """Keeps each file's latest tree, so that only a changed file is parsed again."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], tuple[str, SyntaxTree]] = {}

    def tree(self, loader: Loader, path: Path, file: str) -> SyntaxTree:
        """The tree of the text at `path`, with spans that name it `file`."""
        text = loader.read(path)
        if text is None:
            fault = too_large(f"{MAX_SOURCE_BYTES // MIB} MiB", Span(file, 1, 1, 1, 1))
            return SyntaxTree((), (), (fault.diagnostic,), complete=False)
        key = os.path.abspath(path), file
        latest = self._latest.get(key)
        if latest is None or latest[0] != text:
            latest = self._latest[key] = text, parse(text, file)
        return latest[1]


def source_root(entry: Path) -> Path:
    """The nearest folder above `entry` that is named `src`, or else the entry's own folder."""
    for folder in Path(os.path.abspath(entry)).parents:
        if folder.name == "src":
            return folder if entry.is_absolute() else Path(os.path.relpath(folder))
    return entry.parent

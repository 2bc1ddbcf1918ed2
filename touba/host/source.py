"""A host's files as they are now, for a process that outlives an edit of them."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from attrs import astuple

from touba.diagnostics import ToubaError
from touba.documents.json_text import read_document
from touba.documents.shapes import Shapes
from touba.host.files import HostFiles, HostPaths, load_host
from touba.host.secrets import INVALID, SecretsFile


class HostSource:
    """Gives the same files every time."""

    def __init__(self, files: HostFiles) -> None:
        self._files = files

    def current(self) -> HostFiles:
        """The same object until the files change. Raises ToubaError while they are invalid."""
        return self._files

    def secret_values(self) -> tuple[str, ...]:
        """From any thread, and also while the files are invalid."""
        return self._files.vault.values


class FollowedHost(HostSource):
    """Reads the files again when one of them, or a file of secret values, has changed."""

    def __init__(self, find_paths: Callable[[], HostPaths]) -> None:
        self._find_paths = find_paths
        self._stamps: object = None
        self._secret_sources: list[Path] = []
        self.current()

    def current(self) -> HostFiles:
        # An invalid edit raises on every call, so that the old grants never linger.
        paths = self._find_paths()
        while (stamps := self._stamps_of(paths)) != self._stamps:
            self._files = load_host(paths)
            self._secret_sources = _sources_in(paths.secrets) if paths.secrets else []
            self._stamps = stamps
        return self._files

    def secret_values(self) -> tuple[str, ...]:
        with suppress(ToubaError):
            paths = self._find_paths()
            if self._stamps_of(paths) != self._stamps:
                return load_host(paths).vault.values
        return super().secret_values()

    def _stamps_of(self, paths: HostPaths) -> list[object]:
        return [path and _stamp(path) for path in (*astuple(paths), *self._secret_sources)]


def _sources_in(secrets: Path) -> list[Path]:
    file, _ = Shapes().decode(SecretsFile, read_document(secrets, code=INVALID).value)
    sources = file.secrets.values() if file else ()
    return [secrets.parent / path for path in sorted({it.path for it in sources if it.path})]


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

"""A host's files as they are now, for a process that outlives an edit of them."""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path

from touba.diagnostics import ToubaError
from touba.host.files import (
    MANIFEST_NAME,
    RESOURCES_NAME,
    SECRETS_NAME,
    HostFiles,
    HostPaths,
    load_host,
)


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

    def __init__(self, folder: Path | None, *files: Path | None) -> None:
        """As for `HostPaths.find`."""
        self._find_paths = partial(HostPaths.find, folder, *files)
        names = (MANIFEST_NAME, RESOURCES_NAME, SECRETS_NAME)
        self._places = [*filter(None, files), *(folder / it for it in names if folder)]
        self._watched = [*map(str, self._places)]
        self._stamps: object = None
        self.current()

    def current(self) -> HostFiles:
        # An invalid edit raises on every call, so that the old grants never linger.
        while (stamps := self._stamps_now()) != self._stamps:
            self._files = load_host(self._find_paths())
            self._watched = [*map(str, [*self._places, *self._files.vault.files])]
            self._stamps = stamps
        return self._files

    def secret_values(self) -> tuple[str, ...]:
        with suppress(ToubaError):
            if self._stamps_now() != self._stamps:
                return load_host(self._find_paths()).vault.values
        return super().secret_values()

    def _stamps_now(self) -> list[tuple[int, ...]]:
        return [*map(_stamp, self._watched)]


def _stamp(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return (os.path.islink(path),)  # A link to nowhere is a fault, and no file is none.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

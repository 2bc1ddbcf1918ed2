"""A worker's host files, kept current, and an engine for each program that it serves."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from attrs import astuple, define

from touba.diagnostics import ToubaError
from touba.dispatch.locks import MemoryLocks
from touba.documents.json_text import read_document
from touba.documents.shapes import Shapes
from touba.engine import Engine, ModelOptions
from touba.host.files import HostFiles, HostPaths, load_host
from touba.host.secrets import INVALID, SecretsFile
from touba.runs.temporal.programs import MAX_PROGRAMS, interpreter_of

FetchAir = Callable[[], Awaitable[bytes]]


@define(eq=False)
class _Served:
    engine: Engine
    calls: int = 0


class Hosting:
    """Use it on one event loop. Raises ToubaError if the host files are invalid."""

    def __init__(self, find_paths: Callable[[], HostPaths], models: ModelOptions) -> None:
        self._find_paths = find_paths
        self._models = models
        self._locks = MemoryLocks()
        self._served: dict[str, _Served] = {}
        """By program, the least recently used first."""
        self._retired: list[_Served] = []
        self._closing: set[asyncio.Task[None]] = set()
        self._stamps: object = None
        self._secret_sources: list[Path] = []
        self.files: HostFiles
        self._follow_files()

    @asynccontextmanager
    async def engine(self, program: str, fetch_air: FetchAir) -> AsyncIterator[Engine]:
        """The program's engine, under the host files as they are now."""
        self._follow_files()
        served = self._served.pop(program, None) or await self._serve(program, fetch_air)
        self._served[program] = served
        served.calls += 1
        if len(self._served) > MAX_PROGRAMS:
            self._retired.append(self._served.pop(next(iter(self._served))))
        try:
            yield served.engine
        finally:
            served.calls -= 1
            self._close_idle()

    def secret_values(self) -> tuple[str, ...]:
        """From any thread. Files that changed since the last call count too."""
        with suppress(ToubaError):
            paths = self._find_paths()
            if self._stamps_of(paths) != self._stamps:
                return load_host(paths).vault.values
        return self.files.vault.values

    async def close(self) -> None:
        self._retire_all()
        self._close_idle()
        await asyncio.gather(*self._closing)

    async def _serve(self, program: str, fetch_air: FetchAir) -> _Served:
        interpreter = await asyncio.to_thread(interpreter_of, await fetch_air())
        if program in self._served:  # Another call got here first.
            return self._served[program]
        engine = Engine(interpreter.checked, self.files, self._models)
        engine.effects.locks = self._locks
        return _Served(engine)

    def _follow_files(self) -> None:
        """While an edited file is invalid, every call is refused: the old grants never linger."""
        paths = self._find_paths()
        while (stamps := self._stamps_of(paths)) != self._stamps:
            self.files = load_host(paths)
            self._retire_all()
            self._secret_sources = _sources_in(paths.secrets) if paths.secrets else []
            self._stamps = stamps

    def _stamps_of(self, paths: HostPaths) -> list[object]:
        return [path and _stamp(path) for path in (*astuple(paths), *self._secret_sources)]

    def _retire_all(self) -> None:
        self._retired += self._served.values()
        self._served.clear()

    def _close_idle(self) -> None:
        for served in [it for it in self._retired if not it.calls]:
            self._retired.remove(served)
            closing = asyncio.create_task(served.engine.close())
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)


def _sources_in(secrets: Path) -> list[Path]:
    """The files that hold the values, so that a rotated secret needs no restart."""
    file, _ = Shapes().decode(SecretsFile, read_document(secrets, code=INVALID).value)
    sources = file.secrets.values() if file else ()
    return [secrets.parent / path for path in sorted({it.path for it in sources if it.path})]


def _stamp(path: Path) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

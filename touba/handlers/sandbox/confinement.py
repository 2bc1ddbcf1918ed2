"""A handler's confinement, and the view of today's files that it gives one child."""

import os
import platform
import stat
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from attrs import frozen

from touba.dispatch.ports import HandlerFault
from touba.handlers.sandbox import denials, runtimes
from touba.handlers.sandbox.bubblewrap import ISOLATION, find_bubblewrap, refusal
from touba.handlers.sandbox.mounts import (
    MAX_ENTRIES,
    Links,
    Mode,
    Modes,
    Mounts,
    TooManyEntries,
    mounts_for,
    other_names,
    resolve,
    status,
)
from touba.handlers.sandbox.syscalls import filter_program

_INVALID = "HandlerSandboxPathInvalid"
_COMPANIONS = ("", "-wal", "-shm", "-journal", "-lock")
_WEAKEST_FIRST = ("hidden", "read", "write")
_KIND_OF = {"code_paths": (stat.S_ISREG, "a file"), "local_sockets": (stat.S_ISSOCK, "a socket")}


class Listed(NamedTuple):
    path: Path
    mode: Mode
    key: str
    """The setting that names it."""


@frozen(cache_hash=True)
class Confinement:
    """Its paths are absolute, and as they were written. Equal ones may share a child."""

    executable: Path
    arguments: tuple[str, ...]
    function: str | None
    folder: Path
    cwd: Path
    listed: frozenset[Listed]
    memories: frozenset[Listed]
    private: frozenset[Path]
    host_files: frozenset[Path]
    writable_by_any: frozenset[Path]
    """Where some handler of this host could have left a link."""
    network: bool
    processes: bool

    def view(self) -> "View":
        """Checks the machine and every path. Raises HandlerFault."""
        bubblewrap = find_bubblewrap()
        try:
            return View(self, bubblewrap, *_Layout(self).finished())
        except OSError as error:
            problem = f"{error.filename}: {error.strerror}"
            raise refusal(_INVALID, problem, "Correct that path, or its permissions.") from None
        except TooManyEntries as folder:
            problem = f"{folder} holds a hidden file among more than {MAX_ENTRIES} entries"
            help = "List a smaller folder, or keep Touba's own files elsewhere."
            raise refusal(_INVALID, problem, help) from None


class _Layout:
    """Gives each real path its mode. Each step overrides those before it."""

    def __init__(self, confinement: Confinement) -> None:
        self._confinement = confinement
        self._modes = Modes()
        self._links = Links()
        self._fixed: set[Path] = set()
        self._exposed = [resolve(it)[0] for it in confinement.writable_by_any]

    def finished(self) -> tuple[Mounts, Modes, Path]:
        confinement, modes = self._confinement, self._modes
        cwd, links = resolve(confinement.cwd)
        self._links |= links
        if not cwd.is_dir():
            help = "Correct the handler's `cwd`, which starts from the manifest's folder."
            raise refusal(_INVALID, f"{confinement.cwd} is not a folder", help)
        self._add_all(confinement.listed, modes)
        memories = Modes()
        self._add_all(confinement.memories, memories)
        for path in memories:
            modes.drop_under(path)
        data = [path for path, mode in (modes | memories).items() if mode != "hidden"]
        self._add_code()
        modes |= memories
        modes[self._fix(confinement.folder / ".touba")] = "hidden"
        for path in confinement.host_files:
            if modes.at(real := self._fix(path)) == "write":
                modes[real] = "read"
                self._fixed.add(real)
        self._hide_private(data)
        return mounts_for(modes, self._links, self._fixed, cwd), modes, cwd

    def _add_all(self, entries: Iterable[Listed], modes: Modes) -> None:
        for entry in sorted(entries, key=lambda it: (_WEAKEST_FIRST.index(it.mode), it)):
            real = self._fix(entry.path) if entry.mode == "hidden" else self._checked(entry)
            modes[real] = entry.mode

    def _add_code(self) -> None:
        it = self._confinement
        if not (it.executable.is_file() and os.access(it.executable, os.X_OK)):
            raise refusal(_INVALID, f"{it.executable} is not a program", "Correct `command`.")
        scripts = list(runtimes.script_paths(it.arguments, it.cwd))
        module = runtimes.module_paths(it.function, it.folder) if it.function else []
        for path in (*scripts, *module):
            self._modes.setdefault(self._checked(Listed(path, "read", "its code")), "read")
        installed = runtimes.system_paths(it.executable, it.network)
        for path in (*installed, *runtimes.javascript_sdk_paths(scripts)):
            real, links = resolve(path)
            self._links |= links
            self._modes.setdefault(real, "read")

    def _hide_private(self, data: list[Path]) -> None:
        files = {
            Path(f"{base}{suffix}")
            for path in self._confinement.private
            for base in (self._fix(path), resolve(path.parent)[0] / path.name)
            for suffix in _COMPANIONS
            if not os.path.islink(f"{base}{suffix}")
        }
        for file in files | set(other_names(files, data)):
            self._modes.drop_under(file)
            self._modes[file] = "hidden"

    def _fix(self, path: Path) -> Path:
        """Its real path, to which the child must not be able to change the way."""
        real, links = resolve(path)
        self._fixed |= links.keys()
        return real

    def _checked(self, entry: Listed) -> Path:
        real, links = resolve(entry.path)
        self._links |= links
        found, (is_kind, kind) = status(real), _KIND_OF.get(entry.key, (bool, ""))
        start = "the resources file's folder" if entry.key == "paths" else "the handler's `cwd`"
        help = f"Create it, or correct the path, which starts from {start}."
        planted = (it for it in links if any(map(it.parent.is_relative_to, self._exposed)))
        if found is None:
            problem = "does not exist"
        elif not is_kind(found.st_mode):
            problem, help = f"is not {kind}", "List a folder of code in `read_paths`."
        elif real.parts[1:2] in ((), ("proc",), ("dev",)):
            problem, help = "would replace the sandbox's own", "List only what the handler needs."
        elif link := next(planted, None):
            problem = f"goes through the link {link}, in a folder that a handler can write"
            help = "Name the real path instead."
        else:
            return real
        raise refusal(_INVALID, f"{entry.path}, in `{entry.key}`, {problem}", help)


class View:
    advice = denials.GENERAL
    setup_fault = staticmethod(denials.setup_fault)

    def __init__(
        self, confinement: Confinement, bubblewrap: str, mounts: Mounts, modes: Modes, cwd: Path
    ) -> None:
        self._confinement = confinement
        self._bubblewrap = bubblewrap
        self._mounts = mounts
        self._modes = modes
        self._cwd = cwd
        self._inodes = [found and found.st_ino for found in map(status, mounts.sources)]
        self._watched = [
            (str(it.path), False)
            for it in confinement.listed | confinement.memories
            if it.mode != "hidden" or resolve(it.path)[0] in mounts.sources
        ]
        self._watched += ((str(it), True) for it in mounts.listed_folders)
        self._stamps = self._read_stamps()
        self._covered: dict[Path, os.stat_result] = {}

    @contextmanager
    def launch(
        self, arguments: Sequence[str], inherited: Mapping[str, str]
    ) -> Iterator[tuple[list[str], dict[str, str], list[int]]]:
        """The command line, its environment but for secrets, and the descriptors to pass on."""
        it = self._confinement
        for path in self._mounts.covers:
            # While it is open, whatever replaces it cannot be given its inode number.
            descriptor = os.open(path, os.O_PATH)
            weakref.finalize(self, os.close, descriptor)
            self._covered[path] = os.fstat(descriptor)
        sockets = any(entry.key == "local_sockets" for entry in it.listed)
        program = filter_program(
            platform.machine(), network=it.network, sockets=sockets, processes=it.processes
        )
        settings = {name: text for name, text in inherited.items() if name not in ("TEMP", "TMP")}
        # With no HOME and no /etc/passwd, a library that looks for its settings would crash.
        settings |= {"HOME": "/tmp", "TMPDIR": "/tmp", "PYTHONDONTWRITEBYTECODE": "1"}
        with open(os.memfd_create("seccomp"), "r+b", buffering=0) as file:
            file.write(program)
            file.seek(0)
            options = [*ISOLATION, *["--share-net"] * it.network, "--seccomp", str(file.fileno())]
            command = [
                self._bubblewrap,
                *options,
                *self._mounts.arguments,
                "--",
                str(it.executable),
            ]
            yield [*command, *arguments], settings, [file.fileno()]

    def still_confines(self) -> bool:
        """False once the host has replaced a covered path, which leaves the new one uncovered."""
        return all(
            (now := status(path)) and os.path.samestat(was, now)
            for path, was in self._covered.items()
        )

    def is_current(self) -> bool:
        """A mount keeps showing a file that the host has since replaced, so a worker must ask."""
        if not self.still_confines():
            return False
        if self._read_stamps() == self._stamps:
            return True
        try:
            now = self._confinement.view()
        except HandlerFault:
            return False
        self._stamps = now._stamps
        return (now._mounts, now._inodes) == (self._mounts, self._inodes)

    def denial(self, stderr: bytes) -> HandlerFault | None:
        it = self._confinement
        closed = [at for at in self._mounts.listed_folders if self._modes.at(at) == "write"]
        return denials.denial(stderr, self._is_out_of_sight, closed, it.network, it.processes)

    def _is_out_of_sight(self, written: str) -> bool:
        path = self._cwd / written
        return os.path.exists(path) and self._modes.at(path.resolve()) == "hidden"

    def _read_stamps(self) -> list[int | None]:
        stamps: list[int | None] = []
        for path, is_listing in self._watched:
            try:
                found = os.stat(path)
            except OSError:
                stamps.append(None)
            else:
                stamps.append(found.st_mtime_ns if is_listing else found.st_ino)
        return stamps

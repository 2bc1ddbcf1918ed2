"""From what may be seen to bubblewrap's mounts. Every path here is real, with no link in it.

A mount laid over a secret file would fall away when the host replaced the file, and could not
cover one that is made later. So a folder that holds a hidden file is not mounted at all. It is
copied as a read-only list of its other entries, each of them mounted alone.
"""

import errno
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple

Mode = Literal["hidden", "read", "write"]
Links = dict[Path, str]
"""The text of each symbolic link."""

MAX_ENTRIES = 1000
"""In the folders that are mounted entry by entry. Bubblewrap takes 9,000 arguments at most."""

_TMP = Path("/tmp")
_MAX_LINKS = 40
_BIND = {"read": "--ro-bind-try", "write": "--bind-try"}
_DRAFT = re.compile(r"\.[0-9a-f]+\.tmp")
"""What `write_atomically` is about to rename, perhaps to a hidden file's name."""


class TooManyEntries(Exception):
    """Its argument is the folder."""


class Modes(dict[Path, Mode]):
    def at(self, path: Path) -> Mode:
        """The nearest entry at or above a path decides."""
        return next((self[it] for it in (path, *path.parents) if it in self), "hidden")

    def drop_under(self, folder: Path) -> None:
        for path in [it for it in self if it.parts[: len(folder.parts)] == folder.parts]:
            del self[path]


class Mounts(NamedTuple):
    arguments: list[str]
    listed_folders: list[Path]
    """Those mounted entry by entry, in which nothing can be added, removed or renamed."""
    sources: list[Path]
    covers: list[Path]
    """Those where a mount takes away some of what the mount of a folder above them gives."""


def resolve(path: Path) -> tuple[Path, Links]:
    """The real path, which need not exist, and the links on the way to it. Raises OSError."""
    real, pending, links = Path("/"), list(reversed(path.absolute().parts)), Links()
    for _ in range(_MAX_LINKS):
        while pending:
            part = pending.pop()
            step = real.parent if part == ".." else real / part
            if os.path.islink(step):
                links[step] = os.readlink(step)
                pending += reversed(Path(links[step]).parts)
                break
            real = step
        else:
            return real, links
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), str(path))


def mounts_for(modes: Modes, links: Links, fixed: Iterable[Path], cwd: Path) -> Mounts:
    """`links` lead to what is shown. `fixed` are entries that the child must not replace."""
    steps: dict[Path, tuple[str, ...]] = {}
    hidden = [path for path, mode in modes.items() if mode == "hidden"]
    unmaskable = [*fixed, *(it for it in hidden if not os.path.isdir(it))]
    holders = {next(filter(os.path.isdir, it.parents)) for it in unmaskable}
    listed = sorted(it for it in holders if modes.at(it) != "hidden")
    masked = {it for it in hidden if os.path.isdir(it) and modes.at(it.parent) != "hidden"}
    empty = {*listed, *(it for it in masked if it.parent not in listed)}
    for path, mode in modes.items():
        if mode not in ("hidden", modes.at(path.parent)):
            steps[path] = _bind(path, mode)
    for folder in listed:
        steps |= _entries(folder, modes)
        if len(steps) > MAX_ENTRIES:
            raise TooManyEntries(folder)
    # A mount point cannot be renamed, so what it holds stays where the next launch expects it.
    for folder in {parent for it in (*steps, *empty) for parent in it.parents}:
        if modes.at(folder) == "write":
            steps.setdefault(folder, _bind(folder, "write"))
    read_only = (it for it in steps if (modes.at(it), modes.at(it.parent)) == ("read", "write"))
    covers = sorted(
        it
        for it in {*empty, *read_only}
        if it.parent not in listed and modes.at(it.parent) != "hidden"
    )
    sources = [it for it, step in steps.items() if step[0] != "--symlink"]
    for link, text in links.items():
        if modes.at(link.parent) == "hidden":
            steps[link] = ("--symlink", text, str(link))
    if modes.at(cwd) == "hidden":
        steps[cwd] = ("--dir", str(cwd))
    empty |= _scaffolding_in_tmp(steps, modes, cwd)
    steps |= {it: ("--tmpfs", str(it)) for it in empty}
    if modes.at(_TMP) == "hidden":
        steps[_TMP] = ("--tmpfs", str(_TMP))
    arguments = ["--proc", "/proc", "--dev", "/dev"]
    arguments += (word for path in sorted(steps) for word in steps[path])
    arguments += (word for it in (*sorted(empty), "/") for word in ("--remount-ro", str(it)))
    return Mounts([*arguments, "--chdir", str(cwd)], listed, sorted({*sources, *masked}), covers)


def other_names(files: Iterable[Path], folders: Iterable[Path]) -> Iterator[Path]:
    """The hard links to any of the files. The folders are searched only if there is one."""
    shared = {(it.st_dev, it.st_ino) for it in map(status, files) if it and it.st_nlink > 1}
    for folder in folders if shared else ():
        below = (Path(at, name) for at, _, names in os.walk(folder) for name in names)
        for path in chain([folder], below):
            if (found := status(path)) and (found.st_dev, found.st_ino) in shared:
                yield path


def status(path: Path | str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def _bind(path: Path, mode: Mode) -> tuple[str, ...]:
    return _BIND[mode], str(path), str(path)


def _entries(folder: Path, modes: Modes) -> Iterator[tuple[Path, tuple[str, ...]]]:
    for entry in folder.iterdir():
        mode = modes.at(entry)
        if mode != "hidden" and not _DRAFT.fullmatch(entry.name):
            is_link = entry.is_symlink()
            yield (
                entry,
                ("--symlink", os.readlink(entry), str(entry)) if is_link else _bind(entry, mode),
            )


def _scaffolding_in_tmp(steps: Mapping[Path, object], modes: Modes, cwd: Path) -> set[Path]:
    """The folders above a mount must be read-only, or a write there would seem to be kept."""
    folders = {cwd, *(parent for it in steps for parent in it.parents)}
    return {it for it in folders if it.parent == _TMP and modes.at(it) == "hidden"}

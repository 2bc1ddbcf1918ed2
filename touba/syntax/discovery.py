"""Finds the source files under a folder."""

import os
from collections.abc import Iterator
from pathlib import Path


def source_files(folder: Path) -> Iterator[Path]:
    """In a steady order. Hidden folders, `node_modules` and links to folders are not entered."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(it for it in folders if it[0] != "." and it != "node_modules")
        paths = (Path(parent, name) for name in sorted(names) if name.endswith(".tb"))
        yield from filter(os.path.isfile, paths)

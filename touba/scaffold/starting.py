"""`touba init`: a copy of the starter project."""

import os
from importlib.resources import files
from pathlib import Path

from touba.diagnostics import ToubaError
from touba.documents.files import write_atomically
from touba.host.files import MANIFEST_NAME, RESOURCES_NAME

FILES = {
    "main.tb": "the program: its memories, its tools, and who may use them",
    MANIFEST_NAME: "each tool's handler and grants",
    RESOURCES_NAME: "each memory's backend and grants",
}


def start_project(folder: Path) -> None:
    help = "Name a new folder. For a program that you already have, use `touba bind`."
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise ToubaError("ProjectFileExists", f"{folder} exists, and is not a folder", help=help)
    if present := [name for name in FILES if os.path.lexists(folder / name)]:
        message = f"{folder} already holds {', '.join(present)}, so nothing was written"
        raise ToubaError("ProjectFileExists", message, help=help)
    for name in FILES:
        write_atomically(folder / name, [(files(__package__) / "starter" / name).read_bytes()])

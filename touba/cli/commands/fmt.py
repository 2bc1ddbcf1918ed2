"""`toubac fmt`."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from touba.cli.terminal import note, print_diagnostics, print_error
from touba.diagnostics import ToubaError, printable
from touba.documents.collector import collector_paused
from touba.documents.files import write_atomically


def fmt_command(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH...", help="Source files, or folders to search for .tb files."),
    ],
    check: Annotated[
        bool, typer.Option("--check", help="Write nothing. Exit with 1 if a file would change.")
    ] = False,
) -> None:
    """Give source files the one layout, keeping their comments."""
    from touba.syntax.discovery import source_files

    def files() -> Iterator[Path]:
        for path in paths:
            found = list(source_files(path)) if os.path.isdir(path) else [path]
            if not found:
                note(f"There is no .tb file in {path}.")
            yield from found

    status = 0
    for file in dict.fromkeys(files()):
        try:
            status = max(status, _format_file(file, check))
        except ToubaError as error:
            print_error(error)
            status = 2
    raise typer.Exit(status)


@collector_paused()
def _format_file(file: Path, check: bool) -> int:
    from touba.compiler import DiskLoader, ParseCache
    from touba.syntax.formatter import format_tree

    if os.path.exists(file) and not os.path.isfile(file):
        raise ToubaError("SourceUnreadable", f"cannot format {file}: it is not a regular file")
    tree = ParseCache().tree(DiskLoader(), file, str(file))
    if tree.diagnostics:
        print_diagnostics(tree.diagnostics)
        note(f"{printable(str(file))} does not parse, so it was left as it is.")
        return 1
    try:
        formatted = format_tree(tree).encode()
    except ToubaError as error:
        raise ToubaError(error.code, f"{file}: {error.message}", help=error.help) from None
    if formatted == file.read_bytes():
        return 0
    if not check:
        write_atomically(file, [formatted])
    print(f"{'Would format' if check else 'Formatted'} {printable(str(file))}")
    return int(check)

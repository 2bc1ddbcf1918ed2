"""`toubac access`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from touba.cli.commands.compiling import RootOption
from touba.cli.terminal import note, print_diagnostics

if TYPE_CHECKING:
    from touba.air.definitions import Program


def access_command(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A .tb file, or compiled AIR.", show_default=False),
    ],
    style: Annotated[
        Literal["table", "json", "mermaid"],
        typer.Option("--format", help="How to print the report."),
    ] = "table",
    against: Annotated[
        Path | None,
        typer.Option(
            metavar="OLD",
            help="Print what changed since this source or AIR, and exit 1 if access widened.",
        ),
    ] = None,
    root: RootOption = None,
) -> None:
    """Report who can reach each memory, by which path, and whether a person must approve."""
    from touba.compiler.access import compare, formats, report

    new = report(_load(file, root or ()))
    changes = compare(report(_load(against, root or ())), new) if against else None
    if style == "json":
        print(json.dumps(formats.as_json(new, changes), indent=2))
    elif style == "mermaid":
        print(formats.as_mermaid(new))
        if changes is not None:
            note(formats.changes_as_table(new, changes))
    else:
        print(formats.as_table(new) if changes is None else formats.changes_as_table(new, changes))
    if any(change.widens for change in changes or ()):
        raise typer.Exit(1)


def _load(file: Path, roots: Sequence[Path]) -> "Program":
    from touba.air.codec import read
    from touba.compiler import compile_source

    if file.suffix.lower() != ".tb":
        return read(file).program
    compilation = compile_source(file, roots=roots)
    if compilation.program is None:
        print_diagnostics(compilation.diagnostics)
        raise typer.Exit(1)
    return compilation.program

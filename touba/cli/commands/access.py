"""`toubac access`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from touba.cli.compilation import RootOption
from touba.cli.terminal import note, print_diagnostics
from touba.diagnostics import ToubaError

if TYPE_CHECKING:
    from touba.air.definitions import Program
    from touba.compiler.access import Change, Report
    from touba.compiler.access.sections import Section
    from touba.host.changes import HostChange


def access_command(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A .tb file, or compiled AIR.", show_default=False),
    ],
    style: Annotated[
        Literal["table", "json", "mermaid", "markdown"],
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
    host: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The host files to compare with --against-host."),
    ] = None,
    against_host: Annotated[
        Path | None,
        typer.Option(
            metavar="OLD_DIR",
            help="Print what changed since these host files, and exit 1 if any was loosened.",
        ),
    ] = None,
) -> None:
    """Report who can reach each memory and tool, and whether a person must approve."""
    from touba.compiler.access import compare, formats, report
    from touba.compiler.access.sections import report_sections

    in_host = _host_changes(host, against_host)
    new = report(_load(file, root or ()))
    changes = compare(report(_load(against, root or ())), new) if against else None
    compares = changes is not None or in_host is not None
    widened = any(it.widens for it in changes or ()) or any(it.widens for it in in_host or ())
    if style == "json":
        document = formats.as_json(new, changes)
        if in_host is not None:
            document |= {"widened": widened, "host_changes": [it._asdict() for it in in_host]}
        print(json.dumps(document, indent=2))
    elif style == "mermaid":
        print(formats.as_mermaid(new))
        if compares:
            note(formats.as_text(_comparison(new, changes, in_host, widened)))
    else:
        shown = _comparison(new, changes, in_host, widened) if compares else report_sections(new)
        print(formats.as_markdown(shown) if style == "markdown" else formats.as_text(shown))
    if widened:
        raise typer.Exit(1)


def _host_changes(new: Path | None, old: Path | None) -> "list[HostChange] | None":
    if new is None and old is None:
        return None
    from touba.host.changes import host_changes, people_changes
    from touba.host.files import MANIFEST_NAME, PEOPLE_NAME, HostPaths, load_host
    from touba.server.people import read_people

    if new is None or old is None:
        help = "Name the new host folder with --host, and the old one with --against-host."
        raise ToubaError("ArgumentsInvalid", "--host and --against-host go together", help=help)
    before, after = HostPaths.find(old), HostPaths.find(new)
    if after == HostPaths():  # A wrong folder would read as every grant withdrawn.
        help = f"Name the folder that holds {MANIFEST_NAME}."
        raise ToubaError("HostFolderNotFound", f"{new} holds no host file", help=help)
    changes = host_changes(load_host(before), load_host(after))
    changes += people_changes(read_people(old / PEOPLE_NAME), read_people(new / PEOPLE_NAME))
    return sorted(changes, key=lambda it: not it.widens)


def _comparison(
    report: "Report",
    changes: "list[Change] | None",
    in_host: "list[HostChange] | None",
    widened: bool,
) -> "list[Section]":
    from touba.compiler.access.sections import Section, change_sections

    sections = change_sections(report, changes or ())
    for title, widens in (("Host files loosened", True), ("Other changes to host files", False)):
        if rows := [it[:4] for it in in_host or () if it.widens == widens]:
            heading = ("FILE", "ENTRY", "SETTING", "CHANGE")
            sections.append(Section(title, heading, rows, shows_heading=False))
    if changes is not None and not widened:
        sections.append(Section("Nobody gained access, and no approval was lost or weakened."))
    if in_host is not None and not widened:
        sections.append(Section("The host files are at least as strict as before."))
    return sections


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

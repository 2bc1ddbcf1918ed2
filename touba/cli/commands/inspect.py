"""`touba inspect`."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from touba.cli import auditing
from touba.cli.auditing import FORMAT, HtmlOption, KeyOption
from touba.cli.terminal import print_diagnostics
from touba.diagnostics import ToubaError

if TYPE_CHECKING:
    from touba.audit.listing import Listing
    from touba.audit.seals import SealReport
    from touba.audit.summary import Summary


def inspect_command(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A trace, AIR, source or host file.", readable=False),
    ],
    style: Annotated[Literal["text", "json"], FORMAT] = "text",
    html: HtmlOption = None,
    key: KeyOption = None,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """Summarise a trace, a program or a host file."""
    from touba.audit.seals import check_seals
    from touba.audit.summary import Summary
    from touba.audit.summary_text import summary_lines

    style = "json" if as_json else style
    auditing.keep_inputs(html, filter(None, (file, key)))
    with auditing.auditing():
        if seals := check_seals(key, [file]) if key else None:
            auditing.print_seal_faults(seals, style)
        summary = _summarise(file, seals)
        if isinstance(summary, Summary):
            lines = summary_lines(summary)
            if html:
                from touba.audit.trace_page import trace_page

                auditing.write_page(html, trace_page(summary))
        elif html or key:
            message = f"{'--html' if html else '--key'} takes a trace, and {file} is not one"
            raise ToubaError("AuditFileUnsupported", message)
        else:
            lines = summary.lines()
        if style == "json":
            print(json.dumps(summary.to_json()))
        else:
            auditing.print_lines(lines)
    if seals and seals.fault_count:
        raise typer.Exit(1)


def _summarise(file: Path, seals: "SealReport | None") -> "Summary | Listing":
    from touba.audit.summary import summarise
    from touba.trace.reading import SEAL_LOG_NAME, read_json, trace_from, trace_within

    if os.path.isdir(file) or file.name == SEAL_LOG_NAME:
        help = "Name one trace. `touba lineage` and `touba seal check` take a whole folder."
        raise ToubaError("AuditFileUnreadable", f"{file} is not a trace", help=help)
    if file.suffix.lower() == ".tb":
        return _program_listing(file, "source")
    value = read_json(file)
    if trace_within(value) is not None:
        return summarise(trace_from(value, str(file)), seals)
    if isinstance(value, dict) and "air_schema_version" in value:
        return _program_listing(file, "air")
    from touba.audit.host_files import host_listing

    return host_listing(file, value)


def _program_listing(file: Path, artifact: str) -> "Listing":
    from touba.air.codec import SCHEMA_VERSION, read
    from touba.audit.listing import program_listing

    if artifact == "air":
        return program_listing(read(file).program, SCHEMA_VERSION, artifact=artifact)
    from touba.compiler import compile_source

    compilation = compile_source(file)
    print_diagnostics(compilation.diagnostics)
    if compilation.program is None:
        raise typer.Exit(1)
    return program_listing(compilation.program, SCHEMA_VERSION, artifact=artifact)

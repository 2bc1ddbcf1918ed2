"""`touba inspect` and `touba lineage`."""

import gc
import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from touba.cli.terminal import note, print_diagnostics, print_error, wants_colour
from touba.diagnostics import ToubaError, printable

if TYPE_CHECKING:
    from touba.audit.collection import Collection
    from touba.audit.lines import Line
    from touba.audit.listing import Listing
    from touba.audit.summary import Summary

_MOST_NAMED = 5
_DIGEST = re.compile(r"[0-9a-f]{64}")
_FORMAT = typer.Option("--format", help="How to print the answer.")

HtmlOption = Annotated[
    Path | None, typer.Option("--html", metavar="OUT", help="Also write a self-contained page.")
]


def inspect_command(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE", help="A trace, AIR, source or host file.", readable=False),
    ],
    style: Annotated[Literal["text", "json"], _FORMAT] = "text",
    html: HtmlOption = None,
) -> None:
    """Summarise a trace, a program or a host file."""
    from touba.audit.summary import Summary
    from touba.audit.summary_text import summary_lines

    _keep_inputs(html, [file])
    with _auditing():
        summary = _summarise(file)
        if html and not isinstance(summary, Summary):
            message = f"--html takes a trace, and {file} is not one"
            raise ToubaError("AuditFileUnsupported", message)
        if html and isinstance(summary, Summary):
            from touba.audit.pages import trace_page

            _write_page(html, trace_page(summary))
        if style == "json":
            _print_json(summary.to_json())
        else:
            _print_lines(
                summary_lines(summary) if isinstance(summary, Summary) else summary.lines()
            )


def _summarise(file: Path) -> "Summary | Listing":
    from touba.audit.summary import summarise
    from touba.trace.reading import read_json, trace_from, trace_within

    if file.suffix.lower() == ".tb":
        return _program_listing(file, "source")
    value = read_json(file)
    if trace_within(value) is not None:
        return summarise(trace_from(value, str(file)))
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


def lineage_command(
    fact: Annotated[
        str, typer.Argument(metavar="DIGEST", help="The fact's SHA-256, or with --text the fact.")
    ],
    traces: Annotated[
        list[str], typer.Argument(metavar="TRACE-or-DIR...", help="Where the traces are.")
    ],
    text: Annotated[bool, typer.Option("--text", help="Take the fact itself for DIGEST.")] = False,
    style: Annotated[Literal["text", "json", "prov"], _FORMAT] = "text",
    html: HtmlOption = None,
) -> None:
    """Show where a fact came from, and what it may have influenced."""
    from touba.audit.lineage import digest_of, follow
    from touba.audit.lineage_text import lineage_lines
    from touba.audit.prov import prov_json

    if text and os.path.exists(fact) and not os.path.exists(traces[-1]):
        fact, traces = traces[-1], [fact, *traces[:-1]]  # `touba lineage DIR --text FACT`
    with _auditing():
        collection = _collect([Path(it) for it in traces], html)
        faults = [it.message for it in collection.faults]
        found = follow(digest_of(fact) if text else fact, collection.influence, faults)
        # A handler may report any text as a digest, so an odd one is wrong only if nothing has it.
        if not (found.memories or found.refused or _DIGEST.fullmatch(found.digest)):
            help = "Give 64 hexadecimal digits, or add --text to give the fact itself."
            print_error(ToubaError("LineageDigestInvalid", "DIGEST is not a SHA-256", help=help))
            raise typer.Exit(2)
        if html:
            from touba.audit.pages import lineage_page

            _write_page(html, lineage_page(found))
        if style == "text":
            _print_lines(lineage_lines(found))
        else:
            _print_json(prov_json(found) if style == "prov" else found.to_json())
    if faults:
        note("The answer may be incomplete: not every trace could be read whole.")
        raise typer.Exit(1)


def _collect(paths: list[Path], html: Path | None) -> "Collection":
    from touba.audit.collection import Collection

    collection = Collection()
    files = collection.find(paths)
    _keep_inputs(html, files)
    for path in _with_progress(list(files)):
        collection.read(path, named=files[path])
    if others := collection.passed_over:
        names = ", ".join(printable(str(it)) for it in others[:_MOST_NAMED])
        more = f" and {len(others) - _MOST_NAMED:,} more" if len(others) > _MOST_NAMED else ""
        note(f"note: passed over what is not a trace in a .json file: {names}{more}")
    for fault in collection.faults:
        print_error(fault)
    if not collection.influence.runs:
        help = "Write traces with `touba exec --trace-out FILE.json`."
        raise ToubaError("LineageTracesMissing", "found no trace to search", help=help)
    return collection


def _with_progress(paths: list[Path]) -> Iterable[Path]:
    if not sys.stderr.isatty():
        return paths
    from rich.console import Console
    from rich.progress import track

    return track(paths, "Reading traces", console=Console(stderr=True), transient=True)


@contextmanager
def _auditing() -> Iterator[None]:
    """Exit with 1 on a file that cannot be used, and spare the collector millions of events."""
    gc.disable()
    try:
        yield
    except ToubaError as error:
        print_error(error)
        raise typer.Exit(1) from None
    finally:
        gc.enable()


def _keep_inputs(html: Path | None, inputs: Iterable[Path]) -> None:
    if html and os.path.exists(html) and os.path.realpath(html) in map(os.path.realpath, inputs):
        raise typer.BadParameter("the page would replace a file being read", param_hint="--html")


def _write_page(path: Path, page: str) -> None:
    from touba.documents.files import write_atomically

    write_atomically(path, [page.encode()])
    note(f"Wrote {printable(str(path))}")


def _print_json(value: Any) -> None:
    print(json.dumps(value))


def _print_lines(lines: "Iterable[Line]") -> None:
    from touba.audit.lines import render

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every code page has the tree's lines.
    sys.stdout.write(render(lines, colour=wants_colour(sys.stdout)))

"""What `touba inspect` and `touba lineage` share."""

import gc
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from touba.cli.terminal import note, print_error, wants_colour
from touba.diagnostics import ToubaError, printable

if TYPE_CHECKING:
    from touba.audit.lines import Line
    from touba.audit.seals import SealReport

FORMAT = typer.Option("--format", help="How to print the answer.")

HtmlOption = Annotated[
    Path | None, typer.Option("--html", metavar="OUT", help="Also write a self-contained page.")
]
KeyOption = Annotated[
    Path | None,
    typer.Option(
        "--key", metavar="FILE.pub", help="Check the seals first, with this key.", readable=False
    ),
]


@contextmanager
def auditing() -> Iterator[None]:
    """Exit with 1 on a file that cannot be used, and spare the collector millions of events."""
    gc.disable()
    try:
        yield
    except ToubaError as error:
        print_error(error)
        raise typer.Exit(1) from None
    finally:
        gc.enable()


def keep_inputs(html: Path | None, inputs: Iterable[Path]) -> None:
    if html and os.path.exists(html) and os.path.realpath(html) in map(os.path.realpath, inputs):
        raise typer.BadParameter("the page would replace a file being read", param_hint="--html")


def print_seal_faults(seals: "SealReport", style: str) -> None:
    """Before any trace is read, since a changed one may not be readable at all."""
    if style == "text":
        print_lines([("bad", warning)] for warning in seals.warnings)
        sys.stdout.flush()
    else:
        for warning in seals.warnings:
            note(printable(warning))


def write_page(path: Path, page: str) -> None:
    from touba.documents.files import write_atomically

    write_atomically(path, [page.encode()])
    note(f"Wrote {printable(str(path))}")


def print_lines(lines: "Iterable[Line]") -> None:
    from touba.audit.lines import render

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every code page has the tree's lines.
    sys.stdout.write(render(lines, colour=wants_colour(sys.stdout)))

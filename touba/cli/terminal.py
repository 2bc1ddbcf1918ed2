"""What every command does at the terminal."""

import os
import sys
from collections.abc import Iterable
from typing import Annotated, TextIO

import typer

from touba.diagnostics import Diagnostic, ToubaError, printable


def wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR")


def note(text: str) -> None:
    """Tell the person something on stderr, as plain text."""
    print(printable(text, keep="\n"), file=sys.stderr)


def print_diagnostics(diagnostics: Iterable[Diagnostic]) -> None:
    from touba.diagnostics.render import render

    sys.stderr.write(render(diagnostics, colour=wants_colour(sys.stderr)))


def print_error(error: ToubaError) -> None:
    if error.diagnostics:
        print_diagnostics(error.diagnostics)
        return
    note(f"error[{error.code}]: {printable(error.message)}")
    if error.help:
        note(f"  help: {error.help}")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"touba {version('touba')}")
        raise typer.Exit


def version_option(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Carries the options that come before a command."""

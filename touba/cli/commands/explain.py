"""`toubac explain`."""

import textwrap
from typing import Annotated

import typer

from touba.diagnostics import ToubaError, did_you_mean


def explain_command(
    code: Annotated[
        str | None, typer.Argument(metavar="[CODE]", help="A code from an error or a trace.")
    ] = None,
) -> None:
    """Say what a code means and how to fix it. With no code, list them all."""
    from touba.diagnostics.catalogue import CATALOGUE

    if code is None:
        width = max(map(len, CATALOGUE))
        for name, entry in sorted(CATALOGUE.items(), key=lambda row: (row[1].family, row[0])):
            print(f"{name:<{width}}  {entry.family}")
        return
    name = {known.casefold(): known for known in CATALOGUE}.get(code.casefold(), "")
    if not name:
        help = did_you_mean(code, CATALOGUE) or "Run `toubac explain` to list every code."
        raise ToubaError("UnknownCode", f"there is no code `{code}`", help=help)
    family, explanation = CATALOGUE[name]
    print(f"{name} ({family})\n")
    for line in explanation.splitlines():
        print(textwrap.fill(line, 88, break_long_words=False, break_on_hyphens=False))

"""`toubac lsp`."""

from importlib.util import find_spec
from typing import Annotated

import typer

from touba.cli.compilation import RootOption
from touba.diagnostics import ToubaError


def lsp_command(
    root: RootOption = None,
    stdio: Annotated[
        bool, typer.Option("--stdio", help="Changes nothing: some editors always pass it.")
    ] = False,
) -> None:
    """Serve an editor with the Language Server Protocol, on stdin and stdout."""
    if find_spec("pygls") is None:
        raise ToubaError(
            "LanguageServerNotInstalled",
            "the language server needs pygls, which is not installed",
            help='Install Touba with its `lsp` extra: pip install "touba[lsp]"',
        )
    from touba.lsp.server import serve

    raise typer.Exit(serve(root or []))

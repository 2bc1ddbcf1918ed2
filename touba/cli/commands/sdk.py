"""`touba sdk`."""

from pathlib import Path

import typer

import touba.sdk

sdk_app = typer.Typer(help="Find the SDK for handlers written in JavaScript.", no_args_is_help=True)


@sdk_app.command("path")
def path_command() -> None:
    """Print the folder of the JavaScript SDK.

    To install it beside a script, run: npm install "$(touba sdk path)"
    """
    print(Path(touba.sdk.__file__).resolve().with_name("javascript"))

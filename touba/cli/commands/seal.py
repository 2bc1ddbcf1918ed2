"""`touba seal`."""

import re
from pathlib import Path
from typing import Annotated

import typer

from touba.cli.terminal import note, print_error
from touba.diagnostics import ToubaError, printable
from touba.diagnostics.phrases import counted

seal_app = typer.Typer(
    help="Make a key for sealing traces, and check sealed traces.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


@seal_app.command()
def keygen(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Where to write the key.", readable=False)
    ],
) -> None:
    """Write a private key to FILE, and its public key to FILE.pub."""
    from touba.trace.seal_keys import generate

    public = generate(file)
    note(f"Wrote {file}, for --seal-key. Keep it from the people being audited.")
    note(f"Wrote {public}, for whoever checks the seals.")


@seal_app.command()
def check(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A folder of sealed traces.", readable=False)
    ],
    key: Annotated[Path, typer.Option(metavar="FILE.pub", help="The public key.", readable=False)],
    head: Annotated[
        str | None, typer.Option(metavar="DIGEST", help="A head that an earlier check printed.")
    ] = None,
) -> None:
    """Name each trace that is changed, missing or unsealed, and each break in the log."""
    from touba.host.resources import bare_digest
    from touba.trace.seal_check import FolderCheck
    from touba.trace.seal_keys import read_public

    if head is not None and not re.fullmatch(r"[0-9a-f]{64}", head := bare_digest(head.strip())):
        raise typer.BadParameter("a head is 64 hexadecimal digits", param_hint="--head")
    faults = 0
    try:
        checked = FolderCheck(folder, read_public(key), head)
        for fault in checked.faults():
            faults += 1
            print(printable(str(fault)))
    except ToubaError as error:
        print_error(error)
        raise typer.Exit(1) from None
    print(f"{counted(checked.unchanged, 'trace')} unchanged, {counted(faults, 'fault')}")
    if checked.head:
        print(f"head {checked.head}")
    if checked.subfolders:
        note("note: the folders inside were not checked; each has a log of its own")
    if faults:
        raise typer.Exit(1)
    if not head:
        note("Keep the head elsewhere. Without --head, a log whose end was cut off looks whole.")

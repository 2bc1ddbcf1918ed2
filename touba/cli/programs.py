"""Opening the program that a command names."""

from pathlib import Path

from touba.air import codec
from touba.air.check import Checked
from touba.cli.terminal import print_diagnostics
from touba.diagnostics import ToubaError


def open_program(path: Path) -> Checked:
    if path.suffix.lower() == ".tb":
        from touba.api.program import compile

        program = compile(path)
        if program.warnings:
            print_diagnostics(program.warnings)
        return program._checked
    try:
        return codec.read(path)
    except ToubaError as error:
        if path.suffix.lower() in (".json", ".air", "") or not path.is_file():
            raise
        help = "A program is a .tb file, or AIR from `toubac compile`."
        raise ToubaError(error.code, f"{path} is not a program", help=help) from None

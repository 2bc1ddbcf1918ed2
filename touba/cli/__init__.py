"""The `toubac` and `touba` commands."""

import errno
import gc
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from touba.cli.terminal import print_error, version_option
from touba.diagnostics import ToubaError

# Command name -> "module:function" in this package, in the order of `--help`.
TOUBAC_COMMANDS = {
    "compile": "compile:compile_command",
    "check": "check:check_command",
    "access": "access:access_command",
    "fmt": "fmt:fmt_command",
    "explain": "explain:explain_command",
    "lsp": "lsp:lsp_command",
}
TOUBA_SECTIONS = {
    "Start here": {
        "init": "scaffolding:init_command",
        "bind": "scaffolding:bind_command",
        "exec": "executing:exec_command",
        "inspect": "inspect:inspect_command",
        "serve": "serve:serve_command",
    },
    "Runs that wait": {
        "runs": "runs:runs_app",
        "approve": "deciding:approve_command",
        "reject": "deciding:reject_command",
        "answer": "deciding:answer_command",
        "resume": "resume:resume_command",
    },
    "Your own tools": {
        "python": "python:python_app",
        "mcp": "mcp:mcp_app",
        "sdk": "sdk:sdk_app",
    },
    "Audits and customers": {
        "lineage": "lineage:lineage_command",
        "seal": "seal:seal_app",
        "erase": "erase:erase_command",
    },
    "Deploying": {
        "token": "token:token_app",
        "trigger": "trigger:trigger_app",
        "worker": "worker:worker_command",
    },
    "Other names": {
        "compile": "compile:compile_command",
        "run": "executing:exec_command",
    },
}
TOUBA_COMMANDS = {name: it for section in TOUBA_SECTIONS.values() for name, it in section.items()}
ALIASES = {"touba compile": "toubac compile", "touba run": "touba exec"}
PROGRAMS = {
    "toubac": ("Compile and check Touba source. To run it, use `touba`.", TOUBAC_COMMANDS),
    "touba": (
        "Run Touba programs, and audit what they did. Start with `touba init DIR`. "
        "To check source or explain an error's code, use `toubac`.",
        TOUBA_COMMANDS,
    ),
}
_WRITE_FAULTS = (errno.EAGAIN, errno.EBADF, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOSPC)


class _InSections(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, names in TOUBA_SECTIONS.items():
            listed = [(name, self.commands[name]) for name in names if name in self.commands]
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:8}", it.get_short_help_str(200)) for name, it in listed]
                )


def toubac() -> None:
    _main("toubac")


def touba() -> None:
    _main("touba")


def application(program: str, asked: str | None = None) -> typer.Typer:
    """Start-up time is mostly imports, so only the command that was asked for is loaded."""
    summary, commands = PROGRAMS[program]
    app = typer.Typer(
        cls=_InSections if program == "touba" else None,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback(help=summary)(version_option)
    for name in [asked] if asked and asked in commands else commands:
        module, _, attribute = commands[name].partition(":")
        command = getattr(import_module(f"{__name__}.commands.{module}"), attribute)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            original = ALIASES.get(f"{program} {name}")
            # Left to itself, the list of commands cuts a long first sentence short.
            sentence = re.split(r"(?<=\.)\s", command.__doc__ or "")[0]
            short_help = f"The same as `{original}`." if original else sentence
            app.command(name, short_help=short_help)(command)
    return app


def _refuse_a_misplaced_command(program: str, asked: str = "") -> None:
    """The two programs' names are one letter apart, so say which of them was meant."""
    if asked in PROGRAMS[program][1]:
        return
    meant = [f"`{it} {asked}`" for it, (_, commands) in PROGRAMS.items() if asked in commands]
    if asked.endswith(".tb") and not asked.startswith("-"):
        meant = ["`toubac check FILE`", "`touba exec FILE`"]
    if meant:
        message = f"{program} has no command `{asked}`"
        raise ToubaError("ArgumentsInvalid", message, help=f"Did you mean {' or '.join(meant)}?")


@contextmanager
def _flushing_stdout() -> Iterator[None]:
    try:
        try:
            yield
        finally:
            if not sys.stdout.closed:
                sys.stdout.flush()
    except OSError as error:
        if error.errno not in (*_WRITE_FAULTS, errno.EPIPE):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python tries again as it exits.
        if error.errno == errno.EPIPE:
            sys.exit(1)  # Quietly, as typer does when the reader has gone.
        message = f"cannot write the output: {error.strerror}"
        raise ToubaError("OutputWriteFailed", message) from None


def _main(program: str) -> None:
    # Imports leave nothing to collect, and nor does a run, which keeps all of its events.
    gc.set_threshold(100_000)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # Closed by the caller. This takes its descriptor.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        _refuse_a_misplaced_command(program, *sys.argv[1:2])
        with _flushing_stdout():
            application(program, *sys.argv[1:2])(prog_name=program)
    except ToubaError as error:
        print_error(error)
        sys.exit(2)

"""How the outcome of a run is shown: stdout, stderr, the trace file and the exit status."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
import typer

from touba.cli.terminal import note, print_error
from touba.diagnostics import ToubaError, printable
from touba.diagnostics.faults import Failure
from touba.documents.files import write_atomically
from touba.runs.envelope import result_json
from touba.runtime.outcome import RunOutcome
from touba.trace.writing import refused_admission

Style = Literal["show", "result", "trace", "all", "json", "run-summary"]
OutputOption = Annotated[
    Style,
    typer.Option(
        "--output",
        help="What to print. `show` is the messages and then the result; `json` is an envelope.",
    ),
]
TraceOutOption = Annotated[
    Path | None,
    typer.Option("--trace-out", metavar="FILE", help="Write the trace here, however the run ends."),
]
SealKeyOption = Annotated[
    Path | None,
    typer.Option("--seal-key", metavar="FILE", help="Seal the --trace-out file with this key."),
]
FormatOption = Annotated[Literal["text", "json"], typer.Option("--format", help="How to print.")]

_MAY_HAVE_BEGUN = ("RunBusy", "RunConflict", "RunErased", "Temporal")
# JSON leaves these raw, and a terminal acts on some of them.
_RAW_CONTROLS = re.compile("[\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class Reporter:
    """Takes over stdout, so that whatever a handler prints goes to stderr and spoils no result."""

    def __init__(
        self,
        style: Style,
        trace_out: Path | None,
        seal_key: Path | None,
        *,
        needed: Sequence[Path | None],
        run_began: bool = False,
        secrets: Callable[[], Sequence[str]] = tuple,
    ) -> None:
        """`secrets` are kept out of the trace of a run that could not start."""
        self.secrets = secrets
        self._write = trace_writer(trace_out, seal_key, needed)
        self.private = [seal_key.absolute()] if seal_key else []
        self.run_began = run_began
        self._trace_name = trace_out
        self._style = style
        self._trace_out = trace_out and trace_out.absolute()  # A handler may change the folder.
        self._messages_shown = 0
        sys.stdout.flush()
        self._stdout = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        sys.stdout = sys.stderr

    def show_so_far(self, outcome: RunOutcome) -> None:
        """Before a prompt, which the messages may explain."""
        stream = self._stdout if self._style in ("show", "all") else sys.stderr.buffer
        stream.writelines(self._new_messages(outcome))
        stream.flush()

    def finish(self, outcome: RunOutcome) -> typer.Exit:
        try:
            self._save_trace(outcome)
        finally:
            self._print(outcome)
        if outcome.failure:
            _explain(outcome.failure)
        elif outcome.status != "success" and not outcome.pending:
            note(f"The run was {outcome.status}: {outcome.reason}.")
        return typer.Exit(_exit_status(outcome))

    def refuse(self, run_id: str, stage: str, error: ToubaError, status: int) -> typer.Exit:
        """For a run that could not start, or not go on."""
        print_error(error)
        trace = refused_admission(run_id, error.code, stage, time.time())
        outcome = RunOutcome(run_id, "failure", error.code, trace)
        # The file would say that the run never began, and may be that run's own trace.
        if not (self.run_began or error.code.startswith(_MAY_HAVE_BEGUN)):
            self._save_trace(outcome)
        if status == 1:
            self._print(outcome)
        return typer.Exit(status)

    def _save_trace(self, outcome: RunOutcome) -> None:
        if self._trace_out:
            self._write(self._trace_out, outcome.trace.chunks())

    def _print(self, outcome: RunOutcome) -> None:
        with self._stdout:
            self._stdout.writelines(self._output(outcome))

    def _output(self, outcome: RunOutcome) -> Iterator[bytes]:
        if self._style == "json":
            yield json_text(result_json(outcome))[:-1] + b',"trace":'
            yield from outcome.trace.chunks()
            yield b"}\n"
        if self._style == "run-summary":
            from touba.cli.run_summary import run_summary

            yield json_text(run_summary(outcome, self._trace_name), indent=True) + b"\n"
        if self._style in ("show", "all"):
            yield from self._new_messages(outcome)
        if self._style in ("show", "all") and isinstance(outcome.result, str):
            yield _line(outcome.result)
        elif self._style in ("show", "all", "result") and outcome.result is not None:
            yield json_text(outcome.result, indent=True) + b"\n"
        if self._style in ("trace", "all"):
            yield from outcome.trace.chunks()

    def _new_messages(self, outcome: RunOutcome) -> list[bytes]:
        shown, self._messages_shown = self._messages_shown, len(outcome.messages)
        return [_line(message["text"]) for message in outcome.messages[shown:]]


def trace_writer(
    trace_out: Path | None, seal_key: Path | None, needed: Sequence[Path | None]
) -> Callable[[Path, Iterable[bytes]], None]:
    """Raises now what would otherwise be found only after the run.

    `needed` are the program and the state file, which the trace must not replace.
    """
    if trace_out:
        _require_writable(trace_out)
        if os.path.realpath(trace_out) in [
            os.path.realpath(it) for it in (seal_key, *needed) if it
        ]:
            message = f"the trace would replace {trace_out}, which the run needs"
            raise ToubaError("OutputWriteFailed", message, help="Give --trace-out another name.")
    if seal_key is None:
        return write_atomically
    if trace_out is None:
        raise ToubaError("ArgumentsInvalid", "--seal-key needs --trace-out FILE")
    from touba.trace.seal import Sealer

    sealer = Sealer(seal_key)
    sealer.check(trace_out)
    return sealer.write


def _require_writable(path: Path) -> None:
    """Finding out only after the run would lose its trace."""
    if os.path.exists(path) and not os.path.isfile(path):
        writable = not os.path.isdir(path)
    else:
        folder = next(it for it in path.absolute().parents if os.path.exists(it))
        writable = folder.is_dir() and os.access(folder, os.W_OK)
    if not writable:
        help = "Name a file in a folder that you can write to."
        raise ToubaError("OutputWriteFailed", f"cannot write {path}", help=help)


def json_text(value: Any, *, indent: bool = False) -> bytes:
    text = orjson.dumps(value, option=orjson.OPT_INDENT_2 if indent else 0).decode()
    return _RAW_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def _line(text: str) -> bytes:
    return printable(text, keep="\n\t").encode() + b"\n"


def _explain(failure: Failure) -> None:
    note(f"error[{failure.code}]: {printable(failure.message)}")
    if failure.source:
        note(f"    at: {printable(failure.source)}")
    if failure.written == "unknown":
        note("  note: A write may have happened, so no fallback was run.")
    if failure.help:
        note(f"  help: {failure.help}")


def _exit_status(outcome: RunOutcome) -> int:
    if outcome.pending:
        return 3
    return {"success": 0, "failure": 1, "stopped": 4, "cancelled": 5}[outcome.status]

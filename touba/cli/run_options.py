"""The options that say what to run, and within which limits."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from touba.diagnostics import ToubaError
from touba.documents.json_text import parse_document, read_document

INVALID = "ArgumentsInvalid"


def _limit(help: str, least: int = 0) -> Any:
    return typer.Option(min=least, metavar="N", help=help, callback=_bounded)


def _bounded(value: int | None) -> int | None:
    if value is not None and value >= 2**53:
        raise typer.BadParameter("it is too large")
    return value


ProgramArgument = Annotated[
    Path, typer.Argument(metavar="PROGRAM", help="An AIR file, or a .tb file to compile first.")
]
Entry = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A strategy, skill or function. Default: the first."),
]
InputsJson = Annotated[
    str | None, typer.Option(metavar="JSON", help="An object of the values that the entry takes.")
]
Inputs = Annotated[Path | None, typer.Option(metavar="FILE", help="The same, from a JSON file.")]
Initiator = Annotated[str | None, typer.Option("--as", metavar="NAME", help="Who starts the run.")]
RunId = Annotated[
    str | None,
    typer.Option(metavar="ID", help="Name the run. Starting a stored run again resumes it."),
]
For = Annotated[
    list[str] | None,
    typer.Option("--for", metavar="KEY=VALUE", help="The principal, as customer=c-1. Repeatable."),
]
Otel = Annotated[
    bool, typer.Option("--otel", help="Export spans, as the OTEL_ environment variables say.")
]

DecisionProvider = Annotated[Path | None, typer.Option(hidden=True)]
Model = Annotated[
    str | None,
    typer.Option(metavar="PROVIDER:NAME", help="The model of each agent that has no binding."),
]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="The server of --model.")]
DecisionsJson = Annotated[
    str | None,
    typer.Option(metavar="JSON", help="An object from agent refs to what each must call."),
]
Decisions = Annotated[Path | None, typer.Option(metavar="FILE", help="The same, from a JSON file.")]

MaxRunMs = Annotated[int | None, _limit("Fail after this much active time.", 1)]
RunTimeoutMs = Annotated[int | None, _limit("Cancel after this long, even during a call.", 1)]
MaxSteps = Annotated[int | None, _limit("Statements and tests. Default: 1,000,000.", 1)]
MaxToolCalls = Annotated[int | None, _limit("Calls of tools.")]
MaxAgentInvocations = Annotated[int | None, _limit("Calls of agents.")]
MaxProviderCalls = Annotated[int | None, _limit("Calls of models. Default: 1,000.")]
MaxTokensTotal = Annotated[int | None, _limit("Tokens, in and out, over all models.")]
MaxLoopIterations = Annotated[int | None, _limit("Turns of any loop. Default: 100 for `while`.", 1)]
MaxAgentSteps = Annotated[int | None, _limit("Choices in one agent call. Default: 8.", 1)]
MaxObservationBytes = Annotated[
    int | None, _limit("What one agent call shows its model. Default: 1,048,576.", 1)
]


def principal_of(pairs: list[str] | None) -> dict[str, str]:
    """From each `--for KEY=VALUE`."""
    principal: dict[str, str] = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not (key and equals):
            help = "Write it as in `--for customer=c-1`."
            raise ToubaError(INVALID, "--for takes KEY=VALUE", help=help)
        if not value or pair.encode(errors="replace").decode() != pair:
            help = "Give it a value, in UTF-8."
            raise ToubaError("PrincipalInvalid", "a value of --for is not valid", help=help)
        if principal.setdefault(key, value) != value:
            help = "A principal has one value for each key."
            raise ToubaError("PrincipalInvalid", "--for names one key twice", help=help)
    return principal


def json_option(name: str, inline: str | None, file: Path | None) -> Any:
    """The value of `--NAME-json` or of `--NAME FILE`, or an empty object."""
    if inline is not None and file:
        raise ToubaError(INVALID, f"pass --{name} or --{name}-json, not both")
    if file and str(file).startswith("{") and not os.path.exists(file):
        raise ToubaError(INVALID, f"--{name} takes a file", help=f"For JSON, use --{name}-json.")
    if file:
        return read_document(file, code=INVALID).value
    return {} if inline is None else parse_document(inline, f"--{name}-json", code=INVALID).value

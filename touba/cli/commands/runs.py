"""`touba runs`: listing, showing, deleting and resolving stored runs."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from touba.air.refs import name_of
from touba.cli.backend import BackendOptions, RunArgument, ask_service, placed
from touba.cli.reporting import FormatOption, json_text
from touba.cli.run_options import INVALID, For, json_option, principal_of
from touba.cli.waiting import deciding_commands, describe, how_to_go_on, resolving_commands, whom
from touba.diagnostics import ToubaError, printable
from touba.dispatch.effects import Resolution
from touba.runs.decisions import checked_name
from touba.runs.envelope import doubt_json, question_json, summary_json
from touba.runs.records import FINISHED, RunDetails, RunQuery, RunState, RunSummary, UncertainWrite
from touba.runs.service import RunService
from touba.trace.events import iso_time

runs_app = typer.Typer(rich_markup_mode=None)

Status = Annotated[RunState | None, typer.Option("--status", help="Only runs in this state.")]


@runs_app.callback(invoke_without_command=True)
@placed
def list_command(
    context: typer.Context,
    status: Status = None,
    named: For = None,
    format: FormatOption = "text",
    *,
    place: BackendOptions,
) -> None:
    """List stored runs, newest first; or show, delete or resolve one."""
    context.obj = place
    if context.invoked_subcommand:
        return
    query = RunQuery(status, principal_of(named))
    runs = ask_service(place, lambda service: service.runs(query)).items
    if format == "json":
        print(json_text({"runs": [summary_json(it) for it in runs]}, indent=True).decode())
    else:
        _print(_table(runs) if runs else iter(["No runs."]))


@runs_app.command("show")
@placed
def show_command(
    context: typer.Context,
    run: RunArgument,
    format: FormatOption = "text",
    *,
    place: BackendOptions,
) -> None:
    """Show a run's requests, decisions and writes in doubt."""
    place = _either(context, place)
    details = ask_service(place, lambda service: service.show(run))
    if format == "json":
        print(json_text(_details_json(details), indent=True).decode())
    else:
        _print(_details(place, details))


@runs_app.command("delete")
@placed
def delete_command(context: typer.Context, run: RunArgument, *, place: BackendOptions) -> None:
    """Remove a run and all that it stored."""
    ask_service(_either(context, place), lambda service: service.delete(run))
    print(f"Deleted {run}.")


@runs_app.command("resolve")
@placed
def resolve_command(
    context: typer.Context,
    run: RunArgument,
    call: Annotated[
        str | None,
        typer.Argument(metavar="[CALL]", help="Needed only if several writes are in doubt."),
    ] = None,
    *,
    applied: Annotated[
        bool,
        typer.Option(
            "--applied/--not-applied", help="Whether it happened. If not, a resume makes it again."
        ),
    ],
    value_json: Annotated[
        str | None, typer.Option(metavar="JSON", help="With --applied: what the tool gave.")
    ] = None,
    value: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The same, from a JSON file.")
    ] = None,
    name: Annotated[str | None, typer.Option("--as", metavar="NAME", help="Who looked.")] = None,
    place: BackendOptions,
) -> None:
    """Record what really happened to a write whose outcome is unknown."""
    if applied != (value_json is not None or value is not None):
        message = "--applied needs the tool's result, and --not-applied takes none"
        raise ToubaError(INVALID, message, help="For a Text: --applied --value-json '\"r-17\"'.")
    resolution = Resolution(
        "applied" if applied else "not_applied",
        json_option("value", value_json, value) if applied else None,
        None if name is None else checked_name(name),
    )
    place = _either(context, place)

    async def resolve(service: RunService) -> tuple[RunSummary, UncertainWrite]:
        return await service.summary(run), await service.resolve(run, call, resolution)

    summary, doubt = ask_service(place, resolve)
    _print(iter([_doubt_line(doubt), *how_to_go_on(place, summary)]))


def _either(context: typer.Context, place: BackendOptions) -> BackendOptions:
    """An option may come before the subcommand or after it."""
    pairs: Iterator[Any] = zip(place, context.obj, strict=True)
    return BackendOptions(*(before if after is None else after for after, before in pairs))


def _print(lines: Iterator[str]) -> None:
    for line in lines:
        print(printable(line))


def _table(runs: Sequence[RunSummary]) -> Iterator[str]:
    any_principal = any(it.principal for it in runs)
    rows = [("RUN", "STATE", "STARTED", "ENTRY", "REASON", "FOR" if any_principal else "")]
    for it in runs:
        started, entry = iso_time(it.started_at), name_of(it.entry_ref)
        rows.append((it.run_id, it.state, started, entry, it.reason or "", whom(it.principal)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _details(place: BackendOptions, details: RunDetails) -> Iterator[str]:
    run = details.summary
    by = f" by {details.initiator}" if details.initiator else ""
    yield f"Run {run.run_id}: {run.state}" + (f" ({run.reason})" if run.reason else "")
    yield f"{run.entry_ref}, started {iso_time(run.started_at)}{by}"
    if run.principal:
        yield f"It is for {whom(run.principal)}."
    for question in details.questions:
        yield from ("", *describe(question.request, {}))
        if decision := question.decision:
            by = f" by {decision.subject_ref}" if decision.subject_ref else ""
            text = f": {decision.text}" if decision.text else "."
            yield f"  {decision.decision.capitalize()}{by} at {iso_time(decision.at)}{text}"
        elif run.state not in FINISHED:
            yield from (f"  {it}" for it in deciding_commands(place, run.run_id, question.request))
    for doubt in details.doubts:
        yield from ("", _doubt_line(doubt))
        yield from (f"  {it}" for it in resolving_commands(place, run.run_id, doubt))
    if run.state not in ("running", "idle", *FINISHED):
        yield from ("", *how_to_go_on(place, run))


def _doubt_line(doubt: UncertainWrite) -> str:
    effect = f" ({doubt.effect_id})" if doubt.effect_id else ""
    found = doubt.resolution
    verdict = f"recorded as {found.outcome.replace('_', ' ')}" if found else "in doubt"
    return f"The write by {name_of(doubt.tool_ref)} at call {doubt.call_id}{effect} is {verdict}."


def _details_json(details: RunDetails) -> dict[str, Any]:
    return summary_json(details.summary) | {
        "initiator": details.initiator,
        "requests": [question_json(it) for it in details.questions],
        "writes_in_doubt": [doubt_json(it) for it in details.doubts],
    }

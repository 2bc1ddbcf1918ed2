"""`touba approve`, `touba reject` and `touba answer`."""

import time
from typing import Annotated

import typer

from touba.cli.backend import BackendOptions, RunArgument, ask_service, placed
from touba.cli.waiting import describe, how_to_go_on
from touba.guard.decisions import Decision
from touba.runs.decisions import answered, signed
from touba.runs.records import Question, RunSummary
from touba.runs.service import RunService

Request = Annotated[
    str | None,
    typer.Argument(metavar="[REQUEST]", help="Needed only if the run waits on several."),
]
Signer = Annotated[
    str, typer.Option("--as", metavar="NAME", help="Who decides. Recorded, not authenticated.")
]
Roles = Annotated[
    list[str] | None,
    typer.Option("--role", metavar="ROLE", help="A role that the signer holds. Repeatable."),
]
Comment = Annotated[str | None, typer.Option(metavar="TEXT", help="The program can read it.")]


@placed
def approve_command(
    run: RunArgument,
    request: Request = None,
    *,
    signer: Signer,
    roles: Roles = None,
    comment: Comment = None,
    place: BackendOptions,
) -> None:
    """Approve what a run waits for. `touba resume` then goes on."""
    _record(place, run, request, signed(True, signer, roles or (), comment, time.time()))


@placed
def reject_command(
    run: RunArgument,
    request: Request = None,
    *,
    signer: Signer,
    roles: Roles = None,
    comment: Comment = None,
    place: BackendOptions,
) -> None:
    """Reject what a run waits for. `touba resume` then goes on."""
    _record(place, run, request, signed(False, signer, roles or (), comment, time.time()))


@placed
def answer_command(
    run: RunArgument,
    request: Request = None,
    *,
    text: Annotated[str, typer.Option("--text", metavar="TEXT", help="The answer.")],
    name: Annotated[str | None, typer.Option("--as", metavar="NAME", help="Who answers.")] = None,
    place: BackendOptions,
) -> None:
    """Answer a run's question. `touba resume` then goes on."""
    _record(place, run, request, answered(text, name, time.time()))


def _record(place: BackendOptions, run_id: str, request_id: str | None, decision: Decision) -> None:
    async def decide(service: RunService) -> tuple[RunSummary, Question]:
        return await service.summary(run_id), await service.decide(run_id, request_id, decision)

    run, question = ask_service(place, decide)
    by = f" by {decision.subject_ref}" if decision.subject_ref else ""
    print(*describe(question.request, {}), sep="\n")
    print(f"{decision.decision.capitalize()}{by}.", "\n".join(how_to_go_on(place, run)))

"""Telling a person what a run waits for, and asking at a terminal."""

import getpass
import sys
import time
from collections.abc import Iterator, Sequence

from touba.air.principals import Principal
from touba.air.refs import Ref, kind_of, name_of
from touba.cli.backend import BackendOptions, Connection
from touba.cli.reporting import json_text
from touba.cli.terminal import note, print_error
from touba.diagnostics import ToubaError, printable
from touba.diagnostics.faults import Fault
from touba.dispatch.effects import PersonRequest
from touba.guard.decisions import Decision
from touba.runs.decisions import accept, answered, signed
from touba.runs.envelope import principal_of
from touba.runs.records import RunDetails, RunSummary, UncertainWrite
from touba.runtime.outcome import RunOutcome
from touba.trace.events import iso_time

_MOST_LISTED = 10
_RETRIED = ("provider", "handler")
_SETTLED_ELSEWHERE = ("RequestAlreadyDecided", "HumanApprovalExpired")
_VERDICTS = {"y": True, "yes": True, "n": False, "no": False, "": None, "l": None, "later": None}


def describe(request: PersonRequest, principal: Principal) -> Iterator[str]:
    """All that is asked. The margin keeps a value's lines from passing for Touba's own."""
    owner = name_of(request.owner_ref)
    wanted = {
        "ask": "asks",
        "agent_review": "asks for a review of",
        "required_approval": "needs an approval of",
        "tool_approval": f"needs an approval to call {name_of(request.tool_ref or '')} with",
    }
    yield f"{request.request_id}: {owner} {wanted[request.mode]}"
    context = request.context
    text = context if isinstance(context, str) else json_text(context, indent=True).decode()
    yield from (f"  | {printable(line)}" for line in text.split("\n"))
    if principal:
        yield f"  The run is for {whom(principal)}."
    for argument, sources in request.untrusted.items():
        yield f"  Its argument `{argument}` came from untrusted data: {_names(sources)}."
    if request.untrusted_decision:
        yield f"  Untrusted data led to this call: {_names(request.untrusted_decision)}."
    if request.roles:
        yield f"  The signer must hold the role {printable(' and '.join(request.roles))}."
    if request.excluded_initiator:
        yield f"  The signer must not be {request.excluded_initiator}, who started the run."
    if request.excludes_previous_approvers:
        yield "  The signer must not have approved anything else in this run."
    if request.expires_at:
        yield f"  Its deadline is {iso_time(request.expires_at)}."


def whom(principal: Principal) -> str:
    return printable(", ".join(f"{key}={value}" for key, value in principal.items()))


def deciding_commands(place: BackendOptions, run_id: str, request: PersonRequest) -> list[str]:
    if request.kind == "input":
        return [place.command("answer", run_id, request.request_id, "--text", "TEXT")]
    roles = (word for role in request.roles for word in ("--role", role))
    words = (run_id, request.request_id, "--as", "NAME", *roles)
    return [printable(place.command(verb, *words)) for verb in ("approve", "reject")]


def resolving_commands(place: BackendOptions, run_id: str, doubt: UncertainWrite) -> list[str]:
    verdicts = (("--applied", "--value-json", "JSON"), ("--not-applied",))
    return [place.command("runs", "resolve", run_id, doubt.call_id, *it) for it in verdicts]


def how_to_go_on(place: BackendOptions, run: RunSummary) -> list[str]:
    if kind_of(run.entry_ref) == "agent":
        return ["This is a session. It goes on when its agent makes the same call again."]
    return ["To go on:", f"  {printable(place.command('resume', run.run_id))}"]


def say_how_to_go_on(place: BackendOptions, outcome: RunOutcome) -> None:
    note(f"Run {outcome.run_id} is waiting for a person.")
    for request in outcome.pending[:_MOST_LISTED]:
        commands = (f"  {it}" for it in deciding_commands(place, outcome.run_id, request))
        note("\n".join(["", *describe(request, principal_of(outcome)), *commands]))
    if (more := len(outcome.pending) - _MOST_LISTED) > 0:
        note(f"\nAnd {more:,} more:\n  {place.command('runs', 'show', outcome.run_id)}")
    note(f"\nThen go on:\n  {place.command('resume', outcome.run_id)}")


def say_how_to_recover(place: BackendOptions, details: RunDetails) -> None:
    run_id = details.summary.run_id
    for doubt in details.doubts[:_MOST_LISTED]:
        note(f"\nFind out whether {name_of(doubt.tool_ref)} wrote, and record it with one of:")
        note("\n".join(f"  {it}" for it in resolving_commands(place, run_id, doubt)))
    note(f"\nThe run can go on:\n  {place.command('resume', run_id)}")


def say_how_to_retry(place: BackendOptions, outcome: RunOutcome) -> None:
    failure = outcome.failure
    if failure and failure.written == "nothing" and Fault.of(failure).family in _RETRIED:
        advice = "Once the cause is mended, the call can be made again"
        if failure.may_have_acted:
            advice = "The call may have acted. To record whether it did, and go on, begin with"
        note(f"\n{advice}:\n  {place.command('resume', outcome.run_id, '--retry')}")


def is_attended() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def prompt(connection: Connection, run_id: str, pending: Sequence[PersonRequest]) -> bool:
    """Ask about each request. True if any is settled now, so that the run can move."""
    moved = False
    for request in pending:
        try:
            details = connection.wait(connection.service.show(run_id))
            if decision := _ask(details, request):
                connection.wait(connection.service.decide(run_id, request.request_id, decision))
                moved = True
        except ToubaError as refusal:
            print_error(refusal)
            moved = moved or refusal.code in _SETTLED_ELSEWHERE
        except (EOFError, KeyboardInterrupt):
            note("")
            return False
    return moved


def _ask(details: RunDetails, request: PersonRequest) -> Decision | None:
    name = details.initiator or _login_name()
    note("\n".join(["", *describe(request, details.summary.principal)]))
    if request.kind == "input":
        return answered(_read("Your answer (Ctrl-D leaves it for later): "), name, time.time())
    name = name or _read("Your name: ")
    # Nobody is asked for a decision that would then be refused.
    accept(
        details.questions, request.request_id, signed(True, name, request.roles, None, time.time())
    )
    holding = f", holding the role {' and '.join(request.roles)}" if request.roles else ""
    reply = None
    while reply not in _VERDICTS:
        reply = _read(f"Approve as {name}{holding}? [yes/no/LATER] ").strip().lower()
    verdict = _VERDICTS[reply]
    return None if verdict is None else signed(verdict, name, request.roles, None, time.time())


def _names(sources: Sequence[Ref]) -> str:
    return ", ".join(f"{kind_of(it)} {name_of(it)}" for it in sources)


def _read(question: str) -> str:
    print(printable(question), end="", file=sys.stderr, flush=True)
    line = sys.stdin.buffer.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return line.rstrip(b"\r\n").decode(errors="surrogateescape")


def _login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return None

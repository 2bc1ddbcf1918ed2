"""`touba exec` and `touba resume`."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer
from attrs import evolve

from touba.air import codec
from touba.air.check import Checked
from touba.cli import run_options as option
from touba.cli.backend import (
    BackendOptions,
    Connection,
    RunArgument,
    connected,
    exit_status,
    placed,
)
from touba.cli.driving import drive
from touba.cli.host_options import HostOption, ManifestOption, ResourcesOption
from touba.cli.reporting import OutputOption, Reporter, TraceOutOption
from touba.cli.terminal import print_diagnostics
from touba.diagnostics import ToubaError, printable
from touba.dispatch.limits import Limits
from touba.engine import Engine
from touba.runs.background import BackgroundLoop
from touba.runs.setup import Setup, needs_state
from touba.runtime.requests import RunOutcome, RunRequest, new_run_id, run_request
from touba.trace.events import Event

if TYPE_CHECKING:
    from touba.runs.service import RunDetails, RunService

_Step = Callable[["RunService", list[Event]], Coroutine[Any, Any, RunOutcome]]

_STAGE_OF_CODE = {
    "InvalidToolBindingManifest": "manifest",
    "HandlerConfigurationInvalid": "manifest",
    "BudgetExceeded": "manifest",
    "InvalidSecretsFile": "secrets",
    "SecretValueInState": "inputs",
    **dict.fromkeys(("RunNotFound", "RunConflict", "RunBusy", "JournalInvalid"), "state"),
    **dict.fromkeys(("StateInvalid", "StateUnavailable", "StateVersionUnsupported"), "state"),
}


@placed
def exec_command(
    program: option.ProgramArgument,
    entry: option.Entry = None,
    inputs_json: option.InputsJson = None,
    inputs: option.Inputs = None,
    output: OutputOption = "show",
    trace_out: TraceOutOption = None,
    initiator: option.Initiator = None,
    run_id: option.RunId = None,
    host: HostOption = None,
    manifest: ManifestOption = None,
    resources: ResourcesOption = None,
    model: option.Model = None,
    base_url: option.BaseUrl = None,
    agent_decisions_json: option.DecisionsJson = None,
    agent_decisions: option.Decisions = None,
    max_run_ms: option.MaxRunMs = None,
    run_timeout_ms: option.RunTimeoutMs = None,
    max_steps: option.MaxSteps = None,
    max_tool_calls: option.MaxToolCalls = None,
    max_agent_invocations: option.MaxAgentInvocations = None,
    max_provider_calls: option.MaxProviderCalls = None,
    max_tokens_total: option.MaxTokensTotal = None,
    max_loop_iterations: option.MaxLoopIterations = None,
    max_agent_steps: option.MaxAgentSteps = None,
    max_observation_bytes: option.MaxObservationBytes = None,
    *,
    place: BackendOptions,
) -> None:
    """Run a program.

    Exits 0 on success, 1 on a failure or refusal, 2 on bad usage or an invalid program, 3 when
    waiting for a person, 4 when stopped and 5 when cancelled.
    """
    reporter = Reporter(output, trace_out)
    name = new_run_id() if run_id is None else run_id
    limits = Limits(
        max_run_ms=max_run_ms,
        max_steps=max_steps,
        max_tool_calls=max_tool_calls,
        max_agent_invocations=max_agent_invocations,
        max_provider_calls=max_provider_calls,
        max_tokens_total=max_tokens_total,
        max_loop_iterations=max_loop_iterations,
        max_agent_steps=max_agent_steps,
        max_observation_bytes=max_observation_bytes,
    )
    with _admitting(reporter, name, "arguments"):
        values = option.json_option("inputs", inputs_json, inputs)
        decisions = option.json_option("agent-decisions", agent_decisions_json, agent_decisions)
    with _admitting(reporter, name, "air"):
        checked = open_program(program)
    with _admitting(reporter, name, "inputs"):
        request = run_request(
            checked.program,
            entry=entry,
            inputs=values,
            limits=limits,
            run_id=name,
            initiator=initiator,
            decisions=decisions,
        )
    setup = evolve(
        Setup.of(host, manifest, resources, place.secrets), model=model, base_url=base_url
    )
    command = _Command(place, setup, reporter, name, run_timeout_ms)
    raise command.start(checked, request, is_new=run_id is None)


@placed
def resume_command(
    run: RunArgument,
    output: OutputOption = "show",
    trace_out: TraceOutOption = None,
    host: HostOption = None,
    manifest: ManifestOption = None,
    resources: ResourcesOption = None,
    model: option.Model = None,
    base_url: option.BaseUrl = None,
    max_run_ms: option.MaxRunMs = None,
    run_timeout_ms: option.RunTimeoutMs = None,
    max_steps: option.MaxSteps = None,
    max_tool_calls: option.MaxToolCalls = None,
    max_agent_invocations: option.MaxAgentInvocations = None,
    max_provider_calls: option.MaxProviderCalls = None,
    max_tokens_total: option.MaxTokensTotal = None,
    *,
    place: BackendOptions,
) -> None:
    """Go on with a stored run, repeating nothing that it finished.

    The run remembers its program, host and model, so name a host or model only if it has moved.
    A limit can only be lowered. Exits as `touba exec` does.
    """
    limits = Limits(
        max_run_ms=max_run_ms,
        max_steps=max_steps,
        max_tool_calls=max_tool_calls,
        max_agent_invocations=max_agent_invocations,
        max_provider_calls=max_provider_calls,
        max_tokens_total=max_tokens_total,
    )
    setup = evolve(
        Setup.of(host, manifest, resources, place.secrets), model=model, base_url=base_url
    )
    reporter = Reporter(output, trace_out, run_began=True)
    command = _Command(place, setup, reporter, run, run_timeout_ms)
    raise command.run(lambda service, events: service.resume(run, limits, events))


class _Command(NamedTuple):
    place: BackendOptions
    setup: Setup
    reporter: Reporter
    run_id: str
    timeout_ms: int | None

    def start(self, checked: Checked, request: RunRequest, *, is_new: bool) -> typer.Exit:
        engine = None
        if is_new and self.place.temporal is None:
            with _admitting(self.reporter, self.run_id, "resources"):
                self.place.check()
                engine = self.setup.engine(checked)
                request = engine.within_host_limits(request)
            if not (self.place.state or engine.models or needs_state(engine)):
                return self._run_unstored(engine, request)
        return self.run(lambda service, events: service.start(checked, request, events), engine)

    def run(self, step: _Step, engine: Engine | None = None) -> typer.Exit:
        while True:
            # Each turn reads the host's files anew, since they may change during a prompt.
            with (
                _admitting(self.reporter, self.run_id, "resources"),
                connected(self.place, self.setup, engine) as connection,
            ):
                events: list[Event] = []
                work = step(connection.service, events)
                outcome = drive(connection.loop, work, events, self.timeout_ms)
                self.reporter.run_began = True
                if not (outcome.pending and self._prompt(connection, outcome)):
                    unfinished = _unfinished(connection, outcome)
                    break
            step, engine = self._resume, None
        status = self.reporter.finish(outcome)
        if outcome.pending or unfinished:
            from touba.cli import waiting

            if unfinished:
                waiting.say_how_to_recover(self.place, unfinished)
            else:
                waiting.say_how_to_go_on(self.place, outcome)
        return status

    def _run_unstored(self, engine: Engine, request: RunRequest) -> typer.Exit:
        """Most runs are of this kind, and start sooner for loading no run service."""
        if engine.warnings:
            print_diagnostics(engine.warnings)
        events: list[Event] = []
        loop = BackgroundLoop()
        try:
            outcome = drive(loop, engine.run(request, events=events), events, self.timeout_ms)
        finally:
            loop.close(engine.close())
        return self.reporter.finish(outcome)

    def _prompt(self, connection: Connection, outcome: RunOutcome) -> bool:
        from touba.cli import waiting

        if not waiting.is_attended():
            return False
        self.reporter.show_so_far(outcome)
        return waiting.prompt(connection, self.run_id, outcome.pending)

    async def _resume(self, service: "RunService", events: list[Event]) -> RunOutcome:
        return await service.resume(self.run_id, Limits(), events)


def _unfinished(connection: Connection, outcome: RunOutcome) -> "RunDetails | None":
    """The stored run, if it ended in a way that it can recover from."""
    if outcome.status != "success" and not outcome.pending:
        with suppress(ToubaError):
            details = connection.wait(connection.service.show(outcome.run_id))
            if details.summary.state in ("cancelled", "in_doubt", "interrupted", "refused"):
                return details
    return None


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


@contextmanager
def _admitting(reporter: Reporter, run_id: str, stage: str) -> Iterator[None]:
    try:
        yield
    except ToubaError as error:
        status = 2 if stage == "air" else exit_status(error)
        raise reporter.refuse(
            printable(run_id), _STAGE_OF_CODE.get(error.code, stage), error, status
        ) from None

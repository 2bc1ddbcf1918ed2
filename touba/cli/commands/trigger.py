"""`touba trigger serve` and `touba trigger run`, with the reference implementation's flags."""

from pathlib import Path
from typing import Annotated

import typer

from touba.cli import run_options, serving
from touba.cli.backend import BackendOptions, exiting_if_refused, with_options
from touba.cli.host_options import HostOption, ManifestOption, ResourcesOption, SecretsOption
from touba.cli.programs import open_program
from touba.cli.reporting import OutputOption, Reporter, SealKeyOption, TraceOutOption
from touba.cli.running import RunCommand, admitting
from touba.cli.script_options import ScriptOptions
from touba.diagnostics import ToubaError
from touba.dispatch.limits import Limits
from touba.runs.setup import Setup
from touba.runtime.requests import new_run_id
from touba.server import require_extra
from touba.server.settings import (
    DEFAULT_PORT,
    MAX_QUEUED,
    Bounds,
    ServerSettings,
    TriggerSecrets,
    secret_in,
)

trigger_app = typer.Typer(
    help="Run triggers alone, without the rest of `touba serve`.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

DEFAULT_STATE = Path(".touba", "triggers.sqlite")
State = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help=f"The file that keeps runs. Default: {DEFAULT_STATE}."),
]
StateByAnotherName = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The state file, if --state is not given.")
]
ApprovalHost = Annotated[Path | None, typer.Option(hidden=True)]


@trigger_app.command("serve")
def serve_command(
    program: run_options.ProgramArgument,
    manifest: ManifestOption = None,
    host: Annotated[
        str,
        typer.Option(metavar="ADDRESS", help="Where to listen. A folder names the host files."),
    ] = "127.0.0.1",
    port: serving.Port = DEFAULT_PORT,
    trigger: Annotated[
        str | None, typer.Option(metavar="REF", help="Serve this one alone.")
    ] = None,
    state: State = None,
    queue: StateByAnotherName = None,
    effect_journal: StateByAnotherName = None,
    queue_max_entries: serving.QueueMaxEntries = MAX_QUEUED,
    max_attempts: serving.MaxAttempts = 3,
    max_events: serving.MaxEvents = None,
    auth_token_env: serving.TokenVariable = None,
    signature_secret_env: serving.SignatureVariable = None,
    management_token_env: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The variable that holds the token of /_touba/approvals."
        ),
    ] = None,
    trace_dir: serving.Traces = None,
    seal_key: serving.SealKey = None,
    resources: ResourcesOption = None,
    secrets: SecretsOption = None,
    model: run_options.Model = None,
    base_url: run_options.BaseUrl = None,
    agent_decision_provider: run_options.DecisionProvider = None,
    human_approval_host: ApprovalHost = None,
) -> None:
    """Serve the program's `on request` triggers."""
    require_extra()
    if human_approval_host:
        help = "Leave it out. Decide with `touba approve --state FILE`, or use `touba serve`."
        raise ToubaError("ArgumentsInvalid", "--human-approval-host is not supported", help=help)
    checked, is_folder = open_program(program), Path(host).is_dir()
    setup = Setup.of(host if is_folder else None, manifest, resources, secrets)
    setup = setup.with_model(model, base_url, agent_decision_provider)
    with exiting_if_refused():
        settings = ServerSettings(
            address="127.0.0.1" if is_folder else host,
            port=port,
            secrets=TriggerSecrets(
                secret_in(auth_token_env, "--auth-token-env"),
                secret_in(signature_secret_env, "--signature-secret-env"),
                secret_in(management_token_env, "--management-token-env"),
            ),
            bounds=Bounds(max_running=1, max_queued=queue_max_entries, max_attempts=max_attempts),
            traces=trace_dir,
            seal_key=seal_key,
            only_trigger=trigger,
            max_events=max_events,
        )
        place = state or queue or effect_journal or DEFAULT_STATE
        serving.serve_until_stopped(checked, setup, place, settings)


@trigger_app.command("run")
@with_options("script", ScriptOptions)
def run_command(
    program: run_options.ProgramArgument,
    trigger: Annotated[str, typer.Option(metavar="REF", help="An `on schedule` trigger.")],
    max_runs: Annotated[int, typer.Option(min=1, metavar="N", help="How many runs to make.")] = 1,
    state: State = None,
    output: OutputOption = "show",
    trace_out: TraceOutOption = None,
    seal_key: SealKeyOption = None,
    host: HostOption = None,
    manifest: ManifestOption = None,
    resources: ResourcesOption = None,
    secrets: SecretsOption = None,
    model: run_options.Model = None,
    base_url: run_options.BaseUrl = None,
    agent_decision_provider: run_options.DecisionProvider = None,
    max_run_ms: run_options.MaxRunMs = None,
    run_timeout_ms: run_options.RunTimeoutMs = None,
    max_steps: run_options.MaxSteps = None,
    max_tool_calls: run_options.MaxToolCalls = None,
    max_agent_invocations: run_options.MaxAgentInvocations = None,
    max_provider_calls: run_options.MaxProviderCalls = None,
    max_loop_iterations: run_options.MaxLoopIterations = None,
    *,
    script: ScriptOptions,
) -> None:
    """Run a schedule in the foreground, until a run does not succeed.

    It waits one interval before each run. Several runs print a JSON list. It exits as `touba exec`
    does for the last.
    """
    require_extra()
    from touba.cli.scheduled_runs import ScheduledRuns

    place = BackendOptions(secrets, state or script.effect_journal or DEFAULT_STATE)
    style = output if max_runs == 1 else "result"
    reporter = Reporter(style, trace_out, seal_key, needed=[program, place.state])
    name = new_run_id()
    limits = Limits(
        max_run_ms=max_run_ms,
        max_steps=max_steps,
        max_tool_calls=max_tool_calls,
        max_agent_invocations=max_agent_invocations,
        max_provider_calls=max_provider_calls,
        max_loop_iterations=max_loop_iterations,
    )
    with admitting(reporter, name, "air"):
        checked = open_program(program)
    with admitting(reporter, name, "trigger"):
        setup = Setup.of(host, manifest, resources, secrets)
        setup = setup.with_model(model, base_url, agent_decision_provider)
        if script.require_resource_bindings:
            script.check_resources(checked.program, setup.host())
        answers = script.answers(checked.program)
        command = RunCommand(place, setup, reporter, name, run_timeout_ms, False, answers.to)
        runs = ScheduledRuns(checked, trigger, script.limits(limits), command)
    raise runs.make(max_runs)

"""`touba exec`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from touba.air.check import Checked
from touba.api import program as programs
from touba.cli import run_options as option
from touba.cli.driving import drive
from touba.cli.host_options import HostOption, ManifestOption, ResourcesOption, SecretsOption
from touba.cli.reporting import OutputOption, Reporter, TraceOutOption
from touba.cli.terminal import print_diagnostics
from touba.diagnostics import ToubaError
from touba.engine import Engine, ModelOptions
from touba.host.files import HostPaths, load_host
from touba.runtime.background import BackgroundLoop
from touba.runtime.limits import Limits
from touba.runtime.requests import new_run_id, run_request
from touba.trace.events import Event

_USAGE_CODES = ("ArgumentsInvalid", "HostFolderNotFound")
_STAGE_OF_CODE = {
    "InvalidToolBindingManifest": "manifest",
    "HandlerConfigurationInvalid": "manifest",
    "BudgetExceeded": "manifest",
    "InvalidSecretsFile": "secrets",
}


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
    secrets: SecretsOption = None,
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
    with _admitting(reporter, name, "resources"):
        files = load_host(HostPaths.find(host, manifest, resources, secrets))
        engine = Engine(checked, files, ModelOptions(model, base_url))
    if engine.warnings:
        print_diagnostics(engine.warnings)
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
        request = engine.within_host_limits(request)
    events: list[Event] = []
    loop = BackgroundLoop()
    try:
        outcome = drive(loop, engine.run(request, events=events), events, run_timeout_ms)
    finally:
        loop.close(engine.close())
    raise reporter.finish(outcome)


def open_program(path: Path) -> Checked:
    program = programs.compile(path) if path.suffix.lower() == ".tb" else programs.load(path)
    if program.warnings:
        print_diagnostics(program.warnings)
    return program._checked


@contextmanager
def _admitting(reporter: Reporter, run_id: str, stage: str) -> Iterator[None]:
    try:
        yield
    except ToubaError as error:
        status = 2 if stage == "air" or error.code in _USAGE_CODES else 1
        raise reporter.refuse(
            run_id, _STAGE_OF_CODE.get(error.code, stage), error, status
        ) from None

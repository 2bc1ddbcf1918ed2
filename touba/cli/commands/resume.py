"""`touba resume`."""

from typing import Annotated

import typer

from touba.cli import run_options as option
from touba.cli.backend import BackendOptions, RunArgument, placed
from touba.cli.host_options import HostOption, ManifestOption, ResourcesOption
from touba.cli.reporting import OutputOption, Reporter, SealKeyOption, TraceOutOption
from touba.cli.running import RunCommand
from touba.dispatch.limits import Limits
from touba.runs.setup import Setup

Retry = Annotated[
    bool,
    typer.Option("--retry", help="Make again the model's or handler's call that failed the run."),
]


@placed
def resume_command(
    run: RunArgument,
    retry: Retry = False,
    output: OutputOption = "show",
    trace_out: TraceOutOption = None,
    seal_key: SealKeyOption = None,
    otel: option.Otel = False,
    host: HostOption = None,
    manifest: ManifestOption = None,
    resources: ResourcesOption = None,
    model: option.Model = None,
    base_url: option.BaseUrl = None,
    agent_decision_provider: option.DecisionProvider = None,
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
    setup = Setup.of(host, manifest, resources, place.secrets)
    setup = setup.with_model(model, base_url, agent_decision_provider)
    reporter = Reporter(output, trace_out, seal_key, needed=[place.state_file], run_began=True)
    command = RunCommand(place, setup, reporter, run, run_timeout_ms, otel)
    raise command.run(lambda service, listener: service.resume(run, limits, listener, retry=retry))

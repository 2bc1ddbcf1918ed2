"""`touba exec`."""

from touba.cli import run_options as option
from touba.cli.backend import BackendOptions, placed, with_options
from touba.cli.host_options import HostOption, ManifestOption, ResourcesOption
from touba.cli.programs import open_program
from touba.cli.reporting import OutputOption, Reporter, SealKeyOption, TraceOutOption
from touba.cli.running import RunCommand, admitting
from touba.cli.script_options import ScriptOptions
from touba.dispatch.limits import Limits
from touba.runs.setup import Setup
from touba.runtime.requests import new_run_id, run_request


@with_options("script", ScriptOptions)
@placed
def exec_command(
    program: option.ProgramArgument,
    entry: option.Entry = None,
    inputs_json: option.InputsJson = None,
    inputs: option.Inputs = None,
    output: OutputOption = "show",
    trace_out: TraceOutOption = None,
    seal_key: SealKeyOption = None,
    otel: option.Otel = False,
    whom: option.For = None,
    initiator: option.Initiator = None,
    run_id: option.RunId = None,
    host: HostOption = None,
    manifest: ManifestOption = None,
    resources: ResourcesOption = None,
    model: option.Model = None,
    base_url: option.BaseUrl = None,
    agent_decision_provider: option.DecisionProvider = None,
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
    script: ScriptOptions,
) -> None:
    """Run a program.

    Exits 0 on success, 1 on a failure or refusal, 2 on bad usage or an invalid program, 3 when
    waiting for a person, 4 when stopped and 5 when cancelled.
    """
    setup = Setup.of(host, manifest, resources, place.secrets)
    needed = program, place.state_file, script.effect_journal
    reporter = Reporter(output, trace_out, seal_key, needed=needed, secrets=setup.known_secrets)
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
    with admitting(reporter, name, "arguments"):
        values = option.json_option("inputs", inputs_json, inputs)
        decisions = option.json_option("agent-decisions", agent_decisions_json, agent_decisions)
        principal, limits = option.principal_of(whom), script.limits(limits)
        place = place._replace(state=script.state(place.state))
        setup = setup.with_model(model, base_url, agent_decision_provider)
    with admitting(reporter, name, "air"):
        checked = open_program(program)
    with admitting(reporter, name, "inputs"):
        answers = script.answers(checked.program)
        request = run_request(
            checked.program,
            entry=entry,
            inputs=values,
            limits=limits,
            run_id=name,
            initiator=initiator,
            decisions=decisions,
            principal=principal,
        )
    if script.require_resource_bindings:
        with admitting(reporter, name, "resources"):
            script.check_resources(checked.program, setup.host())
    command = RunCommand(place, setup, reporter, name, run_timeout_ms, otel, answers.to)
    is_named = run_id is not None
    raise command.run(lambda it, listener: it.start(checked, request, listener, is_named=is_named))

"""An agent's call: one given or obvious capability, or else a model's decisions."""

from touba.air.definitions import Agent
from touba.air.refs import name_of
from touba.diagnostics.faults import Fault
from touba.runtime.agents.choices import agent_result, call_chosen, checked_choice
from touba.runtime.agents.loop import AgentLoop
from touba.runtime.interpreter.frames import Frame, Owner
from touba.runtime.interpreter.sources import NOTHING, TrackedValue
from touba.runtime.requests import GivenDecision


async def run_agent(frame: Frame, caller: Frame) -> TrackedValue:
    agent, run = frame.callee, frame.run
    assert isinstance(agent, Agent)
    frame.agent = Owner(agent.ref, frame.position)
    frame.branch.before_effect("agent", frame.position)
    run.budget.charge(frame.branch.journal, "agent", frame.position)
    about = {"caller_ref": caller.callee.ref, "agent_ref": agent.ref, "target_ref": agent.ref}
    frame.emit("agent_invocation_authorized", about, {"call_id": frame.position})
    capabilities = run.code.catalogue(agent)
    if agent.gives is None:
        # With no signature it works on its caller's values, but only those that it can use.
        names = [it.name for target in capabilities.values() for it in target.takes]
        frame.values = {name: caller.values[name] for name in names if name in caller.values}
        frame.sources = {name: caller.sources_of((name,)) for name in frame.values}
    has_model = await frame.branch.journal.has_model(frame.position, agent.ref)
    decision = run.request.decisions.get(agent.ref)
    if decision is None and has_model:
        return await AgentLoop(frame, agent, capabilities).run()
    if decision is None and len(capabilities) != 1:
        raise Fault(
            "AgentDecisionRequired",
            f"agent {name_of(agent.ref)} has {len(capabilities)} capabilities, and no model",
            help="Pass `--model openai:NAME`, or bind a decision provider in the resources file.",
        )
    decision = decision or GivenDecision(*capabilities)
    target, arguments = checked_choice(
        frame, capabilities, decision.target_ref, decision.arguments, NOTHING
    )
    value, sources = await call_chosen(frame, f"{frame.prefix}0", target, arguments)
    return TrackedValue(agent_result(frame, value), sources)

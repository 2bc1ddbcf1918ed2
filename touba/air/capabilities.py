"""What an agent may choose from."""

from touba.air.definitions import Agent, Callee, Program
from touba.air.refs import Ref

Catalogue = dict[Ref, Callee]


def catalogue(program: Program, agent: Agent) -> Catalogue:
    listed = (program.definitions[ref] for ref in agent.uses)
    return {target.ref: target for target in listed if isinstance(target, Callee)}

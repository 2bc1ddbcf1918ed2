"""The least that a host must grant for each call that a program can make."""

from collections.abc import Container
from typing import Any, NamedTuple

from touba.air.definitions import Program, Tool
from touba.air.refs import Ref
from touba.guard.preflight import reachable_calls
from touba.host.files import HostFiles
from touba.host.handler_specs import StoreSpec

Grants = dict[str, list[Any]]
"""The lists of one binding or resource, by their keys in its file."""


class Needs(NamedTuple):
    tools: list[Tool]
    bindings: dict[Ref, Grants]
    resources: dict[Ref, Grants]
    agent_secrets: dict[Ref, list[str]]


def needs_of(program: Program, host: HostFiles, stored: Container[Ref] = ()) -> Needs:
    """`stored` are the tools that are about to be bound to the bundled store."""
    calls = {
        (it.target.ref, it.agent_ref)
        for it in reachable_calls(program)
        if isinstance(it.target, Tool)
    }
    reached = {ref for ref, _ in calls}
    tools = [
        it for it in program.definitions.values() if isinstance(it, Tool) and it.ref in reached
    ]
    bindings = {tool.ref: _binding_needs(tool, host, tool.ref in stored) for tool in tools}
    modes: dict[Ref, set[str]] = {}
    for need in (need for tool in tools for need in tool.memory_accesses):
        modes.setdefault(need.ref, set()).add(f"memory.{need.access}")
    handles: dict[Ref, set[str]] = {}
    for ref, agent in calls:
        if agent and bindings[ref]["secrets"]:
            handles.setdefault(agent, set()).update(bindings[ref]["secrets"])
    resources = {ref: {"grants": sorted(grants)} for ref, grants in modes.items()}
    return Needs(tools, bindings, resources, {it: sorted(handles[it]) for it in sorted(handles)})


def _binding_needs(tool: Tool, host: HostFiles, is_stored: bool) -> Grants:
    secrets = _secrets(tool, host, is_stored)
    accesses = dict.fromkeys(tool.memory_accesses)
    grants = [*tool.requires, *(f"memory_{it.access}" for it in accesses)]
    return {
        "grants": list(dict.fromkeys([*grants, "secret_read"] if secrets else grants)),
        "memories": [{"ref": it.ref, "access": it.access} for it in accesses],
        "secrets": secrets,
    }


def _secrets(tool: Tool, host: HostFiles, is_stored: bool) -> list[str]:
    """Its own, those that its memories require, and their optional ones that it already holds."""
    binding = host.binding(tool.ref)
    is_stored = is_stored or (binding is not None and isinstance(binding.handler, StoreSpec))
    handles = list(tool.secrets)
    for resource in filter(None, (host.resource(it.ref) for it in tool.memory_accesses)):
        # The store cannot do without its one secret, the DSN.
        handles += resource.secrets if is_stored else resource.required_secrets
        handles += (it for it in resource.secrets if binding and it in binding.secrets)
    return list(dict.fromkeys(handles))

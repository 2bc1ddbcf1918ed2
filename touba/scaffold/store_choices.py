"""Which new tools `touba bind` gives to the bundled store, and which it only offers it for."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from touba.air.definitions import Program, Tool
from touba.air.principals import partition_keys
from touba.air.refs import Ref
from touba.host.files import HostFiles
from touba.host.handler_specs import StoreOperation, StoreSpec
from touba.host.resources import STORE_PROVIDERS
from touba.memory.signatures import fitting_operation

Operations = dict[Ref, StoreOperation]


class StoreChoices(NamedTuple):
    chosen: Operations
    offered: Operations
    new_memories: set[Ref]
    """Those with no resource yet that are to be in the store."""


def store_choices(
    tools: list[Tool], program: Program, host: HostFiles, *, written: Container[Ref], asked: bool
) -> StoreChoices:
    """`written` are the tools that already have a function of the user's.

    A memory goes to the store whole or not at all, since a handler would not see the store's rows.
    """
    users: dict[Ref, list[Tool]] = defaultdict(list)
    for tool in tools:
        for memory in dict.fromkeys(it.ref for it in tool.memory_accesses):
            users[memory].append(tool)
    choices = StoreChoices({}, {}, set())
    for memory, its_tools in users.items():
        fitting = {
            tool.ref: operation
            for tool in its_tools
            if not host.binding(tool.ref)
            and tool.ref not in written
            and (operation := fitting_operation(tool))
        }
        stored = [it for it in its_tools if _is_bound_to_store(it, host)]
        if resource := host.resource(memory):
            choices.chosen.update(fitting if resource.provider in STORE_PROVIDERS else {})
        elif stored or (len(fitting) == len(its_tools) and all(map(_needs_no_more, its_tools))):
            if stored or asked or partition_keys(its_tools[0], program):
                choices.chosen.update(fitting)
                choices.new_memories.add(memory)
            else:
                choices.offered.update(fitting)
    return choices


def _is_bound_to_store(tool: Tool, host: HostFiles) -> bool:
    binding = host.binding(tool.ref)
    return binding is not None and isinstance(binding.handler, StoreSpec)


def _needs_no_more(tool: Tool) -> bool:
    """One that asks for the network or a secret is meant for some other backend."""
    return all(it.startswith("memory_") for it in tool.requires)

"""Removing all that the bundled store holds for a principal."""

import time
from collections import defaultdict
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import NamedTuple

from touba.air.definitions import Memory, Program, Tool
from touba.air.refs import Ref
from touba.diagnostics import ToubaError
from touba.host.files import RESOURCES_NAME, HostFiles
from touba.host.handler_specs import StoreSpec
from touba.host.resources import STORE_PROVIDERS
from touba.memory.database import Attempt, Connection, Database
from touba.memory.locations import host_secrets, locate
from touba.memory.partitions import check_memory, find_partition, lock_partition

_PATIENCE_SECONDS = 60


class Erased(NamedTuple):
    rows: dict[Ref, int]
    """How many were removed from each memory, or would be."""
    not_erased: tuple[Ref, ...]
    """Memories that may hold the principal's data on another backend, or outside a partition."""


def erase(
    program: Program, host: HostFiles, principal: Mapping[str, str], *, dry_run: bool
) -> Erased:
    """Blocks, and raises ToubaError. After a fault or a kill, running it again finishes the job."""
    memories = [it for it in program.definitions.values() if isinstance(it, Memory)]
    theirs = [it for it in memories if it.per in principal]
    if theirs and host.resources is None:  # A wrong folder would read as nothing to erase.
        help = f"Name the folder that holds {RESOURCES_NAME}. Nothing was erased."
        raise ToubaError("HostFolderNotFound", "the host has no resources file", help=help)
    stored: dict[Database, list[Memory]] = defaultdict(list)
    for memory in theirs:
        if _is_in_store(memory, host):
            secrets = host_secrets(memory.ref, host, time.time())
            stored[locate(memory.ref, host, secrets)].append(memory)
    rows = {memory.ref: 0 for held in stored.values() for memory in held}
    existing = {database: held for database, held in stored.items() if database.exists()}
    # Every store is read first, so that a fault in one leaves all as they were.
    for removes in (False,) if dry_run else (False, True):
        for database, held in existing.items():
            rows |= _visit(database, held, principal, removes=removes)
    handled = _used_by_other_handlers(program, host)
    elsewhere = (it.ref for it in theirs if it.ref in handled or not _is_in_store(it, host))
    shared = _written_with_a_pin(program, principal) - {it.ref for it in theirs}
    return Erased(rows, (*elsewhere, *sorted(shared)))


def _is_in_store(memory: Memory, host: HostFiles) -> bool:
    resource = host.resource(memory.ref)
    return resource is not None and resource.provider in STORE_PROVIDERS


def _used_by_other_handlers(program: Program, host: HostFiles) -> set[Ref]:
    return {
        need.ref
        for tool in program.definitions.values()
        if isinstance(tool, Tool)
        and (binding := host.binding(tool.ref))
        and not isinstance(binding.handler, StoreSpec)
        for need in tool.memory_accesses
    }


def _written_with_a_pin(program: Program, principal: Mapping[str, str]) -> set[Ref]:
    return {
        need.ref
        for tool in program.definitions.values()
        if isinstance(tool, Tool) and any(pin.key in principal for pin in tool.pins)
        for need in tool.memory_accesses
        if need.access != "read"
    }


def _visit(
    database: Database, memories: list[Memory], principal: Mapping[str, str], *, removes: bool
) -> dict[Ref, int]:
    def count_and_remove(connection: Connection) -> dict[Ref, int]:
        for memory in memories:
            check_memory(connection, database, memory)
        counts = {}
        # The store's own record also knows the memories that the program has since dropped.
        for ref, per in connection.execute("SELECT ref, per FROM touba_memories ORDER BY ref"):
            name = principal.get(per, "").encode()
            if name and (partition := find_partition(connection, ref, name)):
                partition = lock_partition(connection, ref, name) if removes else partition
                counts[ref] = partition.size()
                if removes:
                    partition.drop()
        return counts

    with closing(database.connect()) as connection:
        work = partial(count_and_remove, connection)
        counts = connection.transaction(work, Attempt(_PATIENCE_SECONDS, writes=removes))
        if removes:  # Even with no rows: an earlier erasure may have been cut short.
            connection.scrub(Attempt(_PATIENCE_SECONDS, writes=True))
        return counts

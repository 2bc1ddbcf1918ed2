"""Erasing what is kept for a principal: their stored runs, and their rows in the bundled store."""

import asyncio
from typing import Any

from touba import memory
from touba.air.definitions import Program
from touba.air.principals import declared_keys
from touba.diagnostics import ToubaError
from touba.host.files import HostFiles
from touba.runs.service import RunService
from touba.runtime.requests import checked_principal


async def erase(
    service: RunService, program: Program, host: HostFiles, asked: object, *, dry_run: bool
) -> dict[str, Any]:
    """What was erased, and what could not be. After a fault it is safe to repeat."""
    if not (principal := checked_principal(asked, declared_keys(program))):
        help = "Pass `--for KEY=VALUE`, or `principal={KEY: VALUE}`."
        raise ToubaError("PrincipalMissing", "nobody is named to be erased", help=help)
    # A store that cannot be opened is found before anything is lost. The runs then go before the
    # rows, since a run that was left could be resumed, and write them again.
    stored = await asyncio.to_thread(memory.erase, program, host, principal, dry_run=True)
    runs = await service.erase(principal, dry_run=dry_run)
    if not dry_run:
        stored = await asyncio.to_thread(memory.erase, program, host, principal, dry_run=False)
    return {
        "rows": dict(stored.rows),
        "runs": runs.erased,
        "not_erased": {"memories": list(stored.not_erased), "runs": runs.kept},
    }

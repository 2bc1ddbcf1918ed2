"""The same runs on Temporal: one generic workflow, with an activity for each effect."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from touba.diagnostics import ToubaError
from touba.runs.service import RunService
from touba.runs.temporal.settings import Settings

__all__ = ["Settings", "connect", "require_extra"]


async def connect(
    address: str,
    *,
    namespace: str | None = None,
    task_queue: str | None = None,
    tls: bool | None = None,
    api_key_handle: str | None = None,
    codec_key_handle: str | None = None,
    secrets: Path | None = None,
    notify: Callable[[str], None] = lambda text: None,
) -> RunService:
    """`notify` is given the workers' warnings, and the reason for any long wait."""
    require_extra()
    from touba.runs.temporal.connection import Connection
    from touba.runs.temporal.service import TemporalRuns

    settings = Settings(
        address, namespace, task_queue, tls, api_key_handle, codec_key_handle, secrets
    )
    return TemporalRuns(await Connection.open(settings), notify)


def require_extra() -> None:
    if not all(map(find_spec, ("temporalio", "cryptography"))):
        help = 'Run `pip install "touba[temporal]"`.'
        raise ToubaError("TemporalExtraMissing", "Temporal's SDK is not installed", help=help)

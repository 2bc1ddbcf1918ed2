"""The limits of a run, and how those of the source, the manifest and the host combine."""

from functools import lru_cache

import attrs
from attrs import frozen

from touba.air.definitions import RunLimits
from touba.diagnostics import ToubaError
from touba.host.manifest import HostRunLimits

MAX_CALL_DEPTH = 64
MAX_WHILE_ITERATIONS = 100
MAX_OPEN_BRANCHES = 200_000
MAX_SHOWN_CHARACTERS = 2**26


@frozen(kw_only=True)
class Limits:
    """Caps on one run. The lowest of these, the source's and the manifest's applies."""

    max_run_ms: int | None = None
    max_steps: int | None = None
    max_tool_calls: int | None = None
    max_agent_invocations: int | None = None
    max_provider_calls: int | None = None
    max_tokens_total: int | None = None
    max_loop_iterations: int | None = None
    max_agent_steps: int | None = None
    max_observation_bytes: int | None = None

    def __attrs_post_init__(self) -> None:
        for name, value in attrs.asdict(self, recurse=False).items():
            if value is not None and (type(value) is not int or not 0 <= value < 2**53):
                raise ToubaError("ArgumentsInvalid", f"{name} must be a whole number, 0 or more")


DEFAULTS = {
    "max_steps": 1_000_000,
    "max_provider_calls": 1_000,
    "max_agent_steps": 8,
    "max_observation_bytes": 2**20,
}


@lru_cache(maxsize=256)
def lowest(*layers: Limits | RunLimits | HostRunLimits) -> Limits:
    found: dict[str, int] = {}
    for layer in layers:
        for name, value in attrs.asdict(layer).items():
            if value is not None:
                found[name] = min(value, found.get(name, value))
    return Limits(**found)


@lru_cache(maxsize=256)
def with_manifest(asked: Limits, source: RunLimits, manifest: HostRunLimits) -> Limits:
    for name, declared in attrs.asdict(source).items():
        allowed = getattr(manifest, name)
        if declared is not None and allowed is not None and allowed > declared:
            message = f"the manifest's {name} of {allowed} is above the program's own, {declared}"
            help = f'Lower "{name}" in the manifest\'s "run_limits", or remove it.'
            raise ToubaError("BudgetExceeded", message, help=help)
    return lowest(asked, manifest)

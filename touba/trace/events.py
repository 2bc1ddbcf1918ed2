"""Events as a run collects them."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

TRACE_VERSION = "touba-trace-v1"
CAPABILITY_PROFILE = "touba-trace-capabilities-v1"

Event = tuple[float, str, Mapping[str, Any], Mapping[str, Any]]
"""Seconds since the epoch, the kind, and the payload in two parts.

The first part is shared by every event from the same place in the program, and only the second
belongs to this call; they have no key in common. That keeps a long run small in memory.
"""


def payload(**values: Any) -> dict[str, Any]:
    """A payload omits what is absent."""
    return {key: value for key, value in values.items() if value is not None}


def iso_time(seconds: float) -> str:
    text = datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")

"""Events as a run collects them."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal

TRACE_VERSION = "touba-trace-v1"
CAPABILITY_PROFILE = "touba-trace-capabilities-v1"

EventKind = Literal[
    # The run.
    "admission_refused",
    "run_started",
    "run_completed",
    "run_cancel_requested",
    "run_timeout_exceeded",
    "run_cancelled",
    "budget_exceeded",
    "trigger_event_received",
    "trigger_event_accepted",
    "trigger_event_refused",
    "trigger_rate_limited",
    "trigger_execution_started",
    "trigger_execution_completed",
    "trigger_execution_failed",
    # Calls.
    "call_started",
    "call_completed",
    "call_retried",
    "failure_detected",
    "fallback_selected",
    "parallel_started",
    "parallel_completed",
    "influence_joined",
    # The guard's verdicts.
    "tool_binding_authorized",
    "secret_handle_authorized",
    "secret_handle_refused",
    "memory_access_authorized",
    "memory_access_refused",
    "principal_refused",
    "untrusted_flow_refused",
    # Memories and writes.
    "memory_lock_waited",
    "memory_provenance_observed",
    "memory_integrity_observed",
    "memory_content_observed",
    "memory_metadata_refused",
    "memory_integrity_refused",
    "memory_write_uncertain",
    "effect_dispatched",
    "effect_settled",
    "effect_resolved",
    # Agents.
    "agent_invocation_authorized",
    "agent_invocation_refused",
    "agent_model_called",
    "agent_capability_selected",
    "agent_decision_refused",
    "agent_continued",
    # People.
    "human_approval_requested",
    "human_approval_paused",
    "human_approval_approved",
    "human_approval_rejected",
    "human_approval_expired",
    "tool_approval_authorized",
    "user_interaction_requested",
    "user_interaction_answered",
    "user_interaction_shown",
]
"""Every kind that a run emits. `docs/traces.md` gives the payload of each, under test."""

Event = tuple[float, EventKind, Mapping[str, Any], Mapping[str, Any]]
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

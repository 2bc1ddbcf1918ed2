"""What the guard is asked, and what it answers."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from attrs import define, field, frozen

from touba.air.definitions import Tool
from touba.air.refs import Ref
from touba.air.statements import ApprovalPolicy
from touba.host.manifest import Binding

if TYPE_CHECKING:
    from touba.guard.authorization import Authorization

GuardEvent = tuple[str, Mapping[str, Any]]
"""The kind and payload of an event for the trace."""


class ToolCall(NamedTuple):
    """One call of a tool, as the interpreter asks for it. Every field is JSON."""

    run_id: str
    position: str
    tool_ref: Ref
    caller_ref: Ref
    agent_ref: Ref | None
    """The innermost running agent, which then owns the call."""
    agent_position: str | None
    arguments: dict[str, Any]
    approved: str | None = None
    """The subject digest of the approval that this call spends."""


@frozen
class Refusal:
    """Holds codes and refs, never the value that was refused."""

    code: str
    message: str
    help: str | None = None
    events: tuple[GuardEvent, ...] = ()
    handler_error_code: str | None = None


def rule_failed(error: Exception) -> Refusal:
    """A rule that raises refuses. The exception's text may hold a value, so only its type shows."""
    message = f"a check raised {type(error).__name__}, so the call is refused"
    return Refusal("GuardCheckFailed", message, "This is a bug in Touba; please report it.")


@frozen
class ApprovalNeeded:
    subject: str
    """A digest of the call, its arguments and its policies."""
    policies: tuple[ApprovalPolicy, ...]


@define
class Permit:
    """Leave to run one handler once. Only the guard makes one."""

    tool: Tool
    binding: Binding
    request: dict[str, Any]
    """The `touba-tool-handler-v1` envelope. Its arguments are this call's own copy; the rest is
    shared between calls, and must be copied before user code can change it."""
    line: bytes
    """The same envelope as one line of JSON, with its newline."""
    secrets: Mapping[str, str] = field(repr=False)
    max_reply_bytes: int
    authorization: "Authorization"

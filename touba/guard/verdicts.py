"""What the guard answers."""

from collections.abc import Mapping
from typing import Any

from attrs import define, field, frozen

from touba.air.definitions import Tool
from touba.air.refs import Ref
from touba.air.statements import ApprovalPolicy
from touba.guard.authorization import Authorization
from touba.guard.calls import Flow
from touba.guard.events import GuardEvent
from touba.host.manifest import Binding


@frozen
class Refusal:
    """Holds codes and refs, never the value that was refused."""

    code: str
    message: str
    help: str | None = None
    events: tuple[GuardEvent, ...] = ()
    handler_error_code: str | None = None
    model_message: str | None = field(default=None, repr=False)
    """The one exception: what a handler wrote for a model to hear."""


def rule_failed(error: Exception) -> Refusal:
    """A rule that raises refuses. The exception's text may hold a value, so only its type shows."""
    message = f"a check raised {type(error).__name__}, so the call is refused"
    return Refusal("GuardCheckFailed", message, "This is a bug in Touba; please report it.")


@frozen
class ApprovalNeeded:
    subject: str
    """A digest of the call, its arguments and its policies."""
    policies: tuple[ApprovalPolicy, ...]
    flow: Flow | None = None
    """What the guard would refuse, were nobody asked."""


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
    authorization: Authorization
    partitions: Mapping[Ref, str]
    """Of each `per` memory that the tool uses."""

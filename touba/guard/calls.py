"""What the guard is asked. Temporal histories hold these, so a new field has a default."""

from collections.abc import Collection
from typing import Any, NamedTuple

from attrs import frozen

from touba.air.principals import Principal
from touba.air.refs import Ref
from touba.guard.decisions import Decision
from touba.trace.events import payload


@frozen
class Flow:
    """The sources of the untrusted data that reached a call."""

    arguments: dict[str, tuple[Ref, ...]]
    decision: tuple[Ref, ...] = ()
    """Those that had a say in whether it is made."""

    def as_payload(self) -> dict[str, Any]:
        return payload(untrusted=self.arguments or None, untrusted_decision=self.decision or None)


@frozen
class Approval:
    """What a person decided, with all that the guard needs in order to judge it."""

    decision: Decision
    asked_at: float
    initiator: str | None = None
    earlier_approvers: tuple[str | None, ...] = ()


class ToolCall(NamedTuple):
    run_id: str
    position: str
    tool_ref: Ref
    caller_ref: Ref
    agent_ref: Ref | None
    """The innermost running agent, which then owns the call."""
    agent_position: str | None
    arguments: dict[str, Any]
    principal: Principal = {}  # noqa: RUF012
    flow: Flow | None = None
    known: tuple[str, ...] = ()
    """The untrusted arguments whose values the run already had from a clean source."""
    was_rejected: bool = False
    """A person has rejected a call of this tool in this run."""
    in_session: bool = False
    writes_in_doubt: Collection[str] = ()
    """The positions of a session's, as they are when the call's turn comes."""
    approved: str | None = None
    """The subject digest of the request that `approval` answers."""
    approval: Approval | None = None

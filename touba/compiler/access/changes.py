"""The kinds of difference between two versions of a program."""

from typing import Literal

from attrs import frozen

from touba.air.refs import Access, Ref
from touba.compiler.access.reach import Reach, ToolReach

Kind = Literal[
    "access_gained",
    "direct_access_gained",
    "scope_gained",
    "approval_lost",
    "approval_weakened",
    "condition_changed",
    "arguments_changed",
    "call_added",
    "capability_gained",
    "limit_loosened",
    "partition_lost",
    "pin_lost",
    "untrusted_lost",
    "protection_lost",
    "endorsement_changed",
    "continue_added",
    "trigger_changed",
    "access_lost",
    "approval_added",
    "route_changed",
    "unused_scope_added",
    "scope_removed",
]
_HARMLESS = (
    "access_lost",
    "approval_added",
    "route_changed",
    "unused_scope_added",
    "scope_removed",
)


@frozen
class Change:
    kind: Kind
    who: Ref
    """The agent or entry that it is a change for, or else the declaration that changed."""
    memory: Ref | None = None
    access: Access | None = None
    reach: Reach | ToolReach | None = None
    """An example, from the new version unless the access was lost."""
    callee: Ref | None = None
    """The call that the change bears on."""
    detail: str | None = None

    @property
    def widens(self) -> bool:
        return self.kind not in _HARMLESS

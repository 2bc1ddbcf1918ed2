"""The ways in which running code ends early."""

from typing import Self

from touba.diagnostics.faults import Fault
from touba.dispatch.effects import PersonRequest
from touba.guard.decisions import Decision


class Stopped(Exception):
    """`stop`, or a person's refusal, ends the whole run unless an agent continues after it."""

    def __init__(self, reason: str, comment: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.comment = comment
        self.may_have_acted = False
        """A sibling branch left a write in doubt."""

    @classmethod
    def by(cls, decision: Decision) -> Self:
        return cls(f"human_approval_{decision.decision}", decision.text)


class ReplayRefused(Fault):
    """Today's policy refuses a recorded read. Nothing may handle that, and nothing records it."""


class Paused(Exception):
    """This branch waits for people."""

    def __init__(self, requests: list[PersonRequest]) -> None:
        super().__init__()
        self.requests = requests


class Halted(Exception):
    """A sibling branch failed or stopped, so this one starts nothing more."""

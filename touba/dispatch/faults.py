"""The ways in which running code ends early without a fault."""

from touba.dispatch.effects import PersonRequest


class Stopped(Exception):
    """`stop`, or a person's refusal, ends the whole run."""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


class Paused(Exception):
    """This branch waits for human_input."""

    def __init__(self, requests: list[PersonRequest]) -> None:
        super().__init__()
        self.requests = requests


class Halted(Exception):
    """A sibling branch failed or stopped, so this one starts nothing more."""

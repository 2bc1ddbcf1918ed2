"""What the pool asks of each kind of provider."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from touba.diagnostics.faults import Failure
from touba.dispatch.effects import Action, ModelRequest

UNAVAILABLE = "AgentDecisionProviderUnavailable"
REFUSED = "AgentDecisionProviderRefused"


class Reply(NamedTuple):
    actions: tuple[Action, ...] = ()
    state: Any = None
    input_tokens: int = 0
    output_tokens: int = 0
    failure: Failure | None = None
    """Its message holds nothing that the model or its server wrote."""
    retry_after: float | None = None
    """Set when the failure may pass: the least wait that the server asked for, in seconds."""


class Provider(ABC):
    async def prepare(self) -> Failure | None:
        """Get ready for a call. This is not counted as the model's time."""
        return None

    @abstractmethod
    async def reply(self, request: ModelRequest) -> Reply:
        """One attempt, from the request alone."""

    async def close(self) -> None:
        return None

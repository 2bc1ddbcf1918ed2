"""What a run has spent, shared by all of its agents and branches."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from functools import lru_cache

import attrs

from touba.diagnostics.faults import Fault
from touba.dispatch.journal import Journal
from touba.dispatch.limits import DEFAULTS, Limits

LIMIT_OF_CODE = {
    "StepBudgetExceeded": "max_steps",
    "RunTimeBudgetExceeded": "max_run_ms",
    "ToolCallBudgetExceeded": "max_tool_calls",
    "AgentInvocationBudgetExceeded": "max_agent_invocations",
    "AgentDecisionProviderBudgetExceeded": "max_provider_calls",
    "TokenBudgetExceeded": "max_tokens_total",
    "AgentStepLimitExceeded": "max_agent_steps",
    "AgentProviderObservationsBudgetExceeded": "max_observation_bytes",
}
# For each kind of effect, the counters that must have room, with the code of a refusal.
_COUNTERS = {
    "tool": (("tool", "ToolCallBudgetExceeded"),),
    "agent": (("agent", "AgentInvocationBudgetExceeded"),),
    "model": (("model", "AgentDecisionProviderBudgetExceeded"), ("token", "TokenBudgetExceeded")),
}
_STEPS_BETWEEN_YIELDS = 128
_SECONDS_BETWEEN_YIELDS = 0.005

GiveWay = Callable[[], Awaitable[None]]
"""How a Temporal workflow keeps pure code from holding up a cancellation or other runs."""


class Budget:
    def __init__(
        self, limits: Limits, journal: Journal, elapsed_ms: float, give_way: GiveWay | None = None
    ) -> None:
        self._caps = _caps(limits)
        self._now = journal.effects.now
        self._give_way = give_way
        self._began_at = journal.opened_at - elapsed_ms / 1000
        self._is_timed = limits.max_run_ms is not None
        self.spent = journal.spent()
        self.steps = 0
        self.next_check = 0
        """Callers count `steps` themselves, and call `check_steps` once past this."""
        self.next_yield_at = journal.started_at + _SECONDS_BETWEEN_YIELDS if give_way else math.inf
        """Callers await `yield_after_call` when a call has ended later than this."""

    def cap(self, code: str) -> float:
        return self._caps[code]

    @property
    def elapsed_ms(self) -> float:
        return (self._now() - self._began_at) * 1000

    async def count_step(self) -> None:
        self.steps += 1
        if self.steps > self.next_check:
            await self.check_steps()

    async def check_steps(self) -> None:
        most = self._caps["StepBudgetExceeded"]
        if self.steps > most:
            raise self.exceeded("StepBudgetExceeded")
        self.check_time()
        stride = _STEPS_BETWEEN_YIELDS - self.steps % _STEPS_BETWEEN_YIELDS
        self.next_check = self.steps if self._is_timed else int(min(most, self.steps + stride - 1))
        if stride == _STEPS_BETWEEN_YIELDS:
            await (self._give_way() if self._give_way else asyncio.sleep(0))

    async def yield_after_call(self, now: float) -> None:
        """These two turns decide the order of branches, which Temporal's histories record."""
        self.next_yield_at = now + _SECONDS_BETWEEN_YIELDS
        await asyncio.sleep(0)
        await asyncio.sleep(0)

    def charge(self, journal: Journal, kind: str, position: str) -> None:
        """Pay for an effect before it happens. Which branch is refused is a matter of timing."""
        if journal.is_replay and journal.has(kind, position):
            if code := journal.fact("refusal", position):
                raise self.exceeded(code)
            return
        if self._is_timed:
            self.check_time()
        for counter, code in _COUNTERS[kind]:
            if self.spent[counter] >= self._caps[code]:
                journal.note("refusal", position, code)
                raise self.exceeded(code)
        self.spent[kind] += 1

    def exceeded(self, code: str) -> Fault:
        name = LIMIT_OF_CODE[code]
        help = f"If that is expected, raise it where it is set, or pass --{name.replace('_', '-')}."
        return Fault(code, f"the run reached its {name} of {self._caps[code]}", help=help)

    def is_out_of_time(self) -> bool:
        return self._is_timed and self.elapsed_ms >= self._caps["RunTimeBudgetExceeded"]

    def check_time(self) -> None:
        if self.is_out_of_time():
            raise self.exceeded("RunTimeBudgetExceeded")


@lru_cache(maxsize=64)
def _caps(limits: Limits) -> dict[str, float]:
    given = {name: it for name, it in attrs.asdict(limits).items() if it is not None}
    return {code: (DEFAULTS | given).get(name, math.inf) for code, name in LIMIT_OF_CODE.items()}

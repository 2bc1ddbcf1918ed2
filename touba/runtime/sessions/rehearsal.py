"""What the guard would be asked about a call, for a framework that can pause only beforehand."""

from contextlib import suppress
from typing import NoReturn

from attrs import evolve

from touba.air.definitions import Tool
from touba.diagnostics.faults import Fault
from touba.dispatch.budget import Budget
from touba.dispatch.dispatcher import Dispatcher
from touba.dispatch.journal import Journal
from touba.dispatch.limits import Limits
from touba.guard.calls import ToolCall
from touba.runtime.agents.choices import call_chosen
from touba.runtime.interpreter.frames import Frame
from touba.runtime.interpreter.sources import Arguments
from touba.trace.sink import EventSink


class _EndsAtTheGuard(Journal):
    reached: ToolCall | None = None

    async def call_tool(self, call: ToolCall, *_: object) -> NoReturn:
        self.reached = call
        raise Fault("RuntimeFailure", "a rehearsal makes no call")


async def rehearsed(frame: Frame, tool: Tool, arguments: Arguments) -> ToolCall | None:
    """It takes a real call's path, but spends and traces nothing. It uses up `frame`."""
    real, effects = frame.run.dispatcher, frame.branch.journal.effects
    journal = frame.branch.journal = _EndsAtTheGuard(effects, None, EventSink())
    budget = Budget(Limits(), journal, 0)
    frame.run = evolve(frame.run, dispatcher=Dispatcher(budget, real.questions, real.rejected))
    with suppress(Fault):
        await call_chosen(frame, "", tool, arguments)
    return journal.reached

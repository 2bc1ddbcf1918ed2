"""What a session's model has been shown. All that it chooses afterwards depends on that."""

from typing import Any

from touba.dispatch.journal import Journal
from touba.runtime.interpreter.frames import Frame
from touba.runtime.interpreter.known import KnownValues, leaves
from touba.runtime.interpreter.sources import Sources, untrusted
from touba.runtime.sessions.steps import Step


class Seen:
    """`frame` is the agent's, outside any call. `journal` keeps the inputs that are added."""

    def __init__(self, frame: Frame, known: KnownValues | None, journal: Journal) -> None:
        self._frame, self._known, self._journal = frame, known, journal
        agent = frame.callee
        self.inputs = dict(frame.run.request.inputs)
        # The model may have been shown such an input, whether or not it was passed here.
        self.sources: Sources = untrusted([agent.ref for it in agent.takes if it.untrusted])
        self._additions = 0
        for inputs in journal.stored("inputs"):
            self._take_inputs(inputs)

    def add_inputs(self, inputs: dict[str, Any]) -> None:
        """Such as a chat's next message. They are stored with the next flush."""
        if news := {name: it for name, it in inputs.items() if self.inputs.get(name) != it}:
            self._journal.note("inputs", f"n{self._additions}", news)
            self._take_inputs(news)

    def new_step(self, position: str, digest: str) -> Step:
        self.sources = self._frame.joined(self.sources)
        join = self._frame.branch.journal.sink.take()
        return Step(position, digest, tuple(self.sources), join)

    def add(self, step: Step) -> None:
        self.sources = self.sources.union(step.shown)
        if self._known:
            self._known.add(step.known)

    def restore(self, step: Step) -> None:
        # A result that came back only after the join is not among those that it stands for.
        for *_, own in step.join:
            self.sources = self.sources.difference(own["fed_by"]) | {own["call_id"]}
            self._frame.branch.joins += 1
        self.add(step)

    def known_to_a_call(self) -> KnownValues | None:
        """What the call learns stays its own until the model is shown its result."""
        return self._known and KnownValues(self._known, self._known.room)

    def _take_inputs(self, inputs: dict[str, Any]) -> None:
        self.inputs |= inputs
        self._additions += 1
        program = self._frame.run.code.program
        for it in self._frame.callee.takes:
            if self._known and not it.untrusted and it.name in inputs:
                self._known.add(leaves(program, inputs[it.name], it.type))

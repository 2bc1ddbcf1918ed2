"""A run's journal and questions, in the workflow's memory. Its history is what makes them last."""

from collections.abc import Callable, Sequence

from touba.dispatch.effects import PersonRequest
from touba.dispatch.entries import diverged
from touba.guard.decisions import Decision
from touba.runs.decisions import expiry
from touba.runs.memory_store import MemoryStore
from touba.runs.records import Question


class WorkflowStore(MemoryStore):
    def __init__(self, now: Callable[[], float]) -> None:
        super().__init__()
        self._now = now
        self._questions: dict[str, Question] = {}

    async def decision(self, request: PersonRequest) -> Decision | None:
        asked = self._questions.setdefault(request.request_id, Question(request))
        if asked.request != request:
            raise diverged(request.position)
        if decision := asked.decision or expiry(request, self._now()):
            self.decide(request, decision)
        return decision

    def questions(self) -> tuple[Question, ...]:
        return tuple(self._questions.values())

    def decide(self, request: PersonRequest, decision: Decision) -> None:
        self._questions[request.request_id] = Question(request, decision)

    def withdraw_all_but(self, pending: Sequence[PersonRequest]) -> None:
        """A branch that was waiting when its group failed will never read a decision."""
        open_ids = {request.request_id for request in pending}
        self._questions = {
            name: it for name, it in self._questions.items() if it.decision or name in open_ids
        }

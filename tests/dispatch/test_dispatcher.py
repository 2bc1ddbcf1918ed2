"""A governed call from end to end, with no interpreter."""

import asyncio
import json

import pytest

from tests.fuzz.stage import backend, binding, checked, host_of
from touba.diagnostics import NOWHERE
from touba.diagnostics.faults import Fault
from touba.dispatch.branch import Branch
from touba.dispatch.budget import Budget
from touba.dispatch.dispatcher import Dispatcher
from touba.dispatch.faults import Paused, Stopped
from touba.dispatch.journal import Journal
from touba.dispatch.limits import Limits
from touba.dispatch.local_effects import LocalEffects
from touba.dispatch.locks import MemoryLocks
from touba.dispatch.ports import HandlerFault
from touba.dispatch.questions import Questions
from touba.guard.admission import Guard
from touba.guard.calls import ToolCall
from touba.guard.decisions import Decision
from touba.runs.memory_store import MemoryStore
from touba.trace.sink import EventSink

SOURCE = """\
module app
memory Ledger per customer
tool Post
    takes amount as Int
    gives Int
    uses memory Ledger write
    requires memory_write
    human.approve
        when amount > 100
        with role as "lead"
agent Clerk
    responsibility "Post."
    uses Post
    memory Ledger write
"""
POST, CLERK, LEDGER = "tool:app/Post", "agent:app/Clerk", "memory:app/Ledger"


class Desk(MemoryStore):
    """The store, the person and the handler."""

    slots = decided = unservable = None

    def __init__(self):
        super().__init__()
        host = host_of(
            manifest={"bindings": {POST: binding([(LEDGER, "write")])}},
            resources={"resources": {LEDGER: backend("write")}},
        )
        self.effects = LocalEffects(Guard(checked(SOURCE), "d", host), self, None, MemoryLocks())
        self.log, self.heard = [], []

    async def decision(self, request):
        return self.decided

    def check(self, tool):
        if self.unservable:
            raise self.unservable

    def for_permit(self, permit):
        return self

    async def call(self, permit, keep_locks_until):
        amount = permit.request["arguments"]["amount"]
        self.log.append(amount)
        await asyncio.sleep(0)
        self.log.append(-amount)
        return json.dumps({"ok": True, "value": "thirteen" if amount == 13 else amount}).encode()

    def post(self, *amounts, customers="aaa", in_session=False, **limits):
        """One start, which makes its calls all at once."""
        sink = EventSink(lambda event, is_replayed: self.heard.append((event[1], is_replayed)))
        journal = Journal(self.effects, self, sink)
        budget = Budget(Limits(**limits), journal, 0)
        dispatcher = Dispatcher(budget, Questions("d", "run-1", None))
        dispatcher.in_session = in_session

        async def post(index, amount):
            principal = {"customer": customers[index]}
            call = ToolCall(
                "run-1", str(index), POST, CLERK, CLERK, "", {"amount": amount}, principal
            )
            branch = Branch(journal, str(index), journal.started_at, journal.is_replay)
            return await dispatcher.call(branch, call, NOWHERE, {})

        async def together():
            calls = (post(*it) for it in enumerate(amounts))
            return await asyncio.gather(*calls, return_exceptions=in_session)

        return asyncio.run(together())


def test_a_call_waits_for_its_approval_and_is_then_made_once():
    desk = Desk()
    with pytest.raises(Paused) as paused:
        desk.post(500)
    [request] = paused.value.requests
    assert (request.context, request.roles, desk.log) == ({"amount": 500}, ("lead",), [])
    desk.decided = Decision("approved", request.created_at, "ana", ("lead",))
    assert desk.post(500) == [500]
    assert ("tool_binding_authorized", False) in desk.heard
    desk.heard.clear()
    assert (desk.post(500), desk.log) == ([500], [500, -500])
    assert {is_replayed for _, is_replayed in desk.heard} == {True}


def test_a_stored_decision_that_breaks_the_policy_starts_no_handler():
    desk = Desk()
    desk.decided = Decision("approved", 1, "ana")
    with pytest.raises(Fault, match="HumanApprovalRoleRequired"):
        desk.post(500)
    desk = Desk()
    desk.decided = Decision("rejected", 1, "ana", ("lead",), "Too much.")
    with pytest.raises(Stopped) as stopped:
        desk.post(500)
    assert (stopped.value.comment, desk.log) == ("Too much.", [])


def test_nobody_is_asked_about_a_call_that_cannot_be_made():
    desk = Desk()
    desk.unservable = HandlerFault("HandlerSandboxUnavailable", "no sandbox", started=False)
    with pytest.raises(Fault, match="HandlerSandboxUnavailable"):
        desk.post(500)


def test_the_budget_and_the_reply_are_checked():
    with pytest.raises(Fault, match="ToolCallBudgetExceeded"):
        Desk().post(1, 2, max_tool_calls=1)
    with pytest.raises(Fault, match="ToolOutputSchemaInvalid") as fault:
        Desk().post(13)
    assert fault.value.written == "unknown"


def test_writers_queue_only_within_a_partition_and_leave_no_lock_behind():
    desk = Desk()
    desk.post(1, 2, 3, customers="aab")
    assert desk.log == [1, 3, -1, -3, 2, -2]
    assert not desk.effects.locks._locks


def test_a_queued_write_meets_a_doubt_however_slow_the_store_is():
    desk = Desk()
    desk.flush = lambda sync=False: asyncio.sleep(0)
    faults = desk.post(13, 2, in_session=True)
    assert desk.log == [13, -13]
    assert [it.code for it in faults] == ["ToolOutputSchemaInvalid", "SessionWriteInDoubt"]

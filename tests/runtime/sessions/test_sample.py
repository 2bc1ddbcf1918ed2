"""A session that an earlier release stored opens whole."""

from tests.project import events
from tests.runs.sqlite.test_schema import restore
from tests.runtime.bank import FOR, Bank
from tests.runtime.sessions.recording import LARGE, PAY


def test_its_labels_budget_decisions_and_writes_survive(project):
    restore("v2-sessions")
    bank = Bank(project)
    bank.write(PAY)
    with bank.runtime(state="old.db") as runtime:
        session = runtime.session("Clerk", run_id="chat", **FOR)
        assert len(events(session, "influence_joined")) == len(session.pending) == 1
        assert session.call("Note", {"text": "first"}, call_id="noted").value == "first"
        assert session.call("Pay", LARGE).value == "GB-77"
        assert session.call("Note", {"text": "n"}).reason == "UntrustedFlowRefused"
        asked = [session.call("Pay", {"account": it, "amount": 2}) for it in ("GB-5", "GB-77", "X")]
        assert ["untrusted" in it.pending[0] for it in asked] == [False, False, True]
        reasons = [session.call("Lookup", {"key": "k"}).reason for _ in range(2)]
        assert reasons == ["completed", "ToolCallBudgetExceeded"]

        session = runtime.session("Clerk", run_id="in-doubt", **FOR)
        assert session.call("Note", {"text": "n"}).reason == "SessionWriteInDoubt"
        runtime.resolve("in-doubt", applied=True, value="found")
        assert session.call("Note", {"text": "crash"}).value == "found"
    assert bank.calls == [("Pay", "GB-77"), ("Lookup", "k")]

"""Agents that go on after an error or a no, and what they may never go past."""

import json

import pytest

from tests.project import Model, choose, events
from tests.runtime.bank import ABSENT, FOR, WHEN_LARGE
from touba import Limits
from touba.sdk import Context, ToubaHandlerError

ALL = "\n".join(
    f"on {it}\n    continue"
    for it in ("failure handler", "failure business", "failure authority", "rejected", "expired")
)
CHECK = """
skill Check
    description "Check an order."
    takes order as Text
    gives Text
    do
        fail f"{order} is closed"
"""


def lookup(key):
    return choose("Lookup", key=key, hint=ABSENT)


def test_the_model_hears_what_was_written_for_it_and_the_trace_does_not(bank):
    bank.write(clerk=f"uses Check\n{ALL}", more=CHECK)
    model = Model(
        lookup("error 4471"), lookup("crash 4471"), choose("skill:desk/Check", order="4471")
    )
    result = bank.run(model)
    assert result.value == "done"
    assert [it["error"] for it in model.observations] == [
        {"code": "ToolHandlerReportedError", "message": "heard error 4471"},
        {
            "code": "ToolHandlerReportedError",
            "message": "The call failed with ToolHandlerReportedError.",
        },
        {"code": "ProgramFailed", "message": "4471 is closed"},
    ]
    assert len(events(result, "agent_continued")) == 3
    assert "4471 " not in json.dumps(result.trace) and " 4471" not in json.dumps(result.trace)
    assert "1/0" in events(result, "agent_model_called")[1]["fed_by"]


def test_without_the_clause_the_help_names_it(bank):
    bank.write(clerk="on failure business\n    continue")
    error = bank.run(Model(lookup("error 4471"))).error
    assert "`on failure handler` with `continue` to agent Clerk" in error.help
    assert "4471" not in error.message


@pytest.mark.parametrize(
    ("pay", "choice"),
    [
        ("", choose("Note", text="crash")),
        ("protects account", choose("Pay", account="crash", amount=1)),
        (WHEN_LARGE, choose("Pay", account="crash", amount=1)),
    ],
)
def test_nothing_continues_or_retries_past_a_write_that_may_have_happened(bank, pay, choice):
    bank.write(pay, ALL)
    with bank.runtime(Model(choice, lookup("later")), state="state.db") as runtime:
        result = runtime.run(inputs={"question": "?"}, **FOR)
        assert result.reason == "ToolHandlerReportedError"
        assert "`on failure" not in result.error.help
        assert runtime.resume(result.run_id, retry=True).reason == "EffectOutcomeUnknown"
        assert len(bank.calls) == 1
        runtime.resolve(result.run_id, applied=True, value="made")
        assert runtime.resume(result.run_id).value == "done"
    assert [text for _, text in bank.calls] == ["crash", "later"]


def test_nothing_continues_past_a_spent_budget(bank):
    bank.write(clerk=ALL)
    result = bank.run(Model(lookup("a"), lookup("b")), limits=Limits(max_tool_calls=1))
    assert result.reason == "ToolCallBudgetExceeded"


def test_after_a_rejection_the_tool_always_asks(bank):
    bank.write(WHEN_LARGE, ALL)
    model = Model(*(choose("Pay", account=str(it), amount=it) for it in (100, 150, 75)))
    with bank.runtime(model) as runtime:
        run_id = runtime.run(inputs={"question": "?"}, **FOR).run_id
        runtime.reject(run_id, by="ana", comment="Offer a voucher.")
        [request] = runtime.resume(run_id).pending
        assert request["context"]["amount"] == 75
        runtime.approve(run_id, by="ana")
        assert runtime.resume(run_id).value == "done"
    heard = {"code": "human_approval_rejected", "message": "Offer a voucher."}
    assert (model.observations[1]["error"], bank.made("Pay")) == (heard, ["100", "75"])


def test_an_agent_continues_after_an_expiry(bank):
    bank.write("human.approve\n    with timeout_ms as 1", "on expired\n    continue")
    model = Model(choose("Pay", account="a", amount=1))
    with bank.runtime(model) as runtime:
        result = runtime.run(inputs={"question": "?"}, **FOR)
        while result.pending:
            result = runtime.resume(result.run_id)
    assert (result.value, model.observations[0]["error"]["code"]) == (
        "done",
        "human_approval_expired",
    )


def test_a_retry_makes_only_the_failed_call_again_under_its_approval(bank):
    bank.write("human.approve")
    model = Model(lookup("first"), choose("Pay", account="error", amount=1))
    with bank.runtime(model) as runtime:
        run_id = runtime.run(inputs={"question": "?"}, **FOR).run_id
        runtime.approve(run_id, by="ana")
        assert runtime.resume(run_id).status == runtime.resume(run_id).status == "failure"
        result = runtime.resume(run_id, retry=True)
    assert [text for _, text in bank.calls] == ["first", "error", "error"]
    assert [len(events(result, it)) for it in ("call_retried", "human_approval_requested")] == [
        1,
        1,
    ]


@pytest.mark.parametrize("family", ["handler", "business"])
def test_an_agent_continues_after_a_write_that_was_not_applied(bank, family):
    def declines(text, context: Context):
        receipt = context.create_effect_receipt(outcome="not_applied")
        raise ToubaHandlerError("Closed", "The ledger is closed.", {"effect_receipt": receipt})

    bank.write(clerk=f"on failure {family}\n    continue")
    bank.bindings["Note"]["effect_contract"] = {"kind": "external_write", "retry_mode": "reconcile"}
    model = Model(choose("Note", text="a"))
    options = {"tools": {"Note": declines}, "models": {"Clerk": model}, "state": "state.db"}
    with bank.project.runtime(**options) as runtime:
        assert runtime.run(inputs={"question": "?"}, **FOR).value == "done"
    assert model.observations[0]["error"]["code"] == "EffectNotApplied"

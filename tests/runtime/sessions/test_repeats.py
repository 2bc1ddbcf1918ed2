"""When a repeated call of a skill writes again, and when it must not."""

import pytest

from tests.runtime.bank import FOR

KEEP = """
skill Keep
    description "Keep a note, and pay."
    takes text as Text, account as Text
    gives Text
    uses Note
    uses Pay
    memory Ledger write
    do
        Note
            with text as text
        Pay
            with account as account
            with amount as 1
        give "kept"
"""


def reasons(bank, call_ids, **arguments):
    bank.write(clerk="uses Keep", more=KEEP)
    found = []
    with bank.runtime() as runtime:
        for call_id in call_ids:
            with runtime.session("Clerk", run_id="chat", **FOR) as session:
                found.append(session.call("Keep", arguments, call_id=call_id).reason)
    return found


@pytest.mark.parametrize(("call_ids", "writes"), [("ab", 2), ([None, None], 2), ("aa", 1)])
def test_a_first_call_ends_although_nothing_fed_its_result(bank, call_ids, writes):
    assert reasons(bank, call_ids, text="n", account="k") == ["completed"] * 2
    assert bank.made("Note") == ["n"] * writes


def test_a_skill_that_wrote_and_then_failed_is_not_run_again_under_its_call_id(bank):
    assert reasons(bank, "aab", text="n", account="error") == ["ToolHandlerReportedError"] * 3
    assert bank.made("Note") == ["n", "n"]


def test_a_skill_whose_write_was_turned_down_is_run_again(bank):
    assert reasons(bank, "aa", text="error", account="k") == ["ToolHandlerReportedError"] * 2
    assert bank.made("Note") == ["error", "error"]

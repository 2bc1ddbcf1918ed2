"""Which endings an agent can continue after, and what it hears. test_setbacks.py plays runs."""

import pytest

from tests.fuzz.stage import checked
from touba.diagnostics.faults import Fault
from touba.dispatch.faults import ReplayRefused, Stopped
from touba.runtime.agents.setbacks import advise, as_heard, setbacks_of


@pytest.mark.parametrize(
    ("ending", "clauses"),
    [
        (Fault("ProgramFailed", ""), ("business",)),
        (Fault("MemoryIntegrityRefused", ""), ("authority",)),
        (ReplayRefused("MemoryIntegrityRefused", ""), ()),
        (Fault("LoopIterationLimitExceeded", ""), ()),
        (Fault("AgentDecisionProviderSchemaViolation", ""), ()),
        (Stopped("explicit_stop"), ()),
    ],
)
def test_the_clauses_that_continue_after_an_ending(ending, clauses):
    assert setbacks_of(ending) == clauses


def test_a_model_hears_our_own_words_unless_they_are_about_a_handler_or_hold_a_secret():
    leak = Fault("ProgramFailed", "postgres://ana:pw@db/notes")
    leak.model_message = leak.message
    for ending, words in [
        (Stopped("human_approval_rejected"), "A person rejected"),
        (Stopped("human_approval_expired"), "Nobody approved"),
        (Fault("PrincipalMismatch", "not the run's customer"), "not the run's customer"),
        (
            Fault("ToolHandlerTimeout", "tools.py is slow"),
            "The call failed with ToolHandlerTimeout",
        ),
        (leak, "The call failed with ProgramFailed"),
    ]:
        assert as_heard(ending).message.startswith(words)


@pytest.mark.parametrize("help", [None, "Try again."])
def test_only_the_innermost_agent_is_named_in_the_advice(help):
    source = "module app\n" + "".join(f'agent {it}\n    responsibility "Help."\n' for it in "AB")
    fault = Fault("ProgramFailed", "no", help=help)
    for agent in "AB":
        advise(fault, checked(source).program.definitions[f"agent:app/{agent}"])
    assert fault.help.startswith(help or "To tell") and fault.help.endswith("to agent A.")

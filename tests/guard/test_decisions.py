from touba.air.statements import ApprovalPolicy
from touba.guard.decisions import Decision, Terms, objection, terms_of


def test_a_decision_must_meet_the_strictest_of_the_policies():
    policies = [
        ApprovalPolicy("lead", distinct_from="initiator", timeout_ms=9000),
        ApprovalPolicy("audit", distinct_from="previous", timeout_ms=2000),
    ]
    assert terms_of(policies, "ben", 100) == Terms(("lead", "audit"), "ben", True, 102)


def test_an_answer_needs_no_signer():
    assert objection(terms_of([], "ben", 0), Decision("answered", 1), []) is None

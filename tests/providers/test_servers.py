"""The vendors' SDKs against a scripted server."""

import json
import time
from email.utils import formatdate

import pytest

import touba
from tests.project import events
from tests.providers.clerk import QUESTION, ask, fetched, hire, refusals, serve
from tests.providers.servers import HANG_UP, SILENCE, Raw, Says, calls
from touba.providers.statuses import refusal

FETCH = ("Fetch", {"key": "k"})
MALFORMED = "AgentDecisionProviderSchemaViolation"
UNAVAILABLE = "AgentDecisionProviderUnavailable"
UNSET = {"present": False}
TYPES = """
enum Urgency
    low
    high
    top as "1"

type Verdict
    amount is Int
    note is Optional of Text
"""


def test_a_call_and_then_an_answer(desk, server):
    serve(desk, server, calls(FETCH, text="Let me look."), "Ten pounds.")
    result = ask(desk)
    assert (result.value, fetched(desk)) == ("Ten pounds.", ["k"])
    assert list(server.tools()) == ["Fetch"]
    assert server.results() == [("c0", {"data": "entry k"})]
    prompt = json.dumps(server.requests)
    assert "Answer from the ledger." in prompt and QUESTION["question"] in prompt
    assert not [word for word in ("Save", "Ledger", "handle_", "127.0.0.1") if word in prompt]
    traced = events(result, "agent_model_called")
    assert [(it["model"], it["input_tokens"], it["output_tokens"]) for it in traced] == [
        ("small", 11, 7)
    ] * 2
    assert all(it["duration_ms"] > 0 for it in traced)
    assert not [it for it in ("pounds", "look", "owed") if it in json.dumps(result.trace)]


def test_each_call_of_a_reply_gets_its_own_check_and_result(desk, server):
    invented, undeclared = ("rm -rf", {}), ("Save", {"entry": "x"})
    serve(desk, server, calls(invented, FETCH, undeclared, ("Fetch", {"key": 2})), "done")
    result = ask(desk)
    assert (result.value, len(desk.calls())) == ("done", 1)
    assert [(id, it.get("error")) for id, it in server.results()] == [
        ("c0", "AgentCapabilityNotAllowed"),
        ("c1", None),
        ("c2", "AgentCapabilityNotAllowed"),
        ("c3", "AgentCapabilityArgumentsInvalid"),
    ]
    named = [it.get("target_ref") for it in events(result, "agent_decision_refused")]
    assert named == [None, "tool:desk/Save", "tool:desk/Fetch"]
    assert "rm -rf" not in json.dumps([server.requests, result.trace])


def test_nothing_in_a_truncated_reply_is_used(desk, server):
    cut = '{"key": "ab' if server.vendor == "openai" else {"key": "ab"}
    half_an_answer = Says("The total is", ending="truncated")
    serve(desk, server, calls(FETCH, ("Fetch", cut), ending="truncated"), half_an_answer, "done")
    result = ask(desk)
    assert (result.value, desk.calls()) == ("done", [])
    assert refusals(result) == ["AgentDecisionProviderTruncated"] * 3


def test_arguments_without_one_meaning_are_never_dispatched(desk, server):
    deep = '{"key": ' + "[" * 300 + "]" * 300 + "}"
    written = ['{"key": "a", "key": "b"}', '{"key": NaN}', '{"key": 1e999}', '["k"]', deep]
    written += ['{"key": "\\ud800"}', '{"key": ' + "9" * 5000 + "}"]
    serve(desk, server, calls(*(("Fetch", it) for it in written), FETCH), "done")
    result = ask(desk)
    assert (result.value, refusals(result), fetched(desk)) == ("done", [MALFORMED] * 7, ["k"])


def test_broken_json_is_not_repaired_or_sent_back(desk, openai_server):
    serve(desk, openai_server, calls(("Fetch", '{"key": "k"')), "done")
    assert (refusals(ask(desk)), desk.calls()) == ([MALFORMED], [])
    [call] = openai_server.requests[1]["messages"][2]["tool_calls"]
    assert call["function"]["arguments"] == "{}"


def test_a_lenient_servers_habits_are_understood(desk, openai_server):
    signed = {"function": {"name": "Fetch", "arguments": {"key": "k"}}, "extra_content": {"s": 1}}
    message = {"tool_calls": [signed, signed], "reasoning_content": "hm"}
    parts = {"content": [{"type": "text", "text": "done"}]}
    serve(
        desk, openai_server, *(Raw(200, {"choices": [{"message": it}]}) for it in (message, parts))
    )
    assert (ask(desk).value, fetched(desk)) == ("done", ["k", "k"])
    echoed = openai_server.requests[1]["messages"][2]
    assert (echoed["reasoning_content"], echoed["tool_calls"][0]["extra_content"]) == (
        "hm",
        {"s": 1},
    )
    ids = [id for id, _ in openai_server.results()]
    assert ids == [it["id"] for it in echoed["tool_calls"]] and len(set(ids)) == 2


@pytest.mark.parametrize("server", ["anthropic"], indirect=True)
def test_thinking_goes_back_and_a_reply_that_failed_its_schema_is_dropped(desk, server):
    thought = {"type": "thinking", "thinking": "hm", "signature": "s"}
    use = {"type": "tool_use", "id": "t", "name": "Fetch", "input": {"key": "k"}}
    failed = calls(FETCH, ending="schema_enforcement_failed")
    serve(desk, server, Raw(200, {"content": [thought, use]}), failed, "done")
    assert (refusals(ask(desk)), fetched(desk)) == ([MALFORMED], ["k"])
    assert server.requests[2]["messages"][1]["content"] == [thought, use]


def test_a_refusal_is_not_retried_or_taken_as_an_answer(desk, server):
    serve(desk, server, Says("I cannot.", (FETCH,), "refused"))
    assert (ask(desk).reason, desk.calls()) == ("AgentDecisionProviderRefused", [])


@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_the_last_step_offers_only_the_answer(desk, server):
    serve(desk, server, "", calls(FETCH), calls(("give_answer", {"result": "done"})))
    assert ask(desk, limits=touba.Limits(max_agent_steps=2)).value == "done"
    assert [list(server.tools(n)) for n in range(3)] == [["Fetch"], ["Fetch"], ["give_answer"]]


@pytest.mark.parametrize(
    ("gives", "reply", "value"),
    [
        ("Text", "42", "42"),
        ("Int", " 42\n", 42),
        ("Boolean", "false", False),
        ("Urgency", "high", "high"),
        ("Date", "2031-02-03", "2031-02-03"),
        ("Decimal", "12.50", "12.50"),
        ("Urgency", "1", "1"),
        ("Json", '{"present": true, "a": null}', {"present": True, "a": None}),
        ("Map of Optional of Int", '{"a b": null}', {"a b": {"present": False}}),
        ("Verdict", 'So:\n```json\n{"amount": 1}\n```\nBye.', {"amount": 1, "note": UNSET}),
        ("Optional of Text", "Run ```[1]``` now", {"present": True, "value": "Run ```[1]``` now"}),
        ("List of Int", "So:\r\n```JSON\r\n[1]\r\n```", [1]),
        ("Optional of Int", "null", {"present": False}),
        ("List of Float", "```json\n[1, 1" + "0" * 30 + "]\n```", [1.0, 1e30]),
        ("Verdict", '{"amount": 1}', {"amount": 1, "note": {"present": False}}),
        (
            "Verdict",
            calls(("give_answer", {"result": {"amount": 1, "note": "n"}})),
            {"amount": 1, "note": {"present": True, "value": "n"}},
        ),
    ],
)
def test_an_answer_of_any_type(project, openai_server, gives, reply, value):
    hire(project, TYPES, gives=gives)
    serve(project, openai_server, reply)
    assert ask(project).value == value


def test_prose_is_not_a_typed_answer(project, server):
    hire(project, gives="Int")
    serve(project, server, "About 42.", "42")
    result = ask(project)
    assert (result.value, refusals(result)) == (42, ["AgentInterfaceResultTypeMismatch"])
    assert "expected an Int" in server.messages(1)[-1]["content"]


def test_of_two_fenced_answers_neither_is_taken(project, openai_server):
    hire(project, gives="List of Int")
    serve(project, openai_server, "Either ```[1]``` or ```[2]```", "[3]")
    result = ask(project)
    assert (result.value, refusals(result)) == ([3], ["AgentInterfaceResultTypeMismatch"])


def test_json_schema_output_needs_no_tool_calling(desk, server):
    def chosen(tool, **arguments):
        return json.dumps({"call": {"tool": tool, "arguments": arguments}})

    replies = (chosen("Fetch", key="k"), "prose", chosen("give_answer", result="done"))
    serve(desk, server, *replies, output="json_schema")
    result = ask(desk)
    assert (result.value, refusals(result), fetched(desk)) == ("done", [MALFORMED], ["k"])
    first = server.requests[0]
    assert "tools" not in first and "Read one entry." in json.dumps(first)
    assert "give_answer" in json.dumps(
        [first.get(it) for it in ("response_format", "text", "output_config")]
    )


def test_tokens_are_budgeted(desk, server):
    serve(desk, server, calls(FETCH), calls(FETCH), "done", max_tokens=64)
    result = ask(desk, limits=touba.Limits(max_tokens_total=30))
    assert (result.reason, len(server.requests)) == ("TokenBudgetExceeded", 2)
    name = "max_output_tokens" if server.protocol == "responses" else "max_tokens"
    assert server.requests[0][name] == 64


def test_outages_are_retried_and_each_attempt_is_traced(desk, server, no_back_off):
    serve(desk, server, Raw(429, {}, (("retry-after-ms", "60"),)), Raw(529), HANG_UP, "done")
    began = time.monotonic()
    result = ask(desk)
    codes = [it.get("runtime_error_code") for it in events(result, "agent_model_called")]
    assert (result.value, codes) == ("done", [UNAVAILABLE] * 3 + [None])
    assert time.monotonic() - began >= 0.06


@pytest.mark.parametrize(
    ("limit", "code", "requests"),
    [
        (None, "AgentDecisionProviderRetryLimitExceeded", 4),
        (2, "AgentDecisionProviderBudgetExceeded", 2),
    ],
)
def test_retries_are_bounded(desk, openai_server, no_back_off, limit, code, requests):
    serve(desk, openai_server, *[Raw(503)] * 9)
    result = ask(desk, limits=touba.Limits(max_provider_calls=limit))
    assert (result.reason, len(openai_server.requests)) == (code, requests)


@pytest.mark.parametrize(
    ("reply", "said"),
    [
        (Raw(401), "status 401"),
        (Raw(429, {"error": {"code": "insufficient_quota"}}), "insufficient_quota"),
        (Raw(429, {}, (("retry-after", "3600"),)), "over 60 seconds"),
        (Raw(500, {}, (("x-should-retry", "false"),)), "status 500"),
        (Raw(307, {}, (("location", "/v1/elsewhere"),)), "Redirects"),
        (Raw(200, "<html>"), "not a reply"),
        (Raw(200, {"choices": [], "content": [1]}), "not a reply"),
        *((Raw(status, " " * 9_000_000), "over 8 MiB") for status in (200, 400, 429, 500)),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_what_no_retry_would_mend_fails_at_once(desk, server, reply, said):
    serve(desk, server, reply, "done")
    result = ask(desk)
    assert (result.reason, len(server.requests)) == (UNAVAILABLE, 1)
    assert said in str(result.error)


def test_a_silent_server_times_out(desk, server):
    serve(desk, server, SILENCE, timeout_ms=100, max_retries=0)
    assert ask(desk).reason == "AgentDecisionProviderTimeout"


def test_retry_after_may_be_a_date_or_nonsense():
    def wait(value):
        return refusal("it", 429, {"retry-after": value}, None).retry_after

    assert 900 < wait(formatdate(time.time() + 1000, usegmt=True)) <= 1000
    assert [wait(it) for it in ("2", "-5", "nan", "soon")] == [2, 0, 0, 0]

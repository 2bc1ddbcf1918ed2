"""A failed generation is never an answer, and an error names its cause without quoting it."""

import pytest

from tests.project import events
from tests.providers.clerk import ask, serve
from tests.providers.servers import Raw
from touba.providers.statuses import error_in_reply, refusal

CALL = {"id": "c", "function": {"name": "Fetch", "arguments": '{"key": "k"}'}}
HALF = {"content": "The total is", "tool_calls": [CALL]}
ITEM = {"type": "function_call", "call_id": "c", **CALL["function"]}
USE = {"type": "tool_use", "id": "c", "name": "Fetch", "input": {"key": "k"}}


@pytest.mark.parametrize(
    ("server", "body"),
    [
        *(
            ("openai", {"choices": [{"message": HALF, "finish_reason": it}]})
            for it in ("abort", "?")
        ),
        ("openai", {"choices": [{"message": HALF, "error": {"code": 502}}]}),
        ("openai", {"error": {"code": 429, "message": "Slow down."}}),
        ("responses", {"status": "cancelled", "output": [ITEM]}),
        ("responses", {"status": "failed", "output": [], "error": {"code": "server_error"}}),
        ("anthropic", {"content": [USE], "stop_reason": "error"}),
        ("anthropic", {"type": "error", "error": {"type": "overloaded_error"}}),
    ],
    indirect=["server"],
)
def test_a_generation_that_failed_is_asked_for_again(desk, server, no_back_off, body):
    serve(desk, server, Raw(200, body), "done")
    result = ask(desk)
    codes = [it.get("runtime_error_code") for it in events(result, "agent_model_called")]
    assert (result.value, desk.calls()) == ("done", [])
    assert codes == ["AgentDecisionProviderUnavailable", None]
    assert server.requests[0] == server.requests[1]


@pytest.mark.parametrize(
    ("status", "error", "told"),
    [
        (400, {"code": "content_filter"}, "content filter"),
        (400, {"message": "prompt is too long: 250123 tokens"}, "too long for the model's context"),
        (400, {"message": "You have reached your specified API usage limits."}, "spend limit"),
        (429, {"details": {"error_code": "contract_spend_limit_reached"}}, "spend limit"),
        (400, {"message": "The input token count (12) exceeds the maximum"}, "too long"),
        (400, {"message": "the request exceeds the available context size"}, "too long"),
        (400, {"message": "API key not valid."}, "Check the API key"),
        (402, {}, "billing"),
        (400, {"message": "To use function tools, use /v1/responses."}, '"api": "responses"'),
        (400, {"message": "gemma does not support tools"}, '"output": "json_schema"'),
        (400, {"param": "temperature"}, 'remove "temperature"'),
        (400, {"type": ["odd"], "details": 1}, "server's log"),
    ],
)
def test_a_lasting_error_names_its_own_cause(status, error, told):
    error = error | {"message": f"{error.get('message')} canary"}
    for reply in (
        refusal("it", status, {}, {"error": error}),
        refusal("it", status, {}, [{"error": error}]),
        error_in_reply("it", {"error": {"code": status} | error}),
        error_in_reply("it", {"object": "error", "code": str(status)} | error),
    ):
        said = f"{reply.failure.message} {reply.failure.help}"
        assert told in said and "canary" not in said and reply.retry_after is None
        assert ("json_schema" in said) == ("json_schema" in told)


def test_a_rate_limit_is_not_judged_by_its_wording():
    body = {"error": {"message": "Over your usage limit this minute. Reduce max_tokens."}}
    assert refusal("it", 429, {}, body).retry_after == 0


def test_a_server_that_refuses_the_old_name_of_the_limit_gets_the_new_one(desk, openai_server):
    said = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    serve(desk, openai_server, *[Raw(400, {"error": {"message": said}})] * 2, max_tokens=64)
    assert 'remove "max_tokens"' in str(ask(desk).error)
    limits = [{k: v for k, v in it.items() if "max" in k} for it in openai_server.requests]
    assert limits == [{"max_tokens": 64}, {"max_completion_tokens": 64}]

"""Where an API key goes, and where no secret goes."""

import json

import pytest

from tests.providers.clerk import QUESTION, answer, ask, script, serve
from tests.providers.servers import Raw, calls

KEY = "canary-key-31415926"


@pytest.fixture
def keyed(desk, server, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", KEY)
    binding = serve(desk, server)
    binding["secrets"] = ["MODEL_KEY"]
    return binding


def test_the_bound_key_is_sent_in_a_header_only(desk, server, keyed, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", f"{KEY}\r\n")
    server.replies.append("done")
    result = ask(desk)
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"
    assert KEY not in json.dumps([server.requests, result.trace])


def test_nothing_from_the_environment_goes_to_a_keyless_server(desk, server, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{server.vendor.upper()}_{name}", KEY)
    monkeypatch.setenv(f"{server.vendor.upper()}_CUSTOM_HEADERS", f"X-Gateway: {KEY}")
    serve(desk, server, "done")
    assert ask(desk).value == "done"
    assert KEY not in json.dumps(server.headers)


@pytest.mark.parametrize(
    ("source", "change", "code"),
    [
        ({}, {"active": False}, "ResourceBindingInactive"),
        ({"status": "revoked"}, {}, "SecretHandleRevoked"),
        ({"expires_at": "2001-01-01T00:00:00Z"}, {}, "SecretHandleExpired"),
        ({"name": "UNSET"}, {}, "SecretNotResolved"),
        ({"name": "ACCENTED"}, {}, "SecretNotResolved"),
        ({}, {"secrets": ["OTHER"]}, "SecretNotResolved"),
        ({"name": "UNSET"}, {"required_secrets": ["MODEL_KEY"]}, "ResourceBindingSecretMissing"),
        ({}, {"limits": {"max_payload_bytes": 9}}, "AgentDecisionProviderPayloadTooLarge"),
    ],
)
@pytest.mark.parametrize("server", ["openai"], indirect=True)
def test_an_unusable_binding_sends_nothing(desk, server, keyed, monkeypatch, source, change, code):
    monkeypatch.setenv("ACCENTED", "“quoted”")
    keyed |= change
    sources = {"MODEL_KEY": {"source": "env", "name": "MODEL_KEY", **source}}
    desk.write("touba.secrets.json", {"secrets_version": "touba-secrets-v1", "secrets": sources})
    assert (ask(desk).reason, server.requests) == (code, [])


def test_an_inactive_binding_stops_a_function_too(desk):
    script(desk)["active"] = False
    with desk.runtime(models={"Clerk": lambda _: answer()}) as runtime:
        assert runtime.run("Main", inputs=QUESTION).reason == "ResourceBindingInactive"


def test_a_reply_over_the_bindings_limit_is_discarded(desk):
    script(desk, answer("x" * 200))["limits"] = {"max_payload_bytes": 100}
    assert ask(desk).reason == "AgentDecisionProviderPayloadTooLarge"


def test_an_input_that_holds_a_secret_is_not_sent(desk, server, keyed):
    result = ask(desk, inputs={"question": f"Is {KEY} right?"})
    assert (result.reason, server.requests) == ("SecretValueInPrompt", [])


def test_a_result_that_holds_the_vendors_key_is_not_sent(desk, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    desk.bind("Fetch", "read", body=f"return {KEY!r}")
    serve(desk, server, calls(("Fetch", {"key": "k"})), "done")
    assert (ask(desk).reason, len(server.requests)) == ("SecretValueInPrompt", 1)


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (f"It is {KEY}", "SecretValueInModelReply"),
        (calls(("Fetch", {"key": "k"}), text=KEY), "SecretValueInModelReply"),
        (calls(("Fetch", f'{{"key": "\\u0063{KEY[1:]}"}}')), "SecretValueInModelReply"),
        (calls((KEY, {})), "SecretValueInModelReply"),
        (Raw(401, {"error": {"message": KEY, "code": KEY}}), "AgentDecisionProviderUnavailable"),
    ],
)
def test_a_secret_from_the_server_goes_nowhere(desk, server, keyed, reply, code, capfd):
    server.replies.append(reply)
    result = ask(desk)
    assert (result.reason, desk.calls()) == (code, [])
    assert KEY not in json.dumps([result.trace, str(result.error), capfd.readouterr()])

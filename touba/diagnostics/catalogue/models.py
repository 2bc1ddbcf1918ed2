"""Failures of an agent's model."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {
    "DecisionProviderInvalid": Entry(
        "setup",
        "An agent's resource binding names a `provider` other than `openai`, `anthropic` or "
        "`scripted`, or its `config` or `secrets` do not suit that provider. For Ollama, vLLM or "
        "llama.cpp, use `openai` with a `base_url`.",
    ),
    "DecisionScriptInvalid": Entry(
        "setup",
        "The `file` of a `scripted` provider cannot be read, or is not a JSON list of replies. "
        "Its path starts from the folder of the resources file.",
    ),
    "DecisionProviderExtraMissing": Entry(
        "setup",
        'The vendor\'s SDK is not installed. Run `pip install "touba[openai]"` or '
        '`pip install "touba[anthropic]"`.',
    ),
    "IntegrationExtraMissing": Entry(
        "setup",
        "A module of `touba.integrations`, `touba mcp serve` or `--otel` needs a library that is "
        "not installed. The error's help names the extra: `pydantic-ai`, `langchain`, "
        "`openai-agents`, `mcp` or `otel`.",
    ),
    "SecretValueInPrompt": Entry(
        "authority",
        "An agent's input, a description or a capability's result holds the value of a secret, "
        "so nothing was sent to the model. Grant the handle to the tool that needs it instead.",
    ),
    "SecretValueInModelReply": Entry(
        "authority",
        "A model's reply holds the value of a secret, so it was discarded and not stored. The "
        "model or its server knows that secret: replace it.",
    ),
    "AgentDecisionProviderPayloadTooLarge": Entry(
        "authority",
        "The values sent to a model, or those that it chose, are larger than `max_payload_bytes` "
        "in the `limits` of the agent's resource binding. Pass less, or raise the limit.",
    ),
    "AgentDecisionProviderUnavailable": Entry(
        "provider",
        "A model gave no decision: its server could not be reached, returned an error or broke "
        "off, its Python function raised or has too many calls hung, or its script ran out. The "
        "server's own words may hold secrets or business data, so they are never shown: look in "
        "its log.",
    ),
    "AgentDecisionProviderTimeout": Entry(
        "provider",
        "A model gave no reply in time. Raise `timeout_ms` in its binding's `config`.",
    ),
    "AgentDecisionProviderRetryLimitExceeded": Entry(
        "provider",
        "A model's server was still limiting, failing or silent after every retry. Try later, or "
        "raise `max_retries` in the binding's `config`.",
    ),
    "AgentDecisionProviderRefused": Entry(
        "provider",
        "The model declined the request, or its vendor's filter withheld the reply. It is not "
        "asked again. Review the agent's responsibility and inputs, or add `on failure provider`.",
    ),
    "AgentDecisionProviderTruncated": Entry(
        "provider",
        "A model's reply was cut off by a token limit, so nothing in it was run or accepted. The "
        "model is told, and it costs the agent a step. Raise `max_tokens` in the binding's "
        "`config`, or the server's context size.",
    ),
}

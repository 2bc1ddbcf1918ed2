"""Refusals by the guard, and failures of a run."""

from touba.diagnostics.catalogue.entry import Entry, Family

_SETUP = {
    "ArgumentsInvalid": (
        "An option's value cannot be used: inputs that are not JSON, a malformed run id or "
        "limit, or two options that exclude each other. The message says which."
    ),
    "PrincipalInvalid": (
        "A principal maps keys that the program declares, with `per` or `pins`, to texts of 1 to "
        "256 characters with no control character."
    ),
    "CompileFailed": (
        "The source has errors. The diagnostics that come with this code give each one."
    ),
    "OutputWriteFailed": (
        "An output cannot be written, or would replace a file that the command needs. Any earlier "
        "file of that name is kept. Check the name, the folder's permissions and the free space."
    ),
    "HostFolderNotFound": (
        "`--host` does not name a folder. Name the one that holds touba.manifest.json."
    ),
    "InvalidToolBindingManifest": (
        "The manifest cannot be read, is not JSON, repeats a key or has the wrong shape. Each "
        "fault is listed with its JSON path."
    ),
    "HandlerConfigurationInvalid": (
        "A binding's `configuration.values` do not fit its `configuration.schema`. Declare each "
        "setting, and keep it within its type and bounds."
    ),
    "ManifestReferenceUnknown": (
        "A warning: the manifest names a tool, memory, agent or trigger that the program lacks. "
        "Fix the spelling, or ignore it if the manifest serves other programs too."
    ),
    "InvalidSecretsFile": (
        "The secrets file, or a dotenv file or store that it names, is malformed. The message "
        "gives the place."
    ),
    "ResourceBindingsReadFailed": (
        "The resources file cannot be read, is not JSON or repeats a key."
    ),
    "ResourceBindingsSchemaMismatch": (
        "The resources file has the wrong shape. An unknown key is only a warning, unless it "
        "looks like a misspelling of a known one."
    ),
    "ResourceBindingPayloadForbidden": (
        "The resources file holds a secret, a connection string, or a key meant for one. Remove "
        "it, and list a handle under `secrets` instead."
    ),
    "ResourceBindingUnsupportedKind": (
        "A resource's `kind` is not `memory_backend`, `decision_provider` or `event_source`."
    ),
    "ResourceBindingUnknownResource": (
        "The resources file binds a ref that the program does not declare. Fix its spelling or "
        "remove it."
    ),
    "BudgetExceeded": (
        "A value in the manifest's `run_limits` is above the one in the program's `limits run`. "
        "A host may only lower a limit."
    ),
    "MissingEntry": (
        "The program has no strategy, skill or function to run, or none with the name given to "
        "`--entry`."
    ),
    "EntryInputSchemaInvalid": (
        "The inputs are not an object with exactly the names and types that the entry takes. An "
        'Optional is {"present": false} or {"present": true, "value": ...}, and defaults do not '
        "fill in inputs."
    ),
    "UnknownAgentDecisionReference": (
        "A decision is given for a ref that is no agent of the program."
    ),
    "JournalInvalid": (
        "An entry of a stored run cannot be read. The state is damaged, or a later version of "
        "Touba wrote it."
    ),
}
_AUTHORITY = {
    "MemoryBindingMissing": (
        "A tool that uses a memory has no binding, or no manifest was given. Pass `--host DIR`; "
        "`touba bind` writes the files."
    ),
    "ToolBindingManifestMissing": (
        "A tool that requires a capability was called, and no manifest was given. Pass `--host "
        "DIR`."
    ),
    "ToolBindingMissing": "The manifest has no binding for the tool. `touba bind` adds one.",
    "ToolBindingReviewRequired": (
        "The binding's `effect_contract` is null, which marks a draft. Review the binding and "
        "set its contract."
    ),
    "MemoryGrantMissing": (
        "The binding's `grants` lack `memory_read`, `memory_write` or `memory_append` for a "
        "mode that the tool uses. No mode implies another."
    ),
    "MemoryNotGrantedToBinding": "The binding's `memories` do not list this memory with this mode.",
    "MemoryNotGrantedToOwner": (
        "The owner of the call lacks the scope. The owner is the innermost running agent, or "
        "else the tool's direct caller. Add `memory NAME MODE` to it and compile again."
    ),
    "ResourceBindingMissing": (
        "A memory that the call uses, or a ref in `required_resources`, has no entry in the "
        "resources file. `touba bind` adds one."
    ),
    "ResourceBindingInactive": 'The resource binding has `"active": false`.',
    "ResourceBindingGrantMissing": (
        "The resource binding's `grants` lack `memory.read`, `memory.write` or `memory.append` "
        "for a mode that the tool uses."
    ),
    "ResourceBindingSecretMissing": (
        "A handle in a resource's `required_secrets` has no usable value, or is not among its "
        "`secrets`. As a warning: the manifest does not grant that handle to the tool, so the "
        "handler will not receive it."
    ),
    "ToolCapabilityNotGranted": (
        "The binding's `grants` lack a capability that the tool `requires`."
    ),
    "SecretReadGrantMissing": (
        "The handler would receive a secret, and the binding's `grants` lack `secret_read`."
    ),
    "SecretRequiredButNotBound": (
        "The tool declares a secret that the binding's `secrets` do not list."
    ),
    "SecretNotResolved": (
        "A handle has no value. With no secrets file, set the environment variable of that "
        "name; with one, give the handle a source."
    ),
    "SecretHandleRevoked": "The secrets file marks the handle as revoked.",
    "SecretHandleExpired": "The handle's `expires_at` has passed.",
    "SecretNotGrantedToAgent": (
        "The active agent's entry in the manifest's `agent_secret_scopes` lacks a handle that "
        "the handler would receive."
    ),
    "SecretValueInToolArguments": (
        "An argument holds the value of a secret. Grant the tool the handle instead."
    ),
    "SecretValueInResult": (
        "The handler's value holds a secret, so the program never sees it. Keep secrets inside "
        "the handler."
    ),
    "HandlerSandboxUnsupportedPlatform": (
        "The binding requires a sandbox, which needs Linux on x86-64 or arm64. Run it there, or "
        "confine the handler yourself and remove `sandbox`."
    ),
    "HandlerSandboxUnsupportedPolicy": (
        "The binding requires a sandbox for a handler that is no child process. A Python function "
        'becomes one with {"kind": "worker", "function": "module:function"}.'
    ),
    "CompensationUnsupported": (
        "The binding names a compensation. Touba makes the call, and never runs its compensation."
    ),
    "PrincipalMissing": (
        "The run can reach a `per` memory or a pinned argument, and nobody said whom it is for. "
        "Pass `--for KEY=ID`, or `principal=` in Python."
    ),
    "PrincipalMismatch": (
        "A call gave a pinned argument another value than the run's principal has. Leave the "
        "argument out, and it is filled in."
    ),
    "PartitionNotPinned": (
        "An MCP server gets no resource bindings, so it cannot learn which partition of a `per` "
        "memory to use. Pin the parameter that tells it, with `pins PARAMETER as KEY`."
    ),
    "UntrustedFlowRefused": (
        "Untrusted data reached an argument that its tool protects, or decided a call that is "
        "protected as a whole, such as a write to a clean memory. Give the tool a `human.approve` "
        "with `when untrusted`, check the value with something that `endorses` it, or declare the "
        "memory `untrusted`."
    ),
    "HumanApprovalAuthorityRequired": (
        "An approval has a signer rule that cannot be enforced: `exclude_signers`, or "
        "`distinct_from` the initiator of a run that was started without `--as NAME`."
    ),
    "ToolInputSchemaInvalid": (
        "The arguments are not exactly what the tool takes. Only a bare call or a fallback can "
        "cause this; write the arguments out with `with`."
    ),
    "ToolPayloadConstraintViolation": (
        "The arguments or the result break one of the binding's `payload_constraints`."
    ),
    "ToolHandlerPayloadTooLarge": (
        "The request is over the `max_payload_bytes` of the binding, or of one of its memories."
    ),
    "MemoryMetadataInvalid": (
        "`memory_metadata` breaks its contract. It is a list of at most 1,000 objects, whose "
        "fields are text of at most 1,024 characters with no control character. Each has "
        "`memory_ref`, `operation`, `source_kind`, `source_ref` and `integrity_evidence`. Each "
        "may have `digest_kind` with `digest` (digest evidence needs them), an ISO 8601 "
        "`written_at`, `writer_ref`, `schema_ref` and `version_ref`, and nothing else."
    ),
    "MemoryMetadataLeakDetected": (
        "`memory_metadata` holds a secret, a connection string, or one of the keys `content`, "
        "`raw`, `document`, `prompt`, `secret` and `connection_string`. Report references and "
        "digests only."
    ),
    "MemoryMetadataUnauthorized": (
        "`memory_metadata` reports a memory or an operation that the tool does not declare. An "
        "`append` is reported as `write`."
    ),
    "MemoryIntegrityRefused": (
        "The memory's `integrity` policy refuses the call: a revoked digest, refused evidence, "
        "or missing metadata. The program never sees the value."
    ),
    "GuardCheckFailed": (
        "One of the guard's checks raised an exception, so the call was refused. This is a bug "
        "in Touba."
    ),
    "UnauthorizedAgentInvocation": (
        "The agent's `callable_by` does not name its immediate caller. A skill cannot call an "
        "agent, and an agent cannot be an entry."
    ),
    "CompositionCapabilityNotAllowed": (
        "A skill or strategy called something that is not in its `uses`. The AIR was edited; "
        "compile it again."
    ),
    "AgentCapabilityNotAllowed": (
        "An agent chose something that is not in its `uses`. Nothing is dispatched. A model is "
        "told, and may choose again."
    ),
    "EffectJournalRequired": (
        "A tool with an `external_write` contract was called in a run that keeps no journal. "
        "Pass `--state FILE`."
    ),
    "EffectRequestConflict": (
        "An interrupted write would be retried with a different request, because its bindings "
        "changed. Restore them, or use `touba runs resolve`."
    ),
    "StepBudgetExceeded": (
        "The run executed more statements and tests than `max_steps`, which is 1,000,000 by "
        "default."
    ),
    "RunTimeBudgetExceeded": (
        "The run was active for `max_run_ms`. Waiting for a person does not count."
    ),
    "ToolCallBudgetExceeded": "The run would make more tool calls than `max_tool_calls`.",
    "AgentInvocationBudgetExceeded": (
        "The run would call agents more often than `max_agent_invocations`."
    ),
    "AgentDecisionProviderBudgetExceeded": (
        "The run would call models more often than `max_provider_calls`, which is 1,000 by "
        "default. Retries count."
    ),
    "TokenBudgetExceeded": (
        "The run's models have used `--max-tokens-total`, so none is called again."
    ),
    "AgentStepLimitExceeded": (
        "A model used all of an agent's steps and then gave no answer. Raise "
        "`--max-agent-steps`, which is 8 by default."
    ),
    "AgentProviderObservationsBudgetExceeded": (
        "The results that one agent call would show its model are over "
        "`--max-observation-bytes`, which is 1 MiB by default."
    ),
    "LoopIterationLimitExceeded": (
        "A `while` went round more than 100 times, or any loop more often than "
        "`--max-loop-iterations`."
    ),
    "InvocationDepthLimitExceeded": "Calls are nested more than 64 deep.",
    "ParallelItemLimitExceeded": (
        "The list of a `parallel` is longer than its `max_items`, or the run would have over "
        "200,000 branches open together. No branch of this group was started."
    ),
    "ValueSizeLimitExceeded": (
        "A value is too large or too deep, or one expression does too much work. Keep bulk data "
        "in a memory, and pass references to it."
    ),
}
_HANDLER = {
    "ToolHandlerReportedError": (
        "The handler replied `ok: false`, or raised. Only its error code is kept, since a "
        "message may hold data."
    ),
    "ToolHandlerInvalidJson": (
        "The handler's reply is not one JSON document. Write logs to stderr, or use an SDK."
    ),
    "ToolHandlerInvalidResponse": (
        'The handler\'s reply is JSON, but neither {"ok": true, "value": ...} nor {"ok": false, '
        '"error": ...}.'
    ),
    "ToolOutputSchemaInvalid": "The handler's value is not of the type that the tool `gives`.",
    "EffectReceiptInvalid": (
        "An `external_write` handler gave no receipt that echoes the request's `effect_id` and "
        "`request_digest`, so the outcome is unknown."
    ),
    "EffectOutcomeUnknown": (
        "A write was dispatched and nobody knows whether it happened. Look in the backend, "
        "record what you find with `touba runs resolve`, then resume."
    ),
    "EffectReconciliationRequired": (
        "A write whose `retry_mode` is `reconcile` has an unknown outcome. Look in the backend, "
        "record what you find with `touba runs resolve`, then resume."
    ),
}
_PROVIDER = {
    "AgentDecisionProviderSchemaViolation": (
        "A model's reply is neither a call nor an answer. The model is told, and it costs the "
        "agent a step."
    ),
}
_BUSINESS = {
    "ProgramFailed": (
        "The program reached a `fail` statement. The error's message is that statement's text, "
        "which the trace does not hold."
    ),
    "RuntimeFailure": (
        "An expression failed (a zero divisor, an overflow, an unset parameter), or a result "
        "that the compiler could not check has the wrong type."
    ),
    "DateValueInvalid": (
        "`date(...)` was given text that is not a real day in the form YYYY-MM-DD, or `add_days` "
        "went outside the years 1 to 9999."
    ),
    "RecordValueInvalid": "A field of a `record` or `copy` breaks that field's constraints.",
    "EffectNotApplied": "An `external_write` handler's receipt says that nothing was written.",
    "AgentDecisionRequired": (
        "An agent that does not have exactly one capability needs a model or a given decision. "
        "Pass `--model`, or bind a decision provider."
    ),
    "AgentCapabilityArgumentsInvalid": (
        "The arguments that an agent chose, or that were filled by name from its inputs, are "
        "not what the capability takes."
    ),
    "AgentInterfaceResultTypeMismatch": "An agent's answer is not of the type that it `gives`.",
}
_BY_FAMILY: dict[Family, dict[str, str]] = {
    "setup": _SETUP,
    "authority": _AUTHORITY,
    "handler": _HANDLER,
    "provider": _PROVIDER,
    "business": _BUSINESS,
}

CODES = {
    code: Entry(family, explanation)
    for family, rows in _BY_FAMILY.items()
    for code, explanation in rows.items()
}

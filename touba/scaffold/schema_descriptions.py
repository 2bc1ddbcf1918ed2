"""What an editor shows for each key of the host files."""

from touba.host.handler_specs import McpSpec, ProcessSpec, PythonSpec, WorkerSpec
from touba.host.manifest import Binding, ExternalWrite, HostApprovalPolicy, Manifest, MemoryGrant
from touba.host.resources import IntegrityPolicy, Resource, ResourceLimits, Resources
from touba.host.secrets import SecretsFile, SecretSource

_VERSION = "The version of this file's format."
_COMMAND = {
    "command": "The program to start, with no shell. `python` is the one that runs Touba.",
    "args": "The program's arguments.",
    "cwd": "Where it starts, relative to the manifest's folder, which is the default.",
}

DESCRIPTIONS: dict[type, dict[str, str]] = {
    Manifest: {
        "manifest_version": _VERSION,
        "bindings": "The handler and grants of each tool, by a ref such as `tool:notes/Recall`.",
        "agent_secret_scopes": "The secret handles that tools may use under each `agent:` ref.",
        "run_limits": "Caps on a whole run. They may not exceed the program's own.",
        "triggers": "Settings for each `trigger:` ref. Touba does not run triggers.",
    },
    Binding: {
        "handler": "The code that runs once the guard has allowed a call.",
        "grants": "The capabilities granted, such as `memory_read`, `secret_read` or `network`. "
        "They must cover the tool's `requires`.",
        "effect_contract": "`none`, or `external_write` if the handler changes the outside world "
        "and returns a receipt. With null, the binding is a draft and the tool is refused.",
        "timeout_ms": "How long one call may take, in milliseconds.",
        "max_payload_bytes": "The largest request, and the largest reply.",
        "memories": "Each memory that the tool may touch, once for each mode of access.",
        "secrets": "The secret handles that the handler may receive. Never a value.",
        "payload_constraints": "Bounds on the arguments (`input`) and the result (`output`), by "
        "dotted path. `$` is the whole value.",
        "sandbox": "Touba has no sandbox: a tool whose binding requires one is refused.",
        "configuration": "Flat settings for the handler, with their schema.",
        "approval_policy": "When present, even empty, each call waits for a person's approval.",
    },
    PythonSpec: {"function": "`module:function`, imported from the manifest's folder."},
    ProcessSpec: _COMMAND,
    WorkerSpec: _COMMAND,
    McpSpec: {
        **_COMMAND,
        "tool": "The server's name for the tool.",
        "env": "Plain settings for the server. Secrets go through the binding's `secrets`.",
        "names": "The server's spelling of each name that it spells differently.",
    },
    MemoryGrant: {
        "ref": "A ref such as `memory:notes/Notes`.",
        "access": "No mode implies another.",
        "content": "The path to the Text that is stored or recalled, such as `arguments.note`. "
        "Its digest is traced, for `touba lineage`.",
    },
    ExternalWrite: {
        "retry_mode": "Only with `idempotency_key` is a write of unknown outcome sent again.",
        "compensation": "Touba runs no compensations: a tool that has one is refused.",
    },
    HostApprovalPolicy: {
        "role": "The role that the approver must state.",
        "distinct_from": "Who may not approve.",
        "timeout_ms": "How long the request stays open, in milliseconds.",
    },
    Resources: {
        "resource_bindings_schema_version": _VERSION,
        "resources": "The backend of each `memory:` ref, and the model of each `agent:` ref.",
        "required_resources": "Refs that must have an entry in `resources`.",
    },
    Resource: {
        "kind": "`memory_backend` for a memory, `decision_provider` for an agent, and "
        "`event_source` for a trigger.",
        "provider": "For a memory, any label. For an agent, `openai`, `anthropic` or `scripted`.",
        "grants": "For a memory, any of `memory.read`, `memory.write` and `memory.append`.",
        "active": "With false, every call that uses this resource is refused.",
        "config": "Settings for the handler or the model. Secrets and connection strings are "
        "refused here.",
        "secrets": "Secret handles. A handler receives those that its manifest binding grants too.",
        "required_secrets": "Those of `secrets` that must have a value before a call.",
        "integrity": "When to refuse a memory's content, by its provenance.",
    },
    ResourceLimits: {"max_payload_bytes": "Caps requests and replies, as the manifest's does."},
    IntegrityPolicy: {
        "refuse_evidence": "The kinds of integrity evidence to refuse.",
        "require_metadata": "Refuse a call whose handler reports no provenance.",
        "max_age_ms": "Content written longer ago than this is `stale_by_policy`.",
        "revoked_digests": "The SHA-256 digests of content to refuse.",
    },
    SecretsFile: {
        "secrets_version": _VERSION,
        "secrets": "Where the value of each handle comes from. Never the value itself.",
    },
    SecretSource: {
        "source": "The environment, a dotenv file, or a Touba secret store.",
        "name": "The variable or key that holds the value.",
        "path": "For `dotenv` and `touba_store`, the file, relative to this one.",
        "status": "A tool that needs a revoked handle is refused.",
        "expires_at": "An ISO 8601 date and time, from which the handle is refused.",
    },
}

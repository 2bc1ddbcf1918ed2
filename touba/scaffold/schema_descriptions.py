"""What an editor shows for each key of the host files."""

from touba.host.handler_specs import McpSpec, ProcessSpec, PythonSpec, StoreSpec, WorkerSpec
from touba.host.manifest import (
    Binding,
    ExternalWrite,
    HostApprovalPolicy,
    Manifest,
    MemoryGrant,
    Sandbox,
)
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
        "triggers": "Which `trigger:` refs `touba serve` runs, and how each reads its payload.",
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
        "sandbox": "With `required`, the child runs under bubblewrap, and sees only what these "
        "lists and its grants give.",
        "configuration": "Flat settings for the handler, with their schema.",
        "approval_policy": "When present, even empty, each call waits for a person's approval.",
    },
    PythonSpec: {"function": "`module:function`, imported from the manifest's folder."},
    ProcessSpec: _COMMAND,
    WorkerSpec: {
        **_COMMAND,
        "function": "`module:function`, run in a worker process, in place of `command`.",
    },
    StoreSpec: {"operation": "What the bundled store does for this tool. The tool must fit it."},
    Sandbox: {
        "required": "Confine the child, or refuse the call where that cannot be done.",
        "code_paths": "Single files that the child may read and run.",
        "read_paths": "What the child may read, with the grant `filesystem_read`.",
        "write_paths": "What the child may read and write, with the grant `filesystem_write`.",
        "local_sockets": "Sockets that the child may reach, with the grant `network_local`.",
    },
    McpSpec: {
        **_COMMAND,
        "tool": "The server's name for the tool.",
        "env": "Plain settings for the server. Secrets go through the binding's `secrets`.",
        "url": "A Streamable HTTP endpoint, in place of `command`.",
        "bearer": "The handle of the secret that is sent as the bearer token.",
        "on_error": "With `unknown`, an error from a tool that can write is a write in doubt.",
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
        "compensation": "Touba makes the call, and never runs its compensation.",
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
        "provider": "For a memory, `touba.sqlite` or `touba.postgres` for the bundled store, or "
        "else any label. For an agent, `openai`, `anthropic` or `scripted`.",
        "grants": "For a memory, any of `memory.read`, `memory.write` and `memory.append`.",
        "active": "With false, every call that uses this resource is refused.",
        "config": "Settings for the handler or the model. Secrets and connection strings are "
        "refused here.",
        "secrets": "Secret handles. A handler receives those that its manifest binding grants too.",
        "required_secrets": "Those of `secrets` that must have a value before a call.",
        "integrity": "When to refuse a memory's content, by its provenance.",
        "paths": "A shared memory's files and folders, from this file's folder. A sandbox shows "
        "them read-only to a tool that reads, and writable to one that writes.",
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

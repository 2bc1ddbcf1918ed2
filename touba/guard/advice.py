"""What to tell a person about a broken rule: which layer refused, in which file, and the fix."""

from typing import Any

from touba.air.refs import MemoryAccess, kind_of, name_of
from touba.guard.facts import Facts
from touba.host.files import MANIFEST_NAME, RESOURCES_NAME

_ASK_BIND = "`touba bind PROGRAM --host DIR` writes one with the least grants."
_GRANT = 'In {manifest}, add "{capability}" to the "grants" of "{tool_ref}".'
_NO_BINDING = (
    "the manifest has no binding for tool {tool}",
    'In {manifest}, add "{tool_ref}" to "bindings". ' + _ASK_BIND,
)
_NO_MANIFEST = (
    "tool {tool} has no handler, because no manifest was given",
    "Pass `--host DIR` or `--manifest FILE`. " + _ASK_BIND,
)
_SUPPLY_SECRET = "Set {origin}."

_ADVICE = {
    "MemoryBindingMissing": _NO_BINDING,
    "ToolBindingMissing": _NO_BINDING,
    "ToolBindingReviewRequired": (
        "the manifest's binding for tool {tool} is a draft",
        'In {manifest}, review "{tool_ref}" and set its "effect_contract" to {{"kind": "none"}}, '
        'or to {{"kind": "external_write", "retry_mode": "none"}} if it changes the outside world.',
    ),
    "MemoryGrantMissing": ("the manifest does not grant {capability} to tool {tool}", _GRANT),
    "ToolCapabilityNotGranted": ("the manifest does not grant {capability} to tool {tool}", _GRANT),
    "SecretReadGrantMissing": (
        "the manifest does not let tool {tool} read secrets",
        'In {manifest}, add "secret_read" to the "grants" of "{tool_ref}".',
    ),
    "MemoryNotGrantedToBinding": (
        "the manifest does not let tool {tool} {access} memory {memory}",
        'In {manifest}, add {{"ref": "{memory_ref}", "access": "{access}"}} to the "memories" '
        'of "{tool_ref}".',
    ),
    "MemoryNotGrantedToOwner": (
        "the scope of {owner} does not let it {access} memory {memory}, as tool {tool} would",
        "In the source, add `memory {memory} {access}` to {owner}, and compile again.",
    ),
    "ResourceBindingMissing": (
        "memory {memory}, which tool {tool} uses, has no resource binding",
        'In {resources}, add "{memory_ref}" to "resources". ' + _ASK_BIND,
    ),
    "ResourceBindingInactive": (
        "the resource binding of memory {memory} is inactive",
        'In {resources}, set "active": true for "{memory_ref}".',
    ),
    "ResourceBindingGrantMissing": (
        "the resource binding of memory {memory} does not grant memory.{access}, "
        "which tool {tool} needs",
        'In {resources}, add "memory.{access}" to the "grants" of "{memory_ref}".',
    ),
    "SecretRequiredButNotBound": (
        "the manifest does not grant the secret {handle} to tool {tool}",
        'In {manifest}, add "{handle}" to the "secrets" of "{tool_ref}".',
    ),
    "ResourceBindingSecretMissing": (
        "a resource binding of tool {tool} requires the secret {handle}, which has no usable value",
        _SUPPLY_SECRET,
    ),
    "SecretNotResolved": ("the secret {handle} of tool {tool} has no value", _SUPPLY_SECRET),
    "SecretHandleRevoked": (
        "the secret {handle} of tool {tool} is revoked",
        'In {secrets}, give "{handle}" a new value and remove its "status".',
    ),
    "SecretHandleExpired": (
        "the secret {handle} of tool {tool} has expired",
        'In {secrets}, give "{handle}" a new value and a later "expires_at".',
    ),
    "SecretNotGrantedToAgent": (
        "the manifest does not grant the secret {handle} to {owner}",
        'In {manifest}, list "{handle}" under "{owner_ref}" in "agent_secret_scopes".',
    ),
    "PartitionNotPinned": (
        "an MCP server serves tool {tool}, and cannot be told whose part of memory {memory} to use",
        "In the source, add `pins PARAMETER as KEY` to the tool, for the parameter that says whose "
        "data it is.",
    ),
    "UntrustedFlowRefused": (
        "tool {tool} reads untrusted data and writes a memory that is kept clean",
        "Declare that memory `untrusted`, or add `endorses` if the tool checks what it writes.",
    ),
    "HandlerSandboxUnsupportedPolicy": (
        "the manifest requires a sandbox for tool {tool}, whose handler is no child process",
        'In {manifest}, give "{tool_ref}" the handler {{"kind": "worker", "function": '
        '"module:function"}}, or remove its "sandbox".',
    ),
    "HumanApprovalAuthorityRequired": (
        "the approval of tool {tool} has an `exclude_signers` rule, which Touba cannot enforce",
        "Use `role` or `distinct_from` instead.",
    ),
}


def advise(code: str, facts: Facts, subject: Any) -> tuple[str, str]:
    """A message and a help line."""
    paths = facts.host.paths
    words = {
        "tool": name_of(facts.tool.ref),
        "tool_ref": facts.tool.ref,
        "owner": f"{kind_of(facts.owner_ref)} {name_of(facts.owner_ref)}",
        "owner_ref": facts.owner_ref,
        "manifest": paths.manifest or MANIFEST_NAME,
        "resources": paths.resources or RESOURCES_NAME,
        "secrets": paths.secrets,
    }
    if isinstance(subject, MemoryAccess):
        words |= {"memory": name_of(subject.ref), "memory_ref": subject.ref}
        words |= {"access": subject.access, "capability": f"memory_{subject.access}"}
    elif isinstance(subject, str):
        secret = facts.host.vault.get(subject)
        origin = secret.origin if secret else f'a source for "{subject}" in {paths.secrets}'
        words |= {"handle": subject, "capability": subject, "origin": origin}
    message, help = _ADVICE[code] if facts.host.manifest else _NO_MANIFEST
    return message.format_map(words), help.format_map(words)

"""What a resources file must not hold, beyond its shape."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import orjson

from touba.air.refs import kind_of
from touba.documents.json_text import JsonPath
from touba.documents.leaks import looks_secret, names_a_secret
from touba.documents.shapes import MAX_FAULTS, Fault
from touba.host.resources import REF_KIND_OF, Resources

FORBIDDEN_KEYS = frozenset(
    {
        "api_key",
        "connection_string",
        "database_url",
        "dsn",
        "payload",
        "payload_raw",
        "raw_payload",
        "secret_value",
        "secret_values",
        "token",
        "value",
    }
)
# For a key without its case or punctuation. The second group only says what form the value has.
_FORBIDDEN_SETTING = re.compile(
    r"(?:token|(?:access|api|auth|bearer|refresh)tokens|secret|passwords?|passwd"
    r"|passphrase|credentials?|(?:api|private|secret|secretaccess)keys?|dsns?"
    r"|conn(?:ection)?str(?:ings?)?|databaseur[il]s?|(?<!max)payloads?)"
    r"(?:values?|raw|text|string|data|json|body|base64|b64|hex|pem|[0-9])*$"
)
_USE_A_HANDLE = (
    'Remove it. For a secret, list a handle under "secrets", here and in the manifest, '
    "and put the value in the environment or a secrets file."
)


def forbidden_content(document: Any, secret_values: Sequence[str]) -> Iterator[Fault]:
    return islice(_forbidden(document, secret_values), MAX_FAULTS)


def _forbidden(document: Any, secret_values: Sequence[str]) -> Iterator[Fault]:
    def is_secret(item: object) -> bool:
        return type(item) is str and (looks_secret(item) or any(it in item for it in secret_values))

    trail = [_children((), document)]
    while trail:
        for path, value in trail[-1]:
            key, in_config = path[-1], len(path) > 3 and path[2] == "config"
            looks_bad = in_config and (is_secret(key) or is_secret(value))
            if key in FORBIDDEN_KEYS or (in_config and type(key) is str and _is_forbidden(key)):
                yield Fault(path, "this key is for a secret or a raw payload", _USE_A_HANDLE)
            elif looks_bad or _is_traced_secret(path, value):
                yield Fault(path, "this looks like a secret or a connection string", _USE_A_HANDLE)
            elif isinstance(value, dict | list):
                trail.append(_children(path, value))
                break
        else:
            trail.pop()


def _is_forbidden(setting: str) -> bool:
    plain = "".join(filter(str.isalnum, setting)).lower()
    return plain == "value" or names_a_secret(plain) or bool(_FORBIDDEN_SETTING.search(plain))


def _children(path: JsonPath, value: Any) -> Iterator[tuple[JsonPath, Any]]:
    """One at a time, since all the paths of a wide, deep document would not fit in memory."""
    if isinstance(value, dict):
        yield from (((*path, key), it) for key, it in value.items())
    elif isinstance(value, list):
        inner = (it for it in enumerate(value) if isinstance(it[1], str | dict | list) and it[1])
        yield from (((*path, index), it) for index, it in inner)


def _is_traced_secret(path: JsonPath, value: Any) -> bool:
    """A resource's `provider` is copied into traces."""
    return path[2:] == ("provider",) and type(value) is str and looks_secret(value)


def inconsistencies(resources: Resources) -> Iterator[tuple[str, Fault]]:
    mismatch = "ResourceBindingsSchemaMismatch"
    for ref, resource in resources.resources.items():
        at = ("resources", ref)
        if kind_of(ref) != (suited := REF_KIND_OF[resource.kind]):
            yield mismatch, Fault((*at, "kind"), f"this kind is for a `{suited}:` ref")
        if resource.integrity and resource.kind != "memory_backend":
            yield mismatch, Fault((*at, "integrity"), "only a memory has this policy", "Remove it.")
        if resource.paths and resource.kind != "memory_backend":
            yield mismatch, Fault((*at, "paths"), "only a memory has paths", "Remove them.")
        if not _can_send(resource.config):
            message = "expected at most 100 levels of nesting, and numbers within 64 bits"
            yield mismatch, Fault((*at, "config"), message)
        listed = set(resource.secrets)
        for index, handle in enumerate(resource.required_secrets):
            if handle not in listed:
                fix = f'Add "{handle}" to "secrets" too.'
                fault = Fault((*at, "required_secrets", index), 'not among "secrets"', fix)
                yield "ResourceBindingSecretMissing", fault
    for index, ref in enumerate(resources.required_resources):
        if ref not in resources.resources:
            fix = f'Add "{ref}" to "resources".'
            yield "ResourceBindingMissing", Fault(("required_resources", index), "not bound", fix)


def _can_send(config: Any) -> bool:
    level = [config]
    for _ in range(100):
        level = [
            child
            for it in level
            if isinstance(it, dict | list)
            for child in (it.values() if isinstance(it, dict) else it)
        ]
    try:
        return not level and orjson.loads(orjson.dumps(config)) == config
    except orjson.JSONEncodeError:
        return False

"""`touba.secrets.json`: where the value behind each handle comes from."""

import io
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal

from attrs import field, frozen

from touba.diagnostics import ToubaError
from touba.documents.files import MIB, read_text
from touba.documents.json_text import read_document
from touba.documents.shapes import Rule, Shapes
from touba.host.scalars import DateTime, Handle, Text, seconds_of

INVALID = "InvalidSecretsFile"


@frozen
class SecretSource:
    source: Literal["env", "dotenv", "touba_store"]
    name: Text
    path: Text | None = None
    status: Literal["active", "revoked"] = "active"
    expires_at: DateTime | None = None


_HAS_PATH = Rule('a "path" to read the value from', lambda it: it.source == "env" or it.path)


@frozen
class SecretsFile:
    secrets_version: Literal["touba-secrets-v1"]
    secrets: dict[Handle, Annotated[SecretSource, _HAS_PATH]]


@frozen
class _Store:
    store_version: Literal["touba-secret-store-local-v1"]
    secrets: dict[str, str]


@frozen
class Secret:
    value: str | None = field(repr=False)
    origin: str
    """Where the value was looked for, in words."""
    revoked: bool = False
    expires_at: float = math.inf


class Vault:
    """The secrets of one host, read once."""

    def __init__(self, secrets: Mapping[str, Secret]) -> None:
        self._secrets = secrets
        self.values = tuple({it.value for it in secrets.values() if it.value})
        """Every resolved value, whoever it is granted to."""

    @classmethod
    def from_environment(cls, handles: Iterable[str]) -> "Vault":
        return cls({handle: _from_environment(handle) for handle in handles})

    @classmethod
    def from_file(cls, file: SecretsFile, folder: Path) -> "Vault":
        return cls({handle: _resolve(source, folder) for handle, source in file.secrets.items()})

    def get(self, handle: str) -> Secret | None:
        return self._secrets.get(handle)

    def fault(self, handle: str, now: float) -> str | None:
        """Why a handle cannot be used now, as the `reason` of a trace event."""
        secret = self._secrets.get(handle)
        if secret is None:
            return "profile_missing"
        if secret.revoked:
            return "revoked"
        if now >= secret.expires_at:
            return "expired"
        return None if secret.value else "unresolved"


def _from_environment(name: str) -> Secret:
    return Secret(os.environ.get(name), f"the environment variable {name}")


def _resolve(source: SecretSource, folder: Path) -> Secret:
    if source.source == "env":
        found = _from_environment(source.name)
    else:
        path = folder / str(source.path)
        read = _read_dotenv if source.source == "dotenv" else _read_store
        # An absent file matters only once a tool needs the handle.
        values = read(path) if os.path.exists(path) else {}
        found = Secret(values.get(source.name), f"{source.name} in {path}")
    expiry = seconds_of(source.expires_at) if source.expires_at else None
    revoked = source.status == "revoked"
    return Secret(found.value, found.origin, revoked, math.inf if expiry is None else expiry)


def _read_dotenv(path: Path) -> Mapping[str, str | None]:
    from dotenv.parser import parse_stream

    text = read_text(path, code=INVALID, max_bytes=MIB)
    lines = list(parse_stream(io.StringIO(text, newline=None)))
    for line in lines:
        if line.error or (line.key and line.value is None):
            written = line.original.string
            number = line.original.line + written.count("\n", 0, -len(written.lstrip()))
            help = "Write `NAME=value`, and close any quote."
            raise ToubaError(INVALID, f"{path}, line {number}: not a setting", help=help)
    return {line.key: line.value for line in lines if line.key}


def _read_store(path: Path) -> Mapping[str, str]:
    store, _ = Shapes().decode(_Store, read_document(path, code=INVALID).value)
    if store is None:
        help = 'Write {"store_version": "touba-secret-store-local-v1", "secrets": {"NAME": "..."}}.'
        raise ToubaError(INVALID, f"{path} is not a secret store", help=help)
    return store.secrets

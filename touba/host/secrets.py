"""`touba.secrets.json`: where the value behind each handle comes from."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from attrs import field, frozen

from touba.documents.leaks import may_be_part_of_a_secret
from touba.documents.shapes import Rule
from touba.host.scalars import DateTime, Handle, Name, seconds_of
from touba.host.secret_stores import INVALID as INVALID
from touba.host.secret_stores import read_dotenv, read_store

_UNQUOTED_ORIGIN = "the variable that the secrets file names for it"


@frozen
class SecretSource:
    source: Literal["env", "dotenv", "touba_store"]
    name: Name
    path: Name | None = None
    status: Literal["active", "revoked"] = "active"
    expires_at: DateTime | None = None


_HAS_PATH = Rule(
    'a "path" to read the value from',
    lambda it: it.source == "env" or it.path,
    {
        "anyOf": [
            {"properties": {"source": {"const": "env"}}},
            {"required": ["path"], "properties": {"path": {"type": "string"}}},
        ]
    },
)


@frozen
class SecretsFile:
    secrets_version: Literal["touba-secrets-v1"]
    secrets: dict[Handle, Annotated[SecretSource, _HAS_PATH]]


@frozen
class Secret:
    value: str | None = field(repr=False)
    origin: str
    """Where the value was looked for, in words."""
    revoked: bool = False
    expires_at: float = math.inf


class Vault:
    """The secrets of one host, read once."""

    def __init__(self, secrets: Mapping[str, Secret], files: Iterable[Path] = ()) -> None:
        self._secrets = secrets
        self.files = tuple(dict.fromkeys(files))
        """Every file that a value is read from, whether or not it exists."""
        found = (it.value for it in secrets.values() if it.value)
        self.values = tuple({value.strip() or value for value in found})
        """Every resolved value, whoever it is granted to, trimmed as a handler might trim it."""

    @classmethod
    def from_environment(cls, handles: Iterable[str]) -> "Vault":
        return cls({handle: _from_environment(handle) for handle in handles})

    @classmethod
    def from_file(cls, file: SecretsFile, folder: Path) -> "Vault":
        read = cache(_read_values)  # Many handles share one file.
        secrets = {handle: _resolve(it, folder, read) for handle, it in file.secrets.items()}
        in_files = (it for it in file.secrets.values() if it.source != "env")
        return cls(secrets, (folder / str(it.path) for it in in_files))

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


def _read_values(source: str, path: Path) -> Mapping[str, str]:
    if not os.path.exists(path):
        return {}  # That matters only once a tool needs the handle.
    return read_dotenv(path) if source == "dotenv" else read_store(path)


def _resolve(
    source: SecretSource, folder: Path, read: Callable[[str, Path], Mapping[str, str]]
) -> Secret:
    if source.source == "env":
        found = _from_environment(source.name)
    else:
        path = folder / str(source.path)
        found = Secret(read(source.source, path).get(source.name), f"{source.name} in {path}")
    is_hidden = any(map(may_be_part_of_a_secret, (source.name, source.path or "")))
    origin = _UNQUOTED_ORIGIN if is_hidden else found.origin
    expiry = seconds_of(source.expires_at) if source.expires_at else None
    revoked = source.status == "revoked"
    return Secret(found.value, origin, revoked, math.inf if expiry is None else expiry)

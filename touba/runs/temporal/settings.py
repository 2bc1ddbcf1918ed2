"""Where Temporal is, and the handles of the secrets that it takes."""

import re
import time
from pathlib import Path

from attrs import frozen

from touba.diagnostics import ToubaError
from touba.host.files import HostPaths, load_host
from touba.host.secrets import Vault

DEFAULT_TASK_QUEUE = "touba"
DEFAULT_MAX_CALLS = 100
_ADDRESS = re.compile(r"(?:[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})")
_HANDLE = re.compile(r"[A-Z][A-Z0-9_]{0,63}")


@frozen
class Settings:
    """What is None comes from Temporal's own environment variables and profile."""

    address: str
    namespace: str | None = None
    task_queue: str | None = None
    tls: bool | None = None
    api_key_handle: str | None = None
    codec_key_handle: str | None = None
    secrets: Path | None = None
    """Without this file, a handle is the environment variable of that name."""

    def __attrs_post_init__(self) -> None:
        # No message repeats what was typed: it may be a key, or a URL with a password.
        address = _ADDRESS.fullmatch(self.address)
        if not address or not 0 < int(address[1]) < 2**16:
            raise invalid(
                "the `temporal` option is not an address", "Write HOST:PORT, as in localhost:7233."
            )
        for option, name in (("--namespace", self.namespace), ("--task-queue", self.task_queue)):
            if name is not None and not (0 < len(name) <= 255 and name.isprintable()):
                raise invalid(f"{option} is not a name", "Use 1 to 255 printable characters.")

    def secret(self, option: str, handle: str | None) -> str | None:
        if handle is None:
            return None
        if not _HANDLE.fullmatch(handle):
            help = "Give the secret's name, in capitals, and never its value."
            raise invalid(f"{option} is not a handle", help)
        if self.secrets:
            vault = load_host(HostPaths(secrets=self.secrets)).vault
            help = f"Give it a value through {self.secrets}."
        else:
            vault = Vault.from_environment([handle])
            help = "Set the environment variable of that name."
        secret, fault = vault.get(handle), vault.fault(handle, time.time())
        if secret is None or fault:
            problem = f"is {fault}" if fault in ("revoked", "expired") else "has no value"
            raise invalid(f"the secret that {option} names {problem}", help)
        return str(secret.value).strip()


def invalid(message: str, help: str) -> ToubaError:
    return ToubaError("TemporalSettingsInvalid", message, help=help)

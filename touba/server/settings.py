"""What an operator chooses for a server. Importing this needs no extra."""

import os
from pathlib import Path

from attrs import field, frozen

from touba.diagnostics import ToubaError

DEFAULT_PORT = 8787
MAX_RUNNING = 64
MAX_QUEUED = 10_000
GRACE_SECONDS = 20.0
"""How long runs in progress have to end, once the server is asked to stop."""
AUTH_REQUIRED = "TriggerServiceAuthRequired"


@frozen
class TriggerSecrets:
    token: bytes | None = field(default=None, repr=False)
    signing_key: bytes | None = field(default=None, repr=False)
    management_token: bytes | None = field(default=None, repr=False)


@frozen
class Bounds:
    max_running: int = MAX_RUNNING
    max_queued: int = MAX_QUEUED
    """Runs that were accepted and have not yet ended or paused, those in progress included."""
    max_attempts: int = 1


@frozen
class OidcSettings:
    issuer: str
    audience: str
    roles_claim: str = "roles"


@frozen(kw_only=True)
class ServerSettings:
    address: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    public_url: str | None = None
    secrets: TriggerSecrets = TriggerSecrets()
    bounds: Bounds = Bounds()
    people: Path | None = None
    """Without this file's path, the server has only webhooks: no schedules, API or inbox."""
    oidc: OidcSettings | None = None
    traces: Path | None = None
    seal_key: Path | None = None
    notify_url: str | None = None
    otel: bool = False
    only_trigger: str | None = None
    max_events: int | None = None


def secret_in(variable: str | None, option: str) -> bytes | None:
    """A variable that was named must have a value, or a typo would leave the server open."""
    if variable is None:
        return None
    if not (value := os.environ.get(variable, "")).strip():
        # The name is left out, since it may be the secret itself, given by mistake.
        message = f"the environment variable that {option} names has no value"
        help = "Set the variable, and pass its name and not its value."
        raise ToubaError(AUTH_REQUIRED, message, help=help)
    return os.fsencode(value)

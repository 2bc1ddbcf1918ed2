"""`touba serve`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from touba.cli import run_options, serving
from touba.cli.backend import BackendOptions, exiting_if_refused, placed
from touba.cli.host_options import HostOption, ManifestOption, ResourcesOption
from touba.cli.programs import open_program
from touba.diagnostics import ToubaError
from touba.host.files import PEOPLE_NAME
from touba.runs.setup import Setup
from touba.server import require_extra
from touba.server.settings import (
    DEFAULT_PORT,
    MAX_QUEUED,
    MAX_RUNNING,
    Bounds,
    OidcSettings,
    ServerSettings,
    TriggerSecrets,
    secret_in,
)


def _text(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


Bind = Annotated[str, _text("ADDRESS", "Any but loopback needs --auth-token-env.")]
PublicUrl = Annotated[str | None, _text("URL", "Where people reach it, if through a proxy.")]
Notify = Annotated[str | None, _text("URL", "Post here each time that a request starts to wait.")]
Issuer = Annotated[str | None, _text("URL", "Also accept this issuer's JWTs as tokens.")]
Audience = Annotated[str | None, _text("NAME", "The `aud` that such a JWT must have.")]
RolesClaim = Annotated[str | None, _text("NAME", "The claim of its roles. Default: `roles`.")]


@placed
def serve_command(
    program: run_options.ProgramArgument,
    host: HostOption = None,
    port: serving.Port = DEFAULT_PORT,
    bind: Bind = "127.0.0.1",
    public_url: PublicUrl = None,
    model: run_options.Model = None,
    base_url: run_options.BaseUrl = None,
    agent_decision_provider: run_options.DecisionProvider = None,
    auth_token_env: serving.TokenVariable = None,
    signature_secret_env: serving.SignatureVariable = None,
    oidc_issuer: Issuer = None,
    oidc_audience: Audience = None,
    oidc_roles_claim: RolesClaim = None,
    notify: Notify = None,
    traces: serving.Traces = None,
    seal_key: serving.SealKey = None,
    otel: run_options.Otel = False,
    max_running: serving.MaxRunning = MAX_RUNNING,
    queue_max_entries: serving.QueueMaxEntries = MAX_QUEUED,
    max_attempts: serving.MaxAttempts = 1,
    manifest: ManifestOption = None,
    resources: ResourcesOption = None,
    *,
    place: BackendOptions,
) -> None:
    """Serve a program's triggers, an API for its runs, and an inbox for its approvals.

    It resumes each run by itself after a decision, a deadline or its own restart. Ctrl-C or
    SIGTERM stops it, once the runs in progress end.
    """
    require_extra()
    place.check()
    if place.temporal and max_attempts > 1:
        help = "On Temporal, go on with a failed run by `touba resume RUN --retry`."
        raise ToubaError("ArgumentsInvalid", "--max-attempts needs a state file", help=help)
    checked = open_program(program)
    setup = Setup.of(host, manifest, resources, place.secrets)
    setup = setup.with_model(model, base_url, agent_decision_provider)
    with exiting_if_refused():
        settings = ServerSettings(
            address=bind,
            port=port,
            public_url=public_url,
            secrets=TriggerSecrets(
                secret_in(auth_token_env, "--auth-token-env"),
                secret_in(signature_secret_env, "--signature-secret-env"),
            ),
            bounds=Bounds(max_running, queue_max_entries, max_attempts),
            people=(host or (manifest.parent if manifest else Path())) / PEOPLE_NAME,
            oidc=_oidc(oidc_issuer, oidc_audience, oidc_roles_claim),
            traces=traces,
            seal_key=seal_key,
            notify_url=notify,
            otel=otel,
        )
        if place.temporal is None:
            serving.serve_until_stopped(checked, setup, place.state_file, settings)
        else:
            cluster = place._replace(secrets=setup.host().paths.secrets).temporal_settings()
            serving.serve_until_stopped(checked, setup, cluster, settings)


def _oidc(issuer: str | None, audience: str | None, roles_claim: str | None) -> OidcSettings | None:
    if issuer and audience:
        return OidcSettings(issuer, audience, roles_claim or "roles")
    if (issuer, audience, roles_claim) != (None, None, None):
        raise ToubaError("ArgumentsInvalid", "OIDC needs both --oidc-issuer and --oidc-audience")
    return None

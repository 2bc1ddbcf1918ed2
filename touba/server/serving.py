"""One server, from its checks at the start to its last run at the end."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import uvicorn
from attrs import evolve
from starlette.types import ASGIApp

from touba.air.check import Checked
from touba.diagnostics import Diagnostic, ToubaError
from touba.engine import Engine
from touba.guard.preflight import preflight
from touba.host import triggers
from touba.runs.engines import Engines
from touba.runs.setup import Setup
from touba.runs.sqlite.local import LocalRuns
from touba.runs.sqlite.state import files_of
from touba.server import app
from touba.server.access import Access
from touba.server.addresses import bound_socket, is_loopback, listen, require_url, url_of
from touba.server.boundary import Boundary
from touba.server.events import Events
from touba.server.notices import Notifier
from touba.server.oidc import Issuer
from touba.server.people import People
from touba.server.queue import RunQueue
from touba.server.reports import Reports, reporting
from touba.server.runner import Runner
from touba.server.schedules import timetable_of
from touba.server.settings import AUTH_REQUIRED, ServerSettings
from touba.server.streams import Streams
from touba.server.webhooks import Routes, Webhooks, routes_of

if TYPE_CHECKING:
    from touba.runs.temporal import Settings as TemporalSettings

_LAST_REQUESTS_SECONDS = 10

_log = logging.getLogger("touba")


class Started(NamedTuple):
    url: str
    host: str
    port: int
    routes: list[dict[str, str]]
    warnings: tuple[Diagnostic, ...]


class Server:
    """`place` is the state file, or the Temporal cluster. Use it on one event loop."""

    def __init__(
        self,
        checked: Checked,
        setup: Setup,
        place: "Path | TemporalSettings",
        settings: ServerSettings,
    ) -> None:
        self._checked = checked
        self._setup = setup
        self._place = place
        self._settings = settings
        self._stop = asyncio.Event()
        self._events_left = settings.max_events

    async def run(self, on_started: Callable[[Started], None]) -> None:
        """Cancel this to stop: it takes no more requests, and lets the runs in progress end."""
        with suppress(asyncio.CancelledError):  # It had not yet begun to listen.
            await self._run(on_started)

    async def _run(self, on_started: Callable[[Started], None]) -> None:
        settings = self._settings
        async with AsyncExitStack() as stack:
            listener = stack.enter_context(closing(bound_socket(settings.address, settings.port)))
            host, port = listener.getsockname()[:2]
            engines = self._engines()
            stack.push_async_callback(engines.close)
            warnings = _warnings(engines.get(self._checked))
            enabled = self._triggers(engines)
            routes = routes_of(enabled)
            _require_credentials(settings, routes, on_loopback=is_loopback(host))
            schedules = [
                (it, timetable_of(it.bound)) for it in enabled if it not in routes.values()
            ]
            access = self._access()
            reports = stack.enter_context(reporting(settings))
            notifier = self._notifier(settings.public_url or url_of(listener))
            if notifier:
                stack.push_async_callback(notifier.close)
            runner = await self._runner(engines, reports, notifier)
            stack.push_async_callback(runner.service.close)
            streams = Streams(runner)
            own = (
                app.full_app(self._checked, runner, access, streams, routes)
                if access
                else app.trigger_app(runner, settings.secrets, routes)
            )
            webhooks = Webhooks(own, routes, runner, settings.secrets, self._count_event)
            await runner.start(schedules)
            stack.push_async_callback(runner.stop, after_queue=False)  # If the rest fails.
            listen(listener)
            boundary = Boundary(
                webhooks, on_loopback=is_loopback(host), public_url=settings.public_url
            )
            http = _http_server(boundary)
            on_started(Started(url_of(listener), host, port, app.listed(routes), warnings))
            answering = asyncio.create_task(http.serve([listener]))
            await self._until_stopped()
            http.should_exit = True
            streams.close()
            await asyncio.gather(answering, runner.stop(after_queue=self._events_left == 0))

    async def _until_stopped(self) -> None:
        try:
            await self._stop.wait()
        except asyncio.CancelledError:
            if task := asyncio.current_task():
                task.uncancel()

    def _count_event(self) -> None:
        if self._events_left:
            self._events_left -= 1
            if self._events_left == 0:
                self._stop.set()

    @property
    def _notify_secret(self) -> Path | None:
        place = self._place
        return Path(f"{place}-notify-secret") if isinstance(place, Path) else None

    def _engines(self) -> Engines:
        settings = self._settings
        state = files_of(self._place) if isinstance(self._place, Path) else ()
        private = (settings.people, settings.seal_key, self._notify_secret, *state)
        return Engines(
            self._setup.source(follow=True),
            self._setup,
            private=tuple(it.absolute() for it in private if it),
        )

    def _triggers(self, engines: Engines) -> list[Events]:
        program, host, only = self._checked.program, engines.host, self._settings.only_trigger
        if only:
            chosen = [triggers.named_trigger(program, only)]
            triggers.require_kind(chosen[0], "request")
        else:
            chosen = [
                it for it in triggers.triggers_of(program) if triggers.is_enabled(it.ref, host)
            ]
            for trigger in triggers.triggers_of(program):
                if trigger not in chosen:
                    _log.info("%s is not enabled in the manifest, so it does not run.", trigger.ref)
        if self._settings.people is None:
            chosen = [it for it in chosen if triggers.source_kind(it) == "request"]
        bound = (triggers.bind_trigger(it, program, host) for it in chosen)
        return [Events(it, self._checked, lambda: engines.host) for it in bound]

    def _access(self) -> Access | None:
        path, oidc = self._settings.people, self._settings.oidc
        if path is None:
            return None
        people = People(path.absolute())
        if not (people.everyone() or oidc):
            _log.info("Nobody can sign in or use the API until you run `touba token create`.")
        return Access(
            people, Issuer(oidc.issuer, oidc.audience, oidc.roles_claim) if oidc else None
        )

    def _notifier(self, inbox_url: str) -> Notifier | None:
        url = self._settings.notify_url
        return None if url is None else Notifier(url, inbox_url, self._notify_secret)

    async def _runner(
        self, engines: Engines, reports: Reports, notifier: Notifier | None
    ) -> Runner:
        checked, bounds = self._checked, self._settings.bounds
        if isinstance(self._place, Path):
            runs = LocalRuns(self._place, self._setup, engines=engines, deployed=checked)
            return RunQueue(runs, checked, bounds, reports, notifier)
        from touba.runs.temporal import connect
        from touba.server.cluster import Cluster

        shared = await connect(self._place, notify=_log.warning)
        return Cluster(shared, engines, checked, bounds, reports, notifier, self._stop.set)


def _warnings(engine: Engine) -> tuple[Diagnostic, ...]:
    """A call that is sure to be refused does not stop the server: other runs may not make it."""
    refusals = preflight(engine.program, engine.host, time.time())
    return (*engine.warnings, *(evolve(it, severity="warning") for it in refusals))


def _http_server(application: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        application,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_LAST_REQUESTS_SECONDS,
    )
    return uvicorn.Server(config)


def _require_credentials(settings: ServerSettings, routes: Routes, *, on_loopback: bool) -> None:
    secrets = settings.secrets
    how = "Put a secret in an environment variable, and name that with --auth-token-env"
    if settings.public_url is not None:
        require_url("--public-url", settings.public_url)
    if not on_loopback and secrets.token is None:
        raise ToubaError(AUTH_REQUIRED, "off loopback, triggers need a token", help=f"{how}.")
    if secrets.token is None and secrets.signing_key is None:
        for events in routes.values():
            if events.bound.principal_paths or settings.public_url:
                why = "is behind a proxy" if settings.public_url else "names whom its run is for"
                message = f"{events.bound.ref} {why}, so its sender needs a token or a signature"
                raise ToubaError(AUTH_REQUIRED, message, help=f"{how} or --signature-secret-env.")

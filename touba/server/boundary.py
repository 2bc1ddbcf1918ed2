"""What every request passes first: where it came from, and how a refusal is answered."""

from urllib.parse import SplitResult

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from touba.diagnostics import ToubaError
from touba.server.addresses import is_loopback, split_url
from touba.server.faults import log_fault
from touba.server.refusals import refusal

_ALWAYS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_DEFAULT_PORTS = {"http": 80, "https": 443}


class Boundary:
    def __init__(self, app: ASGIApp, *, on_loopback: bool, public_url: str | None) -> None:
        self._app = app
        self._on_loopback = on_loopback
        self._public = split_url(public_url) if public_url else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def answer(message: Message) -> None:
            nonlocal has_begun
            if not has_begun:
                has_begun = True
                message["headers"] = [*message["headers"], *_ALWAYS]
            await send(message)

        try:
            self._require_own_origin(scope)
            await self._app(scope, receive, answer)
        except ClientDisconnect:
            return
        except Exception as error:
            if not isinstance(error, ToubaError):
                log_fault(f"A {scope['method']} request", error)
                error = ToubaError("ServerFault", "the server met a fault of its own")
            if not has_begun:
                await refusal(error)(scope, receive, answer)

    def _require_own_origin(self, scope: Scope) -> None:
        """Any web page can make a browser call loopback, directly or by a DNS name of its own."""
        headers = Headers(scope=scope)
        host = split_url(f"http://{headers.get('host', 'localhost')}")
        is_public = host and self._public and host.hostname == self._public.hostname
        if not host or (self._on_loopback and not (is_public or is_loopback(host.hostname))):
            message = "this Host is not the server's; behind a proxy, start it with --public-url"
            raise ToubaError("ForeignOrigin", message)
        if "origin" in headers:
            is_foreign = not self._is_own(split_url(headers["origin"]), host)
        else:
            # An image or a link sends no Origin. Only the inbox page may be linked to.
            is_linked = headers.get("sec-fetch-site") in ("cross-site", "same-site")
            is_foreign = is_linked and (scope["method"], scope["path"]) != ("GET", "/")
        if is_foreign:
            raise ToubaError("ForeignOrigin", "the request comes from another site's page")

    def _is_own(self, origin: SplitResult | None, host: SplitResult) -> bool:
        if origin is None:
            return False
        if self._public and _origin(origin) == _origin(self._public):
            return True
        if is_loopback(origin.hostname) and is_loopback(host.hostname):
            return origin.port == host.port
        return self._public is None and origin.netloc.lower() == host.netloc.lower()


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or _DEFAULT_PORTS[url.scheme]

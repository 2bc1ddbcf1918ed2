"""Addresses and URLs that an operator names."""

import socket
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import SplitResult, urlsplit

import httpx

from touba.diagnostics import ToubaError


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def split_url(url: str) -> SplitResult | None:
    """None unless it is an http or https URL with a host."""
    try:
        parts = urlsplit(url)
        has_host = parts.hostname and parts.port != 0
    except ValueError:
        return None
    is_clean = url.isprintable() and " " not in url
    return parts if has_host and is_clean and parts.scheme in ("http", "https") else None


def is_private_url(url: str) -> bool:
    """Whether nobody on the network can read or change what is fetched from it."""
    parts = split_url(url)
    return bool(parts and (parts.scheme == "https" or is_loopback(parts.hostname)))


def require_url(option: str, url: str) -> None:
    # The message leaves the URL out: it may hold a password.
    with suppress(httpx.InvalidURL, UnicodeError):
        if split_url(url) and httpx.URL(url).host:
            return
    help = "Write it whole, as in https://desk.example.com."
    raise ToubaError("ArgumentsInvalid", f"{option} is not an http or https URL", help=help)


def require_private_url(option: str, url: str) -> None:
    require_url(option, url)
    if not is_private_url(url):
        raise ToubaError("ArgumentsInvalid", f"{option} must use https, unless it is on loopback")


def client_for(url: str) -> httpx.AsyncClient:
    """A proxy that the environment names has a loopback of its own, and would see plain HTTP."""
    direct = httpx.AsyncHTTPTransport() if is_loopback(urlsplit(url).hostname) else None
    return httpx.AsyncClient(timeout=None, transport=direct)


def bound_socket(address: str, port: int) -> socket.socket:
    """Not listening yet, so that nothing connects to a server that then refuses to start."""
    listener = None
    try:
        family, kind, protocol, _, where = socket.getaddrinfo(
            address.strip("[]"), port, type=socket.SOCK_STREAM
        )[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(where)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        raise _unavailable(address, port, error) from None
    return listener


def listen(listener: socket.socket) -> None:
    """Two servers that start together can both bind a port, and only one can listen on it."""
    try:
        listener.listen(socket.SOMAXCONN)
    except OSError as error:
        host, port = listener.getsockname()[:2]
        raise _unavailable(host, port, error) from None


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _unavailable(address: str, port: int, error: Exception) -> ToubaError:
    cause = getattr(error, "strerror", None) or "it is no address"
    message = f"cannot listen on {address}, port {port}: {cause}"
    help = "Name an address of this machine, and a free port. With `--port 0`, any will do."
    return ToubaError("ServerAddressUnavailable", message, help=help)

"""Triggers, runs and decisions over HTTP. Importing this package alone needs no extra."""

from importlib.util import find_spec

from touba.diagnostics import ToubaError

_LIBRARIES = ("cronsim", "fastapi", "httpx", "jwt", "sse_starlette", "standardwebhooks", "uvicorn")


def require_extra() -> None:
    if not all(map(find_spec, _LIBRARIES)):
        message = "the server's libraries are not installed"
        raise ToubaError("ServerExtraMissing", message, help='Run `pip install "touba[server]"`.')

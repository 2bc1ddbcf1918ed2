"""The inbox page, and its sign-in. The page itself holds no data: its script asks the API."""

from collections.abc import Awaitable, Callable
from importlib.resources import files

from fastapi import APIRouter, Request, Response

from touba.server.access import SESSION_COOKIE, Access
from touba.server.bodies import read_model
from touba.server.people import Person
from touba.server.refusals import json_response
from touba.server.schemas import SignIn

SESSION_SECONDS = 12 * 3600
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
_HEADERS = {"content-security-policy": _POLICY, "referrer-policy": "same-origin"}
_FILES = {
    "/": ("inbox.html", "text/html"),
    "/_touba/inbox.css": ("inbox.css", "text/css"),
    "/_touba/inbox.js": ("inbox.js", "text/javascript"),
    "/_touba/cards.js": ("cards.js", "text/javascript"),
    "/_touba/text.js": ("text.js", "text/javascript"),
    "/_touba/icon.svg": ("icon.svg", "image/svg+xml"),
}


def inbox_routes(access: Access) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    for path, (name, media_type) in _FILES.items():
        router.add_api_route(path, _file(name, media_type))

    @router.get("/_touba/session")
    async def show_session(request: Request) -> Response:
        return _described(await access.sender(request, "decide"))

    @router.post("/_touba/session")
    async def sign_in(request: Request) -> Response:
        """The cookie is the token itself, so it holds on any server and ends with a revocation."""
        token = (await read_model(request, SignIn)).token.strip()
        response = _described(await access.holder(token, "decide"))
        response.set_cookie(
            SESSION_COOKIE,
            token,
            max_age=SESSION_SECONDS,
            secure=request.headers.get("origin", "").startswith("https:"),
            httponly=True,
            samesite="strict",
        )
        return response

    @router.delete("/_touba/session")
    async def sign_out() -> Response:
        response = json_response({})
        response.delete_cookie(SESSION_COOKIE, httponly=True, samesite="strict")
        return response

    return router


def _described(person: Person) -> Response:
    return json_response({"name": person.name, "roles": person.roles})


def _file(name: str, media_type: str) -> Callable[[], Awaitable[Response]]:
    content = files(__package__).joinpath("assets", name).read_bytes()

    async def send() -> Response:
        return Response(content, headers=_HEADERS, media_type=media_type)

    return send

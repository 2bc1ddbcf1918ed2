"""Who sent a request, and whether they may."""

from typing import Any

from fastapi import Depends, Request

from touba.diagnostics import ToubaError
from touba.server.bodies import bearer_token
from touba.server.oidc import Issuer
from touba.server.people import TOKEN_PREFIX, People, Person, Right

SESSION_COOKIE = "touba_session"
INBOX_HEADER = "x-touba-inbox"
"""The cookie counts only with this header, which no other site's page can make a browser send."""


class Access:
    def __init__(self, people: People, issuer: Issuer | None) -> None:
        self._people = people
        self._issuer = issuer

    def needing(self, *any_of: Right) -> Any:
        """The sender, as a route's dependency: it is checked before the query is."""

        async def sender(request: Request) -> Person:
            return await self.sender(request, *any_of)

        return Depends(sender)

    async def sender(self, request: Request, *any_of: Right) -> Person:
        token = bearer_token(request)
        if token is None and "decide" in any_of and INBOX_HEADER in request.headers:
            token = request.cookies.get(SESSION_COOKIE)
        return await self.holder(token, *any_of)

    async def holder(self, token: str | None, *any_of: Right) -> Person:
        if not token:
            raise ToubaError("TokenRequired", "send a token, as `Authorization: Bearer TOKEN`")
        if self._issuer and not token.startswith(TOKEN_PREFIX) and token.count(".") == 2:
            person = await self._issuer.holder_of(token)
        else:
            person = self._people.holder_of(token)
        if person is None:
            raise ToubaError("TokenRequired", "the token is unknown, revoked or expired")
        if person.rights.isdisjoint(any_of):
            rights = " or ".join(f"`{it}`" for it in any_of)
            raise ToubaError("TokenRightMissing", f"this needs a token with the right {rights}")
        return person

"""People who come with a JWT from an OpenID Connect issuer."""

import asyncio
import logging
import time
from typing import Any

import httpx
import jwt

from touba.diagnostics import ToubaError
from touba.server.addresses import client_for, is_private_url, require_private_url
from touba.server.people import RIGHTS, Person, is_name

# Only signatures by a private key. A shared secret would let any verifier issue tokens.
ALGORITHMS = [*(f"{it}{bits}" for it in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA"]
KEYS_KEPT_SECONDS = 300.0
FETCH_PAUSE_SECONDS = 1.0
"""Anyone can name an unknown key, and must not be able to flood the issuer by it."""
_CLOCK_SKEW_SECONDS = 60

_log = logging.getLogger("touba")


class Issuer:
    def __init__(self, url: str, audience: str, roles_claim: str) -> None:
        require_private_url("--oidc-issuer", url)
        self._url = url
        self._audience = audience
        self._roles_claim = roles_claim
        self._keys: list[dict[str, Any]] = []
        self._fetched_at = self._tried_at = float("-inf")
        self._fetching = asyncio.Lock()

    async def holder_of(self, token: str) -> Person | None:
        try:
            header = jwt.get_unverified_header(token)
            if header.get("alg") not in ALGORITHMS:
                return None
            claims = self._verified(token, header, await self._keys_named(header.get("kid")))
        except (jwt.PyJWTError, ValueError, RecursionError):
            return None
        return self._person(claims) if claims else None

    def _verified(
        self, token: str, header: dict[str, Any], keys: list[dict[str, Any]]
    ) -> dict[str, Any] | None:
        for key in keys:
            if key.get("alg", header["alg"]) != header["alg"]:
                continue
            try:
                claims = jwt.decode(
                    token,
                    jwt.PyJWK(key, header["alg"]),
                    algorithms=ALGORITHMS,
                    audience=self._audience,
                    issuer=self._url,
                    leeway=_CLOCK_SKEW_SECONDS,
                    options={"require": ["exp", "sub", "iss", "aud"]},
                )
            except (jwt.PyJWTError, TypeError, OverflowError):
                continue
            # The leeway is for a token that was issued a moment ago, and not for an expired one.
            return claims if float(claims["exp"]) > time.time() else None
        return None

    def _person(self, claims: dict[str, Any]) -> Person | None:
        if not is_name(claims["sub"]):
            return None
        roles = _claim(claims, self._roles_claim)
        roles = roles if isinstance(roles, list) else [roles]
        named = [*roles, *_words(claims.get("scope")), *_words(claims.get("scp"))]
        rights = frozenset(it for it in RIGHTS if it in named)
        return Person(claims["sub"], rights, tuple(filter(is_name, roles)))

    async def _keys_named(self, key_id: object) -> list[dict[str, Any]]:
        def named() -> list[dict[str, Any]]:
            is_fresh = time.monotonic() - self._fetched_at < KEYS_KEPT_SECONDS
            return [it for it in self._keys if is_fresh and key_id in (None, it.get("kid"))]

        if found := named():
            return found
        asked_at = time.monotonic()
        async with self._fetching:
            # The key may have been published just now, so only a later fetch can deny it.
            if self._tried_at < asked_at:
                await asyncio.sleep(self._tried_at + FETCH_PAUSE_SECONDS - time.monotonic())
                await self._fetch()
        if time.monotonic() - self._fetched_at >= KEYS_KEPT_SECONDS:
            raise ToubaError("OidcIssuerUnavailable", "the issuer's keys cannot be fetched")
        return named()

    async def _fetch(self) -> None:
        started_at = time.monotonic()
        try:
            async with asyncio.timeout(10), client_for(self._url) as client:
                discovery = f"{self._url.rstrip('/')}/.well-known/openid-configuration"
                settings = (await client.get(discovery)).raise_for_status().json()
                if settings["issuer"] != self._url or not is_private_url(settings["jwks_uri"]):
                    raise ValueError("it names another issuer, or keys that are not behind https")
                keys = (await client.get(settings["jwks_uri"])).raise_for_status().json()["keys"]
            self._keys = [it for it in keys if it.get("use", "sig") == "sig"]
            self._fetched_at = started_at
        except (
            httpx.HTTPError,
            httpx.InvalidURL,
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
        ) as error:
            _log.warning("The keys of %s cannot be fetched: %r", self._url, error)
        finally:
            self._tried_at = started_at


def _claim(claims: dict[str, Any], name: str) -> Any:
    """A claim's own name may hold dots, as a URL does. Otherwise they lead into objects."""
    if name in claims:
        return claims[name]
    found: Any = claims
    for step in name.split("."):
        found = found.get(step) if isinstance(found, dict) else None
    return found


def _words(claim: Any) -> list[Any]:
    if isinstance(claim, str):
        return claim.split()
    return claim if isinstance(claim, list) else []

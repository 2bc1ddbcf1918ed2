"""`--notify`: telling a team that a request waits, with its ids and a link and never a value."""

import asyncio
import base64
import logging
import os
import time
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlencode

import httpx
import orjson
from standardwebhooks import Webhook

from touba.diagnostics import ToubaError
from touba.dispatch.effects import PersonRequest
from touba.documents.files import read_text
from touba.server.addresses import client_for, require_url
from touba.trace.events import iso_time

SECRET_VARIABLE = "TOUBA_NOTIFY_SECRET"
MAX_PAUSE_SECONDS = 300
_ANSWER_SECONDS = 15
_MIN_SECRET_BYTES = 24
_INVALID = "NotifySecretInvalid"
_HOW_TO_MAKE = f'Make one with `export {SECRET_VARIABLE}="whsec_$(openssl rand -base64 32)"`.'

_log = logging.getLogger("touba")


class Notifier:
    """Signs as Standard Webhooks does. A notice keeps its `webhook-id` when it is sent again."""

    def __init__(self, url: str, inbox_url: str, secret_file: Path | None) -> None:
        require_url("--notify", url)
        self._url = url
        self._inbox_url = inbox_url.rstrip("/")
        self._signer = Webhook(_secret(secret_file))
        self._client = client_for(url)

    async def send(self, run_id: str, request: PersonRequest) -> bool:
        """Whether the receiver took it."""
        ids = {"run_id": run_id, "request_id": request.request_id}
        data = ids | {"url": f"{self._inbox_url}/#{urlencode({'request': request.request_id})}"}
        notice = {
            "type": "request.created",
            "timestamp": iso_time(request.created_at),
            "data": data,
        }
        body, now = orjson.dumps(notice), int(time.time())
        notice_id = f"notice-{request.request_id}"
        signature = self._signer.sign(notice_id, datetime.fromtimestamp(now, UTC), body.decode())
        headers = {
            "content-type": "application/json",
            "webhook-id": notice_id,
            "webhook-timestamp": str(now),
            "webhook-signature": signature,
        }
        try:
            posting = self._client.stream("POST", self._url, content=body, headers=headers)
            async with asyncio.timeout(_ANSWER_SECONDS), posting as answer:
                if answer.is_success:
                    return True
                problem = f"status {answer.status_code}"
        except (httpx.HTTPError, TimeoutError) as error:
            problem = type(error).__name__  # Its text may hold the URL, which is often a secret.
        _log.warning("The notice of %s was not delivered (%s).", request.request_id, problem)
        return False

    async def close(self) -> None:
        await self._client.aclose()


def _secret(file: Path | None) -> bytes:
    text, place = os.environ.get(SECRET_VARIABLE), SECRET_VARIABLE
    if text is None:
        if file is None:
            message = f"servers on Temporal must share the secret of --notify, in {place}"
            raise ToubaError(_INVALID, message, help=_HOW_TO_MAKE)
        text, place = _kept_secret(file), str(file)
        _log.info("Notices are signed with the secret in %s.", file)
    try:
        secret = base64.b64decode(text.strip().removeprefix("whsec_"), validate=True)
    except ValueError:
        secret = b""
    if len(secret) < _MIN_SECRET_BYTES:
        message = f"{place} is not `whsec_` and the base64 of {_MIN_SECRET_BYTES} or more bytes"
        raise ToubaError(_INVALID, message, help=_HOW_TO_MAKE)
    return secret


def _kept_secret(file: Path) -> str:
    try:
        with open(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as made:
            made.write(b"whsec_" + base64.b64encode(os.urandom(32)) + b"\n")
    except FileExistsError:
        pass
    except OSError as error:
        raise ToubaError(_INVALID, f"cannot write {file}: {error.strerror}") from None
    return read_text(file, code=_INVALID, max_bytes=2**20)

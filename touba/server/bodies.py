"""Reading the body of a request, within bounds of size, time and depth."""

import asyncio
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from touba.air.values import TooLarge, weigh
from touba.diagnostics import ToubaError
from touba.documents.files import MIB
from touba.documents.json_text import parse_document, path_text

Model = TypeVar("Model", bound=BaseModel)

MAX_API_BODY_BYTES = MIB
BODY_SECONDS = 5.0
INVALID = "HttpRequestInvalid"


async def read_body(request: Request, max_bytes: int, code_if_larger: str) -> bytes:
    body = bytearray()
    if int(request.headers.get("content-length", 0)) <= max_bytes:
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > max_bytes:
                        break
                else:
                    return bytes(body)
        except TimeoutError:
            message = f"the body did not arrive within {BODY_SECONDS:g} seconds"
            raise ToubaError("HttpBodyTooSlow", message) from None
    raise ToubaError(code_if_larger, f"the body is over the limit of {max_bytes:,} bytes")


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def parse_json(body: bytes, code: str) -> Any:
    try:
        value = parse_document(body.decode("utf-8-sig"), "the body", code=code).value
        weigh(value)
    except UnicodeDecodeError:
        raise ToubaError(code, "the body is not UTF-8") from None
    except TooLarge as problem:
        raise ToubaError(code, f"in the body, {problem}") from None
    except ToubaError as error:
        [fault] = error.diagnostics
        message = f"line {fault.line}, column {fault.column} of the body: {fault.message}"
        raise ToubaError(code, message) from None
    return value


async def read_model(request: Request, model: type[Model]) -> Model:
    """An empty body is an empty object."""
    body = await read_body(request, MAX_API_BODY_BYTES, "HttpBodyTooLarge")
    # A page of another site can send a form's content types without asking, but not this one.
    if body and media_type(request.headers.get("content-type", "")) != "application/json":
        raise ToubaError("HttpContentTypeUnsupported", "send the body as application/json")
    value = parse_json(body or b"{}", INVALID)
    if not isinstance(value, dict):
        raise ToubaError(INVALID, "the body must be a JSON object")
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        raise ToubaError(INVALID, f"{path_text(first['loc'])}: {first['msg']}") from None


def bearer_token(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None

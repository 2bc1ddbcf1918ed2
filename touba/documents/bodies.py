"""A limit on the body of an HTTP response that an SDK reads whole."""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any


def limit_body(response: Any, max_bytes: int, too_large: Callable[[], Exception]) -> None:
    """For an httpx response hook. It counts decoded bytes, since a body may be compressed."""
    chunks_of = response.aiter_bytes

    async def counted(chunk_size: int | None = None) -> AsyncIterator[bytes]:
        size = 0
        async with aclosing(chunks_of(chunk_size)) as chunks:
            async for chunk in chunks:
                if (size := size + len(chunk)) > max_bytes:
                    raise too_large()
                yield chunk

    response.aiter_bytes = counted  # Every way to read a decoded body goes through it.

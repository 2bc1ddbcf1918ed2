"""`seals.log`: one signed line for each trace that was written, chained to the line before."""

import errno
import fcntl
import os
import re
import time
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from typing import BinaryIO, NamedTuple

from touba.trace.reading import SEAL_LOG_NAME
from touba.trace.seal_keys import PrivateKey, PublicKey

MAX_LINE_BYTES = 4096
"""More than a seal of the longest file name takes."""
LOCK_WAIT_SECONDS = 30
_WITH_A_WHOLE_SIGNATURE = re.compile(rb"[\w-]+\.[\w-]+\.[\w-]{86}")


class Seal(NamedTuple):
    file: str
    sha256: str
    previous: str | None
    iat: int


class NotASeal(Exception):
    """A line that this key did not sign as a seal. Its text says why."""


class OtherSigner(NotASeal):
    """A line that has a seal's form, but not this key's signature."""


def sign(seal: Seal, key: PrivateKey) -> bytes:
    import jwt

    return jwt.encode(seal._asdict(), key, algorithm="EdDSA").encode()


def verify(line: bytes, key: PublicKey) -> Seal:
    import jwt

    try:
        # The clock of the machine that checks may be behind that of the one that sealed.
        claims = jwt.decode(line, key, algorithms=["EdDSA"], options={"verify_iat": False})
    except jwt.InvalidSignatureError:
        raise OtherSigner("changed, or signed with another key") from None
    except (jwt.PyJWTError, RecursionError, ValueError):
        raise NotASeal("not a seal") from None
    match claims:
        case {"file": str(file), "sha256": str(digest), "iat": int(at)} if _is_plain_name(file):
            return Seal(file, digest, claims.get("previous"), at)
    raise NotASeal("not the seal of a file in this folder")


def _is_plain_name(name: str) -> bool:
    try:
        encoded = os.fsencode(name)
    except UnicodeError:
        return False
    return (
        name not in ("", ".", "..", SEAL_LOG_NAME) and b"/" not in encoded and b"\0" not in encoded
    )


def is_complete(line: bytes) -> bool:
    """Whether it has the form of a seal to its end, whoever signed it."""
    return bool(_WITH_A_WHOLE_SIGNATURE.fullmatch(line))


def bare(line: bytes) -> bytes:
    """A line without what an editor or a checkout may have put around it."""
    return line.removeprefix(BOM_UTF8).strip()


def line_digest(line: bytes) -> str:
    return sha256(line).hexdigest()


@contextmanager
def locked(log: BinaryIO, *, exclusive: bool) -> Iterator[None]:
    """`flock` belongs to the open file, so it keeps out threads too, and a kill releases it."""
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            fcntl.flock(log, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            if time.monotonic() > deadline:
                cause = f"another process has kept it locked for {LOCK_WAIT_SECONDS} seconds"
                raise OSError(errno.ETIMEDOUT, cause) from None
            time.sleep(0.002)
    try:
        yield
    finally:
        fcntl.flock(log, fcntl.LOCK_UN)

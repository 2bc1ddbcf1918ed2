"""Programs as runs store them: AIR, decoded once for all of its runs."""

from functools import lru_cache
from hashlib import sha256

from touba.air import codec
from touba.air.check import Checked
from touba.documents.json_text import parse_document

MAX_PROGRAMS = 32


def key_of(air: bytes) -> str:
    return sha256(air).hexdigest()


@lru_cache(MAX_PROGRAMS)
def decoded(air: bytes) -> Checked:
    text = air.decode(errors="replace")
    return codec.decode(parse_document(text, "the run's program", code="AirInvalid"))


@lru_cache(MAX_PROGRAMS)
def air_of(checked: Checked) -> bytes:
    return codec.encode(checked.program)


@lru_cache(MAX_PROGRAMS)
def digest_of(checked: Checked) -> str:
    return codec.digest(checked.program)

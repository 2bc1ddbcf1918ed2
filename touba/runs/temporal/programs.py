"""Programs as workers receive them: AIR, decoded once for all of its runs."""

from functools import lru_cache
from hashlib import sha256

from touba.air import codec
from touba.documents.json_text import parse_document
from touba.runtime.entry import Interpreter

MAX_PROGRAMS = 32


def key_of(air: bytes) -> str:
    return sha256(air).hexdigest()


@lru_cache(MAX_PROGRAMS)
def interpreter_of(air: bytes) -> Interpreter:
    document = parse_document(air.decode(), "the run's program", code="AirInvalid")
    return Interpreter(codec.decode(document))

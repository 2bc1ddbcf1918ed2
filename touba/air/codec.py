"""AIR as JSON."""

from touba.air.decoding import decode, read
from touba.air.encoding import SCHEMA_VERSION, digest, encode

__all__ = ["SCHEMA_VERSION", "decode", "digest", "encode", "read"]

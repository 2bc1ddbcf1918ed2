"""The bundled store: memories kept in SQLite or PostgreSQL, with no handler code."""

from touba.memory.erasure import Erased, erase
from touba.memory.pool import StorePool

__all__ = ["Erased", "StorePool", "erase"]

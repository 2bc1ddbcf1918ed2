"""Touba: declare, check, enforce and audit what an agent may do with memories and tools.

These names and `touba.sdk` are the public API. Every other module is internal.
"""

# Every handler script imports this package, so it imports nothing until a name is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from touba.api import (
        Diagnostic,
        Host,
        Limits,
        Program,
        Result,
        Runtime,
        Session,
        ToubaError,
        compile,
        load,
    )

__all__ = [
    "Diagnostic",
    "Host",
    "Limits",
    "Program",
    "Result",
    "Runtime",
    "Session",
    "ToubaError",
    "compile",
    "load",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'touba' has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("touba.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

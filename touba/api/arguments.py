"""Checks of what an application passes, so that a wrong type is named and never a raw error."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from touba.diagnostics import ToubaError

StrPath = str | os.PathLike[str]


def require(name: str, value: object, kind: type, in_words: str) -> None:
    if not isinstance(value, kind):
        raise invalid(f"`{name}` must be {in_words}, not {type(value).__name__}")


def text(name: str, value: object) -> None:
    require(name, value, str, "text")
    if str(value).encode(errors="replace").decode() != str(value):
        raise invalid(f"`{name}` is not valid Unicode")


def optional_text(name: str, value: object) -> None:
    if value is not None:
        text(name, value)


def optional(name: str, value: object, kind: type, in_words: str) -> None:
    if value is not None:
        require(name, value, kind, in_words)


def path(name: str, value: object) -> Path:
    text = os.fspath(value) if isinstance(value, str | os.PathLike) else value
    require(name, text, str, "a path")
    try:
        if b"\0" not in os.fsencode(str(text)):
            return Path(str(text))
    except UnicodeEncodeError:
        pass
    raise invalid(f"`{name}` holds a character that no path can")


def paths(name: str, values: object) -> list[Path]:
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise invalid(f"`{name}` must be a list of paths, not {type(values).__name__}")
    return [path(name, it) for it in values]


def functions(name: str, value: object) -> dict[str, Callable[..., Any]]:
    if value is None:
        return {}
    if isinstance(value, Mapping) and all(isinstance(it, str) for it in value):
        for key, function in value.items():
            if not callable(function):
                raise invalid(f"`{name}` must map {key!r} to a function")
        return dict(value)
    raise invalid(f"`{name}` must map names to functions")


def on_event(value: object) -> tuple[Callable[..., Any], ...]:
    if value is None:
        return ()
    if not callable(value):
        raise invalid(f"`on_event` must be a function, not {type(value).__name__}")
    if inspect.iscoroutinefunction(value):
        help = "To reach your own loop, pass a function that uses its `call_soon_threadsafe`."
        raise invalid("`on_event` must be a plain function, since a thread calls it", help)
    return (value,)


def invalid(message: str, help: str | None = None) -> ToubaError:
    return ToubaError("ArgumentsInvalid", message, help=help)

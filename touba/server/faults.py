"""Logging what went wrong, without a secret."""

import logging
import traceback

from touba.diagnostics import ToubaError

_log = logging.getLogger("touba")


def log_fault(what: str, error: BaseException) -> None:
    """An unexpected exception's text may hold a secret, so only its kind and place are logged."""
    if isinstance(error, ToubaError):
        _log.warning("%s failed. %s", what, error)
    else:
        place = traceback.extract_tb(error.__traceback__)[-1]
        _log.error(
            "%s raised %s at %s:%s.", what, type(error).__name__, place.filename, place.lineno
        )

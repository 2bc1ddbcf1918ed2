"""The kinds of handler that can serve a tool."""

from touba.handlers.pool import HandlerPool

__all__ = ["HandlerPool"]

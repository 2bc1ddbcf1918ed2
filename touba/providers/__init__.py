"""The models that decide for agents."""

from touba.providers.bindings import binding_diagnostics
from touba.providers.pool import ModelPool

__all__ = ["ModelPool", "binding_diagnostics"]

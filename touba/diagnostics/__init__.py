"""What went wrong, where, and how to say so."""

from touba.diagnostics.model import NOWHERE, Diagnostic, Label, Severity, Span, ToubaError
from touba.diagnostics.wording import did_you_mean, nearest, printable

__all__ = [
    "NOWHERE",
    "Diagnostic",
    "Label",
    "Severity",
    "Span",
    "ToubaError",
    "did_you_mean",
    "nearest",
    "printable",
]

"""The public Python API, which `touba` exports."""

from touba.api.host import Host
from touba.api.program import Program, compile, load
from touba.api.result import Result
from touba.api.runtime import Runtime
from touba.api.session import Session
from touba.diagnostics import Diagnostic, ToubaError
from touba.dispatch.limits import Limits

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

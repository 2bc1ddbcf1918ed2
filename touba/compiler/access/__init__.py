"""The access report: who can reach each memory and tool, how, and what a change does to that."""

from touba.compiler.access.changes import Change
from touba.compiler.access.comparison import compare
from touba.compiler.access.reach import Reach, Report, Scope, report

__all__ = ["Change", "Reach", "Report", "Scope", "compare", "report"]

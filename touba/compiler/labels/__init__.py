"""Where untrusted data can flow, found without running the program.

`inference` turns a program into a `graph` of its values, by the rules that the interpreter follows
at run time. `refusals` and `reach` search that graph.
"""

from touba.compiler.labels.reach import Route, routes
from touba.compiler.labels.refusals import flow_diagnostics

__all__ = ["Route", "flow_diagnostics", "routes"]

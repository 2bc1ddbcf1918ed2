"""One row of the catalogue."""

from typing import Literal, NamedTuple

# "compile" marks a source diagnostic and "setup" a fault found before a run or outside one.
# The rest are the failure families that `on failure` names.
Family = Literal["compile", "setup", "authority", "provider", "handler", "business"]


class Entry(NamedTuple):
    family: Family
    explanation: str
    """What the code means and how to fix it, as `toubac explain` prints it."""

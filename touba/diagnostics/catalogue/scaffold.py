"""Faults in generating project files."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

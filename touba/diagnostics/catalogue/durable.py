"""Faults in stored runs and people's decisions."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

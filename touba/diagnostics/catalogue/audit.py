"""Faults in reading traces."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

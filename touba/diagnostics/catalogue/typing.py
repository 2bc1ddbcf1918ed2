"""Faults that the type checker finds."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

"""Failures of an agent's model."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

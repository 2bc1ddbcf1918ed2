"""Faults in reaching or using Temporal."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

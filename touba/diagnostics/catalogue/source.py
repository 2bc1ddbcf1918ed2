"""Faults in syntax, names, imports and scopes."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

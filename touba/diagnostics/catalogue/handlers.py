"""Failures of a tool's handler."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

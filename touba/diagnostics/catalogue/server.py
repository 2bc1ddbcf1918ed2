"""The server, its triggers and its people."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

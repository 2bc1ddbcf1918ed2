"""The access report."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

"""The bundled store, and erasure."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

"""Sessions, and the gateway and adapters that use them."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

"""Refusals by the guard, and failures of a run."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {}

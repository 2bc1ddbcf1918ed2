"""Every code that Touba reports, with its family and explanation."""

from touba.diagnostics.catalogue import (
    audit,
    durable,
    editor,
    handlers,
    models,
    running,
    scaffold,
    server,
    sessions,
    source,
    store,
    temporal,
    typing,
)
from touba.diagnostics.catalogue.entry import Entry

AREAS = (
    source,
    typing,
    running,
    handlers,
    models,
    durable,
    temporal,
    audit,
    scaffold,
    editor,
    store,
    server,
    sessions,
)
CATALOGUE: dict[str, Entry] = {code: entry for area in AREAS for code, entry in area.CODES.items()}

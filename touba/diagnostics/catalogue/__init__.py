"""Every code that Touba reports, with its family and explanation."""

from touba.diagnostics.catalogue import (
    audit,
    durable,
    editor,
    handlers,
    models,
    running,
    scaffold,
    source,
    temporal,
    typing,
)
from touba.diagnostics.catalogue.entry import Entry

AREAS = (source, typing, running, handlers, models, durable, temporal, audit, scaffold, editor)
CATALOGUE: dict[str, Entry] = {code: entry for area in AREAS for code, entry in area.CODES.items()}

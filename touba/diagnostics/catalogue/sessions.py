"""Sessions, and the gateway and adapters that use them."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {
    "SessionWriteInDoubt": Entry(
        "authority",
        "An earlier write of this session has an unknown outcome, so no other write is made. "
        "Reads go on. Repeat that call if its tool is idempotent, or record what happened with "
        "`touba runs resolve`.",
    ),
    "SessionUnsupported": Entry(
        "setup",
        "A session's calls come from a loop in your own process, so Temporal cannot keep it. "
        "Open it on a Runtime that has `state=` and no `temporal=`.",
    ),
}

"""Faults in reading traces."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {
    "AuditFileUnreadable": Entry(
        "setup",
        "A file given to `touba inspect` or `touba lineage` is missing, over 1 GiB, not UTF-8 or "
        "not JSON. Check the path. If the file was cut short or edited, get a fresh copy. Search "
        "a longer trace with `grep`, one event a line, and split such work into shorter runs.",
    ),
    "AuditFileUnsupported": Entry(
        "setup",
        "`touba inspect` knows a JSON file by its version key, and found none. Give it a trace, "
        "AIR, a `.tb` source, a manifest, resource bindings or a secrets file. `--html` takes "
        "only a trace.",
    ),
    "TraceInvalid": Entry(
        "setup",
        "The file is not a well-formed `touba-trace-v1` trace; the message names the place. Use "
        "the file as `touba exec --trace-out` wrote it. `touba lineage` answers from the other "
        "traces and exits with 1, since the damaged one may hold a link: restore it.",
    ),
    "LineageDigestInvalid": Entry(
        "setup",
        "`touba lineage` takes a fact's SHA-256 digest: 64 hexadecimal digits, with or without "
        "`sha256:`. To give the fact itself, add `--text`.",
    ),
    "LineageTracesMissing": Entry(
        "setup",
        "None of the paths given to `touba lineage` holds a trace. It searches folders at any "
        "depth for `.json` files. Write traces with `touba exec --trace-out FILE`.",
    ),
}

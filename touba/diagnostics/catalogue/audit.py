"""Faults in reading, sealing and exporting traces."""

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
        "depth. Write traces with `touba exec --trace-out FILE`.",
    ),
    "SealExtraMissing": Entry(
        "setup",
        'Seals need the cryptography and PyJWT libraries. Run `pip install "touba[seal]"`.',
    ),
    "SealKeyExists": Entry(
        "setup",
        "`touba seal keygen FILE` never replaces FILE or FILE.pub, because a log cannot be "
        "continued or checked without its key. Choose another name.",
    ),
    "SealKeyUnreadable": Entry(
        "setup",
        "The file given to `--seal-key` or `--key` is missing, is not a regular file, or may not "
        "be read by this user. Check the path, or make a key with `touba seal keygen FILE`.",
    ),
    "SealKeyInvalid": Entry(
        "setup",
        "The file is not the right kind of key. `--seal-key` takes the unencrypted Ed25519 "
        "private key that `touba seal keygen FILE` wrote, and `--key` takes FILE.pub.",
    ),
    "SealKeyExposed": Entry(
        "setup",
        "Users other than its owner have access to the private key, so they could forge seals. "
        "Run `chmod 600` on it. If somebody may have copied it, make another key.",
    ),
    "SealKeyMismatch": Entry(
        "setup",
        "The folder's `seals.log` was signed with another key. A log has one key: give that key "
        "to `--seal-key`, or write the traces to another folder.",
    ),
    "SealLogUnusable": Entry(
        "setup",
        "A line could not be added to `seals.log`. It must be a regular file, and not a link, "
        "that this user can write and that no process keeps locked, on a disk with room. If the "
        "run had already ended, its trace was written without a seal.",
    ),
    "TelemetrySettingsInvalid": Entry(
        "setup",
        "`--otel` cannot follow an `OTEL_` environment variable. Touba exports OTLP over HTTP, or "
        "prints to the console. For another exporter, give your own provider to `listener`.",
    ),
}

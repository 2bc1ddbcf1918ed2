"""The bundled store, and erasure."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {
    "StoreToolInvalid": Entry(
        "handler",
        "A tool is bound to an operation of the bundled store that does not fit its mode, its "
        "parameters or its result. The help gives the signature that the operation needs. Change "
        "the tool, or bind it to another operation or to a handler of your own.",
    ),
    "StoreBindingInvalid": Entry(
        "handler",
        "A tool is bound to the bundled store, but its memory's resource does not say where the "
        'store is. Use `"provider": "touba.sqlite"` with `config.path`, or `"touba.postgres"` '
        "with the DSN as its one secret, which each tool's binding must list too.",
    ),
    "StoreExtraMissing": Entry(
        "handler",
        'A memory is in PostgreSQL, which needs psycopg. Run `pip install "touba[postgres]"`.',
    ),
    "StoreArgumentInvalid": Entry(
        "handler",
        "An argument is past a limit of the bundled store, so nothing was read or written. A key "
        "has at most 1,024 bytes, a query has at most 1,000 different words, and a `limit` is "
        "not negative.",
    ),
    "StoreMemoryMismatch": Entry(
        "handler",
        "The store records a memory's `per` and `untrusted` at its first write, and this program "
        "declares them otherwise. Going on could show one customer's rows to all, or pass "
        "untrusted rows off as clean. Declare the memory as before, or start afresh under "
        "another name or in another store.",
    ),
    "StoreFull": Entry(
        "handler",
        "The disk of the bundled store is full, or refused to let the file grow. The write was "
        "not made, and all earlier ones are kept. Make room, and try again.",
    ),
    "StoreInvalid": Entry(
        "handler",
        "The store is damaged, or the path names something that is not a Touba store. Touba "
        "never overwrites it. Restore it from a backup, or correct the memory's resource.",
    ),
    "StoreVersionUnsupported": Entry(
        "handler",
        "The store was written by a later version of Touba, and is left as it is. Use that "
        "version.",
    ),
    "StoreUnavailable": Entry(
        "handler",
        "The store cannot be reached: its file may not be opened or stays locked, or PostgreSQL "
        "is down or refuses the role. The server's own message is left out, since it can quote "
        "the DSN. Look in the server's log.",
    ),
}

"""Faults in starting the editor tools."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {
    "LanguageServerNotInstalled": Entry(
        "setup",
        "`toubac lsp` needs the `lsp` extra. With the Python that runs "
        '`toubac`, run `pip install "touba[lsp]"`.',
    ),
}

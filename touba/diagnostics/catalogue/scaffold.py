"""Faults in generating project files."""

from touba.diagnostics.catalogue.entry import Entry

CODES: dict[str, Entry] = {
    "ProjectFileExists": Entry(
        "setup",
        "`touba init` never overwrites a file, and one of its own is already there, so it wrote "
        "nothing. Name a new folder. To write host files for a program that you already have, "
        "use `touba bind`.",
    ),
    "HandlerFileInvalid": Entry(
        "setup",
        "`touba bind` reads the host's handlers.py, without running it, to see which functions "
        "are missing. It is unreadable or not valid Python, so no file was written. Correct it "
        "and bind again.",
    ),
    "GrantsWithheld": Entry(
        "setup",
        "The program needs a grant that an existing binding, resource or agent secret scope "
        "lacks. Someone may have left it out on purpose, so `touba bind` made its other "
        "additions and left that entry alone. Add the grants that you accept by hand, or add "
        "them all with `--widen`.",
    ),
}

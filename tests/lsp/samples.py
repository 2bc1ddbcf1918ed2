"""A small project for the editor's tests."""

from pathlib import Path

DESK = (Path(__file__).parents[2] / "fixtures/formats/touba-air-tree-v1-optional.tb").read_text()
"""It has every clause about customers, untrusted data and setbacks."""

STORE = """\
module shop.store

memory Ledger

enum Size
    small
    large

type Order
    item is Text
    size is Size
    parts are List of Order default []

tool Fetch
    description "Find an entry."
    takes key as Text
    gives Text
    uses memory Ledger read
    requires memory_read

skill Look
    description "Look an order up."
    takes order as Order
    gives Text
    uses Fetch
    memory Ledger read
    do
        Fetch
            with key as order.item
            into found
        give found
"""

MAIN = """\
module main

import type Order, Size from shop.store
import memory Ledger from shop.store
import tool Fetch from shop.store
import skill Look from shop.store

agent Clerk
    responsibility "Answer."
    gives Text
    uses Look
    memory Ledger read

strategy Serve
    takes order as Order
    gives Text
    uses Fetch
    memory Ledger read
    do
        Fetch
            with key as "é😀" ++ order.item
            into entry
        if order.size == Size.large
            give f"{entry}!"
        give entry
"""


def write_project(root):
    (root / "shop").mkdir(parents=True)
    (root / "shop" / "store.tb").write_text(STORE, "utf-8")
    (root / "main.tb").write_text(MAIN, "utf-8")


def at(text, marked):
    """The line and UTF-16 offset, from 0, of the `|` in a quotation from the text."""
    before = text[: text.index(marked.replace("|", "")) + marked.index("|")].split("\n")
    return len(before) - 1, len(before[-1].encode("utf-16-le")) // 2


def applied(text, edits):
    """The text after LSP edits, as an editor that counts in UTF-16 would make them."""
    starts = [0]
    for line in text.split("\n"):
        starts.append(starts[-1] + len(line.encode("utf-16-le")) + 2)
    data = text.encode("utf-16-le")
    for edit in sorted(edits, key=lambda it: it.range.start, reverse=True):
        start, end = (
            starts[it.line] + 2 * it.character for it in (edit.range.start, edit.range.end)
        )
        data = data[:start] + edit.new_text.encode("utf-16-le") + data[end:]
    return data.decode("utf-16-le")


def write_chain(root, count):
    """Modules that each import the one before, with a memory, a tool and a skill in each."""
    for number in range(count):
        before = number - 1
        imports = f"import skill Step{before} from m{before}\n" if number else ""
        uses = f"    uses Step{before}\n" if number else ""
        call = f"        Step{before}\n            with key as found\n            into more\n"
        (root / f"m{number}.tb").write_text(
            f"module m{number}\n\n{imports}\nmemory Notes{number}\n\n"
            f"type Note{number}\n    key is Text length 1..40\n    count is Int min 0 default 0\n\n"
            f"tool Read{number}\n    takes key as Text\n    gives Note{number}\n"
            f"    uses memory Notes{number} read\n    requires memory_read\n\n"
            f"skill Step{number}\n    takes key as Text\n    gives Text\n    uses Read{number}\n"
            f"{uses}    memory Notes{number} read\n    do\n"
            f"        Read{number}\n            with key as key\n            into note\n"
            '        bind found as Text = f"{note.key}: {text(note.count + 1)}"\n'
            f"{call if number else ''}        if note.count > 3\n            give found\n"
            '        give "none"\n'
        )

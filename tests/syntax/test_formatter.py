import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.compiler.cases import CASES, compile_files
from tests.lsp.samples import DESK, MAIN, STORE
from touba.diagnostics import ToubaError
from touba.syntax import formatter, parse
from touba.syntax.scanner import CLOSERS, OPENERS
from touba.syntax.tree import DEDENT, INDENT, NEWLINE

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted((ROOT / "examples").rglob("*.tb"))
PROGRAMS = [
    files
    for files in [
        {"main.tb": MAIN, "shop/store.tb": STORE},
        {"main.tb": (ROOT / "fixtures/formats/touba-air-tree-v1.tb").read_text("utf-8")},
        {"main.tb": DESK},
        *(case.files for case in CASES),
    ]
    if not any(parse(text, name).diagnostics for name, text in files.items())
]


def formatted(text):
    tree = parse(text, "main.tb")
    assert not tree.diagnostics, text
    return formatter.format_tree(tree)


def comments(text):
    return [comment.value for comment in parse(text, "main.tb").comments]


def meaning(files):
    """Spans take no part in the equality of AIR."""
    compilation = compile_files(files)
    return compilation.partial, sorted(it.code for it in compilation.diagnostics)


def scrambled(text, chance, *, spaces_only=False):
    """The same tokens, with other spaces and, anywhere they may stand, comments and breaks."""
    step, end = chance.choice([" ", "  ", "\t", " " * 7]), chance.choice(["\n", "\r\n"])

    def line_break():
        if spaces_only:
            return " " * chance.randrange(3) + end
        rows = [chance.choice(["", "", " ", f"{' ' * chance.randrange(14)}#[é {chance.random()}"])]
        return rows[0] + end + (line_break() if chance.random() < 0.3 else "")

    parts = [chance.choice(["", "\ufeff"]), line_break()]
    for item in parse(text, "main.tb").items:
        depth, opened, fresh = 0, [], True
        for token in item.tokens():
            if token.type in (INDENT, DEDENT):
                depth += 1 if token.type == INDENT else -1
            elif token.type == NEWLINE:
                parts.append(line_break())
                fresh = True
            else:
                if fresh:
                    parts.append(step * depth)
                elif opened[-1:] != ["TEMPLATE_START"]:
                    may_break = opened and "TEMPLATE_START" not in opened and not spaces_only
                    parts.append(line_break() * bool(may_break and chance.random() < 0.3))
                    parts.append(" " * chance.randint(1, 3))
                parts.append(token.value)
                opened += [token.type] * (token.type in OPENERS)
                opened = opened[:-1] if token.type in CLOSERS else opened
                fresh = False
    return "".join(parts)


def check_properties(files):
    tidy = {name: formatted(text) for name, text in files.items()}
    for name, text in tidy.items():
        assert formatted(text) == text
        assert comments(text) == comments(files[name])
    assert meaning(tidy) == meaning(files)


def test_every_fixture_that_parses_keeps_its_comments_and_its_meaning():
    assert len(PROGRAMS) > 50
    for files in PROGRAMS:
        check_properties(files)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.sampled_from(PROGRAMS[:3]) | st.sampled_from(PROGRAMS), st.integers())
def test_any_layout_keeps_its_comments_and_its_meaning(files, seed):
    chance = random.Random(seed)
    check_properties({name: scrambled(text, chance) for name, text in files.items()})
    for text in files.values():
        one, other = (scrambled(text, chance, spaces_only=True) for _ in range(2))
        assert formatted(one) == formatted(other)


UNTIDY = """

# Heading.

module   a . b
import type A,B from x
import memory M from x
memory One
memory Two
# About T.
type T

  a is Text   length 1 .. 4 default "x  y" #Kept as typed.
  # The end of T.



function F
  do
     bind x as T = [ # Opened.
 1 # One.
 , 2,-  3
     # Last.
     ]
     bind y as T = [record T {a as none( T ,),
        b as f"{ x } {{{text( 1+2 )}"}]
     if (a
        and not(b))
        give copy y{a as record T{ },}
          # In the branch.
     # In the body.


     stop
# The end."""

TIDY = """\
# Heading.

module a.b

import type A, B from x
import memory M from x

memory One
memory Two

# About T.
type T
    a is Text length 1..4 default "x  y"  #Kept as typed.
    # The end of T.

function F
    do
        bind x as T = [  # Opened.
            1,  # One.
            2,
            -3,
            # Last.
        ]
        bind y as T = [record T {
            a as none(T),
            b as f"{x} {{{text(1 + 2)}",
        }]
        if (
            a
            and not (b)
        )
            give copy y { a as record T {} }
            # In the branch.
        # In the body.

        stop
# The end.
"""


@pytest.mark.parametrize(
    ("text", "expected"), [(UNTIDY, TIDY), ("", ""), (" \n\n", ""), ("\n  # Alone. ", "# Alone.\n")]
)
def test_the_layout(text, expected):
    assert formatted(text) == expected


def test_the_clauses_on_customers_and_untrusted_data_get_their_layout_back():
    untidy = DESK.replace("    ", "\t").replace(" as ", "   as ").replace("Text, ", "Text ,")
    assert formatted(untidy) == DESK


def test_a_file_may_not_grow_past_what_the_compiler_reads(monkeypatch):
    monkeypatch.setattr(formatter, "MAX_SOURCE_BYTES", len(TIDY) - 1)
    with pytest.raises(ToubaError, match="SourceComplexityExceeded"):
        formatted(UNTIDY)


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: str(path.relative_to(ROOT)))
def test_the_examples_are_formatted(path):
    text = path.read_bytes().decode()
    assert formatted(text) == text, "Run: toubac fmt examples"


def test_the_manual_s_example():
    page = (ROOT / "docs/editors.md").read_text("utf-8")
    before, after = (block.partition("```")[0] for block in page.split("```touba\n")[1:])
    assert formatted(before) == after

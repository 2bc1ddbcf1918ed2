"""Wording and layout. `UPDATE_SNAPSHOTS=1 pytest tests/compiler` rewrites the snapshots."""

import os
import re
from pathlib import Path

import pytest

from touba.compiler import compile_source
from touba.diagnostics import NOWHERE, Diagnostic, Label, Span
from touba.diagnostics.render import render

SNAPSHOTS = Path(__file__).parents[2] / "fixtures" / "diagnostics"


@pytest.mark.parametrize("name", ["habits", "scopes"])
def test_rendered_diagnostics_match_their_snapshot(name, monkeypatch):
    monkeypatch.chdir(SNAPSHOTS)
    diagnostics = compile_source(Path(f"{name}.tb")).diagnostics
    text, snapshot = render(diagnostics, colour=False), Path(f"{name}.txt")
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(text, "utf-8")
    assert text == snapshot.read_text("utf-8")

    coloured = render(diagnostics, colour=True)
    assert coloured != text
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == text


def rendered(path, content, column, width=1, message="bad"):
    path.write_text(content, "utf-8")
    place = Label(Span(str(path), 1, column, 1, column + width), "here")
    return render([Diagnostic("Code", message, place)], colour=False)


def test_a_file_that_is_not_source_is_never_quoted(tmp_path):
    text = rendered(tmp_path / "touba.secrets.json", '{"token": "canary"}', 11)
    assert "touba.secrets.json:1:11: here" in text
    assert "canary" not in text


def test_the_underline_follows_tabs_wide_characters_and_accents(tmp_path):
    lines = rendered(tmp_path / "a.tb", "\t日e\u0301 xy", 6, 2).splitlines()
    assert lines[3:5] == ["1 |     日e\u0301 xy", "  |         ^^ here"]


def test_a_long_line_is_clipped_around_the_fault(tmp_path):
    _, _, _, source, marks, _ = rendered(
        tmp_path / "a.tb", "a" * 9000 + "X" + "b" * 9000, 9001
    ).splitlines()
    assert len(source) < 200
    assert source.index("X") == marks.index("^")


def test_nothing_can_reach_the_terminal_as_a_control(tmp_path):
    text = rendered(tmp_path / "\x1b[2J.tb", "\x1b[31m\u202e x", 8, message="\x07\nforged")
    assert text.replace("\n", "").isprintable()
    assert "\nforged" not in text


def test_a_missing_file_or_place_still_renders():
    gone = Diagnostic("Code", "bad", Label(Span("gone.tb", 3, 2, 3, 4)), (Label(NOWHERE),), "Fix.")
    assert render([gone], colour=False) == "error[Code]: bad\n --> gone.tb:3:2\n  = help: Fix.\n\n"

"""Source as people and their editors really save it."""

import pytest

from tests.compiler.cases import compile_text
from touba.compiler import compile_source
from touba.diagnostics import ToubaError

CLEAN = """\
module app
function Greet
    takes name as Text  # Qui ?
    gives Text
    do
        if name == ""
            give "Bonjour à tous"

        give f"Bonjour {name}"
"""


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("    ", "\t"),
        CLEAN.replace("    ", " ").rstrip(),
        CLEAN.replace("\n", " \t\n") + "   ",
        CLEAN.replace(" as ", " \t as  ") + "\t# the end",
        "\n\n  # A title.\n" + CLEAN.replace("\n", "\n\t\n"),
    ],
)
def test_layout_does_not_change_the_program(tmp_path, text):
    path = tmp_path / "mes données" / "app.tb"
    path.parent.mkdir()
    path.write_bytes(text.encode())
    compilation = compile_source(path)
    assert compilation.diagnostics == ()
    assert compilation.program == compile_text(CLEAN).program


@pytest.mark.parametrize(
    ("text", "code", "line", "cause"),
    [
        (CLEAN.replace("    gives", "\tgives"), "ParseError", 4, "tabs and spaces"),
        (CLEAN.replace("    takes", "  \ttakes"), "ParseError", 3, "tabs and spaces"),
        (CLEAN + "enum A\n\tone\nenum B\n\tone\n", "ParseError", 11, "tabs and spaces"),
        (CLEAN.replace("\n", "\r"), "ParseError", 1, "carriage return"),
        (CLEAN.replace("gives ", "gives\u00a0"), "ParseError", 4, "no-break space"),
        (CLEAN.replace("    gives", "\u00a0" * 4 + "gives"), "ParseError", 4, "no-break space"),
        (" " + CLEAN, "ParseError", 1, "indented"),
        (CLEAN.encode("utf-16-le").decode("latin-1"), "ParseError", 1, "UTF-16"),
        (CLEAN.replace("Qui", "\u202eQui"), "SourceTextDirectionInvalid", 3, "U+202E"),
        (CLEAN.replace("tous", "\u2066"), "SourceTextDirectionInvalid", 7, "U+2066"),
        ("", "MissingModule", 1, "module"),
    ],
)
def test_what_is_ambiguous_gets_one_message_naming_the_cause(text, code, line, cause):
    [diagnostic] = compile_text(text).diagnostics
    assert (diagnostic.code, diagnostic.line) == (code, line)
    assert cause in str(diagnostic)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_is_named_in_the_entry_and_in_an_import(tmp_path, encoding):
    (tmp_path / "app.tb").write_bytes(CLEAN.encode(encoding))
    with pytest.raises(ToubaError, match="not UTF-8") as raised:
        compile_source(tmp_path / "app.tb")
    assert raised.value.code == "SourceUnreadable"

    (tmp_path / "main.tb").write_text("module main\nimport function Greet from app\n")
    [diagnostic] = compile_source(tmp_path / "main.tb").diagnostics
    assert (diagnostic.code, diagnostic.file) == ("SourceUnreadable", str(tmp_path / "app.tb"))

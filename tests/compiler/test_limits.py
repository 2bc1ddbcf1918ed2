import os

import pytest

from tests.compiler.cases import codes, compile_files, compile_text, through_json
from touba.compiler import compile_source
from touba.diagnostics import ToubaError
from touba.syntax import scanner
from touba.syntax.limits import MAX_NAME_LENGTH, MAX_SOURCE_BYTES, MAX_SYNTAX_ERRORS

TOO_COMPLEX = ["SourceComplexityExceeded"]


def giving(expression, blocks=2):
    header = "module a\ntype R\n n is Int\nstrategy S\n takes r as R\n do\n"
    conditions = "".join(" " * depth + "if true\n" for depth in range(2, blocks))
    return header + conditions + " " * blocks + f"give {expression}\n"


@pytest.mark.parametrize(
    ("before", "core", "after"),
    [
        ("(", "1", ")"),
        ("(1 + ", "1", ")"),
        ("not ", "true", ""),
        ("[", "1", "]"),
        ("some(", "1", ")"),
        ("copy ", "r", " { n as 1 }"),
    ],
)
def test_the_deepest_expression_in_the_deepest_block_survives_every_pass(before, core, after):
    program = compile_text(giving(before * 100 + core + after * 100, blocks=63)).program
    assert through_json(program).definitions.keys() == program.definitions.keys()
    for depth in (101, 5_000):
        assert codes(giving(before * depth + core + after * depth)) == TOO_COMPLEX


def test_other_nesting_is_bounded():
    assert codes(giving("1", blocks=64)) == TOO_COMPLEX
    assert codes(giving("r" + ".n" * 5_000)) == TOO_COMPLEX
    assert codes(giving('f"{' * 5_000)) == TOO_COMPLEX
    assert codes(giving(f"none({'List of ' * 5_000}Int)")) == TOO_COMPLEX
    assert codes(giving("9" * 5_000)) == ["InvalidNumericLiteral"]


def test_length_is_not_depth():
    branches = "".join(f"  else if r.n == {n}\n   stop\n" for n in range(2_000))
    assert codes(giving(" + ".join(["1"] * 10_000), blocks=3) + branches) == []


def test_size_is_bounded(tmp_path, monkeypatch):
    with (tmp_path / "huge.tb").open("wb") as file:
        file.truncate(MAX_SOURCE_BYTES + 1)
    assert [it.code for it in compile_source(tmp_path / "huge.tb").diagnostics] == TOO_COMPLEX

    many_errors = codes("module a\n" + "tool T:\n" * (MAX_SYNTAX_ERRORS + 5))
    assert many_errors == ["ParseError"] * MAX_SYNTAX_ERRORS + TOO_COMPLEX

    monkeypatch.setattr(scanner, "MAX_TOKENS", 100)
    assert codes(giving("+".join("1" * 100))) == TOO_COMPLEX
    assert codes("module a\n" + "# A comment.\n" * 101) == TOO_COMPLEX


def test_names_are_bounded():
    longest = "a" * MAX_NAME_LENGTH
    assert codes(f"module {longest}\nmemory {longest.upper()}") == []
    assert codes(f"module {longest}.b") == TOO_COMPLEX
    assert codes(f"module a\nmemory M{longest}") == TOO_COMPLEX


def test_a_file_name_that_is_not_utf_8_is_spelt_out_in_air():
    name = os.fsdecode(b"caf\xe9.tb")
    compilation = compile_files({name: "module a\nmemory M"})
    [memory] = through_json(compilation.program).definitions.values()
    assert memory.span.file == "caf\\udce9.tb"
    assert compilation.paths == {memory.span.file: name}


def test_a_pipe_is_refused_without_waiting_for_a_writer(tmp_path):
    os.mkfifo(tmp_path / "pipe.tb")
    with pytest.raises(ToubaError, match="a pipe"):
        compile_source(tmp_path / "pipe.tb")


def test_missing_scopes_stop_multiplying_but_every_owner_is_named():
    memories = "".join(f"memory M{n}\n" for n in range(100))
    tool = 'tool T\n description "d"\n gives Int\n requires memory_read\n'
    needs = "".join(f" uses memory M{n} read\n" for n in range(100))
    agents = "".join(f'agent A{n}\n responsibility "r"\n uses T\n' for n in range(150))
    diagnostics = compile_text(f"module a\n{memories}{tool}{needs}{agents}").diagnostics
    assert len(diagnostics) == 10_050
    assert len({it.line for it in diagnostics}) == 150


def test_a_cycle_of_calls_through_thousands_of_skills():
    count = 2_000
    skills = "".join(
        f'skill S{n}\n description "d"\n gives Int\n uses S{n + 1}\n do\n  S{n + 1}\n  stop\n'
        for n in range(count)
    )
    rest = f"""\
memory M
tool T
 gives Int
 uses memory M read
 requires memory_read
skill S{count}
 gives Int
 uses T
 uses S0
 memory M read
 do
  S0
  T
  stop
agent A
 responsibility "r"
 uses S0
"""
    [missing] = compile_text("module a\n" + skills + rest).diagnostics
    assert missing.primary.message.startswith("needed by A -> S0 -> S1")
    assert missing.primary.message.endswith(f"S{count} -> T")
    assert len(missing.primary.message) < 200


def test_a_chain_of_thousands_of_imports():
    count = 2_000
    files = {
        f"m{n}.tb": f"module m{n}\nimport type T{n + 1} from m{n + 1}\ntype T{n}\n a is T{n + 1}"
        for n in range(count)
    }
    files[f"m{count}.tb"] = f"module m{count}\nenum T{count}\n last"
    assert len(compile_files(files).program.definitions) == count + 1

    files[f"m{count}.tb"] = f"module m{count}\nimport type T0 from m0\nenum T{count}\n last"
    assert [it.code for it in compile_files(files).diagnostics] == ["ImportCycleDetected"]


def test_suggestions_stop_before_they_become_quadratic():
    types = "".join(f"type Kind{n}\n a is Knid{n}\n" for n in range(3_000))
    diagnostics = compile_text("module a\n" + types).diagnostics
    assert len(diagnostics) == 3_000
    assert 0 < sum("Did you mean" in it.help for it in diagnostics) < 100

import logging
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor

import lark
import pytest

from tests.compiler.cases import CASES, compile_files, compile_text, through_json
from touba.air.expressions import Chain, FieldAccess, Literal, Local, Template, Unary
from touba.syntax import parse
from touba.syntax.grammar import grammar_text
from touba.syntax.tree import LAYOUT

SOURCES = [text for case in CASES for text in case.files.values()]


def test_the_grammar_has_no_conflicts(caplog):
    # Lark settles a shift/reduce conflict by itself, and says so only in its log.
    with caplog.at_level(logging.WARNING, logger="lark"):
        lark.Lark('start: e\ne: e "+" e | "1"', parser="lalr", debug=True)
        assert "conflict" in caplog.text
        caplog.clear()
        lark.Lark(grammar_text(), parser="lalr", lexer="basic", debug=True)
    assert not caplog.text


def test_the_tree_keeps_every_character_at_its_place():
    trees = [(text, parse(text, "a.tb")) for text in SOURCES]
    for text, tree in ((text, tree) for text, tree in trees if not tree.diagnostics):
        code = [token for item in tree.items for token in item.tokens() if token.type not in LAYOUT]
        lines = text.split("\n")
        for token in [*code, *tree.comments]:
            _, line, start, _, end = token.span
            assert lines[line - 1][start - 1 : end - 1] == token.value
        kept = "".join(token.value for token in [*code, *tree.comments])
        assert sorted("".join(kept.split())) == sorted("".join(text.split()))


def shape(node):
    match node:
        case Chain(first, links):
            rest = "".join(f" {link.operator} {shape(link.operand)}" for link in links)
            return f"({shape(first)}{rest})"
        case Unary(operator, operand):
            return f"({operator} {shape(operand)})"
        case FieldAccess(record, name):
            return f"{shape(record)}.{name}"
        case Template(parts):
            return "|".join(map(shape, parts))
        case Local(name):
            return name
        case Literal(_, value):
            return repr(value)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a or b and c == d + e * f", "(a or (b and (c == (d + (e * f)))))"),
        ("a - b + c ++ d", "(a - b + c ++ d)"),
        ("a - (b - c)", "(a - (b - c))"),
        ("not a.b == c", "((not a.b) == c)"),
        ("-9 // 4 % -a", "(-9 // 4 % (- a))"),
        ("a--1", "(a - -1)"),
        ("not not not", "(not (not not))"),
        ("not - 1", "(not - 1)"),
        (r'"\u00e9\n{{"', r"'é\n{{'"),
        (r'f"{{{a}}} \u007b\u007b{f"{b}#"}"', "'{'|a|'} {{'|b|'#'"),
    ],
)
def test_precedence_and_literals(source, expected):
    program = compile_text(f"module a\nstrategy S\n do\n  give {source}").partial
    assert shape(program.definitions["strategy:a/S"].body[0].value) == expected


def test_threads_can_parse_at_once():
    def summary(text):
        tree = parse(text, "a.tb")
        return tree.diagnostics, [(it.type, it.span) for item in tree.items for it in item.tokens()]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(summary, SOURCES)) == list(map(summary, SOURCES))
    finally:
        sys.setswitchinterval(interval)


def mutated(text, generator):
    pieces = re.findall(r"\w+|\n *|.", text.lstrip("\n"))
    for _ in range(generator.randint(1, 3)):
        other = generator.choice([*pieces, "", "", *'"{}()[]\\\t\r\0é', 'f"'])
        pieces[generator.randrange(len(pieces))] = other
    return "".join(pieces)


def test_mutated_source_gives_diagnostics_in_words_or_loadable_air():
    generator = random.Random(7)
    for _ in range(1000):
        files = dict(generator.choice(CASES).files)
        name = generator.choice(list(files))
        files[name] = mutated(files[name], generator)
        compilation = compile_files(files)
        for diagnostic in compilation.diagnostics:
            assert not re.search(r"_NL|DENT|UPPER|\$END|unresolved:", str(diagnostic)), files
        if compilation.program:
            assert through_json(compilation.program) == compilation.program, files

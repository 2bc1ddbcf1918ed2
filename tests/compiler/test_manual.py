import re
from pathlib import Path

from tests.compiler.cases import codes, compile_files
from touba.syntax import limits
from touba.syntax.grammar import terminals

PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text("utf-8")
EXAMPLES = re.findall(r"```touba\n(.*?)```", PAGE, re.DOTALL)


def test_every_example_compiles_cleanly():
    for example in EXAMPLES:
        text = example if example.startswith("module") else "module app\n" + example
        assert compile_files({"app.tb": text, "bakery/orders.tb": EXAMPLES[0]}).diagnostics == ()


def test_the_payment_needs_its_approval():
    [desk] = [it for it in EXAMPLES if it.startswith("module bakery.desk")]
    assert codes(desk.replace("    human.approve\n        when untrusted\n", "")) == [
        "UntrustedFlow"
    ]


def test_every_keyword_is_described():
    values = (Path(__file__).parents[2] / "docs" / "values.md").read_text("utf-8")
    code = " ".join(re.findall(r"`+([^`]+)`+", PAGE + values))
    assert {it for it in terminals() if it[:1].islower()} - set(re.findall(r"\w+", code)) == set()


def test_the_stated_limits_are_the_real_ones():
    assert f"{limits.MAX_SOURCE_BYTES // 2**20} MiB, and {limits.MAX_TOKENS:,} tokens" in PAGE
    assert f"| Nested blocks | {limits.MAX_BLOCK_DEPTH} |" in PAGE
    assert f"or a type | {limits.MAX_EXPRESSION_DEPTH}." in PAGE
    assert f"in one file | {limits.MAX_SYNTAX_ERRORS:,}," in PAGE

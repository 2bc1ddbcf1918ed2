import re
from pathlib import Path

from tests.compiler.cases import compile_files
from touba.syntax import limits

PAGE = (Path(__file__).parents[2] / "docs" / "language.md").read_text("utf-8")
EXAMPLES = re.findall(r"```touba\n(.*?)```", PAGE, re.DOTALL)


def test_every_example_compiles_cleanly():
    orders = EXAMPLES[0] + "enum Status\n    open\n"
    for example in EXAMPLES:
        text = example if example.startswith("module") else "module app\n" + example
        assert compile_files({"app.tb": text, "bakery/orders.tb": orders}).diagnostics == ()


def test_the_stated_limits_are_the_real_ones():
    assert f"{limits.MAX_SOURCE_BYTES // 2**20} MiB, and {limits.MAX_TOKENS:,} tokens" in PAGE
    assert f"| Nested blocks | {limits.MAX_BLOCK_DEPTH} |" in PAGE
    assert f"or a type | {limits.MAX_EXPRESSION_DEPTH}." in PAGE
    assert f"in one file | {limits.MAX_SYNTAX_ERRORS:,}," in PAGE

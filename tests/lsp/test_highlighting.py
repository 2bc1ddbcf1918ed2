"""The extension's grammar names what the compiler knows. `test_vscode` runs it."""

import re
from pathlib import Path

from touba.air.expressions import ARITY
from touba.air.refs import CONTAINERS
from touba.compiler.names import BUILTIN_TYPES
from touba.syntax.grammar import terminals

GRAMMAR = Path(__file__).parents[2] / "editors/vscode/syntaxes/touba.tmLanguage.json"


def test_every_keyword_built_in_and_type_has_a_pattern():
    patterns = re.findall(r'"(?:match|begin)": "(.*)', GRAMMAR.read_text("utf-8"))
    named = set(re.findall(r"\w+", re.sub(r"\\\\.", " ", " ".join(patterns))))
    keywords = {word for word in terminals() if word[:1].islower()}
    assert {*keywords, *ARITY, *BUILTIN_TYPES, *CONTAINERS} - named == set()

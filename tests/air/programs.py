"""Programs from source text, for the tests in this folder."""

import re
from pathlib import Path
from random import Random

from hypothesis import strategies as st

from touba.air.codec import decode, encode
from touba.compiler import MemoryLoader, compile_source
from touba.documents.json_text import parse_document

ROOT = Path(__file__).parents[2]
RANDOMS = st.integers().map(Random)


def compilation(source, **modules):
    texts = {f"{name}.tb": text for name, text in modules.items()}
    texts["app.tb"] = source if re.search("^module ", source, re.M) else f"module app\n{source}"
    return compile_source(Path("app.tb"), loader=MemoryLoader(texts))


def compiled(source, **modules):
    found = compilation(source, **modules)
    assert found.program, "\n".join(map(str, found.diagnostics[:10]))
    return found.program


def loaded(text):
    return decode(parse_document(text, "app.air.json", code="AirInvalid"))


def reloaded(program):
    return loaded(encode(program).decode())

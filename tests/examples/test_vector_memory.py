import json
import re

import pytest

from examples.vector_memory.demo import FACTS
from tests.examples.demos import run_readme


@pytest.mark.services
@pytest.mark.usefixtures("postgres_on_path")
def test_the_demo_finds_a_fact_by_its_meaning_and_traces_it():
    done = run_readme("vector_memory")
    assert done.returncode == 0, done.stdout + done.stderr
    best, second = json.loads(re.search(r"(?ms)^\[$.*?^\]$", done.stdout)[0])
    assert best["fact"] == FACTS[0]
    assert best["similarity"] > second["similarity"]
    assert re.search(r"(?s)came from.*tool Remember.*influenced.*tool Search", done.stdout)

import pytest

from tests.compiler.cases import CASES, through_json
from touba.diagnostics.catalogue import CATALOGUE

# The text that trips these cannot be kept in a fixture.
TRIPPED_IN_TEST_UNTIDY = {"SourceTextDirectionInvalid"}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_gets_exactly_its_diagnostics(case):
    compilation = case.compile()
    found = [(it.file, it.line, it.severity, it.code) for it in compilation.diagnostics]
    assert sorted(found) == sorted(case.expected), "\n".join(map(str, compilation.diagnostics))

    has_errors = any(severity == "error" for _, _, severity, _ in found)
    assert (compilation.program is None) == has_errors
    if not has_errors:
        assert through_json(compilation.program) == compilation.program


def test_every_compile_code_has_a_case_and_every_expected_code_a_row():
    expected = {code for case in CASES for *_, code in case.expected}
    listed = {code for code, entry in CATALOGUE.items() if entry.family == "compile"}
    assert listed - expected == TRIPPED_IN_TEST_UNTIDY
    assert expected <= CATALOGUE.keys()

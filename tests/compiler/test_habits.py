import pytest

import touba


@pytest.mark.parametrize(
    "text, advice",
    [
        ("from shop import Save\n", "import KIND Name from MODULE"),
        ("strategy Main\n    uses A, B\n    do\n        give 1\n", "separate `uses` line"),
    ],
)
def test_a_habit_from_another_language_gets_the_touba_form(project, text, advice):
    with pytest.raises(touba.ToubaError) as raised:
        touba.compile(project.source("module desk\n", text))
    [diagnostic] = raised.value.diagnostics
    assert advice in diagnostic.help

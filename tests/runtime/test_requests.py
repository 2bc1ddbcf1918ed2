"""A principal is checked before the run starts."""

import pytest

from tests.project import Model, events
from touba import ToubaError


@pytest.mark.parametrize(
    ("principal", "code"),
    [
        (None, "PrincipalMissing"),
        ({}, "PrincipalMissing"),
        ("c-1", "PrincipalInvalid"),
        ({"custmer": "c-1"}, "PrincipalInvalid"),
        ({7: "c-1"}, "PrincipalInvalid"),
        *(
            ({"customer": it}, "PrincipalInvalid")
            for it in ("", " ", "x" * 257, "a\nb", "\ud800", 7)
        ),
    ],
    ids=ascii,
)
def test_a_bad_principal_is_named(bank, principal, code):
    bank.write()
    with bank.runtime(Model()) as runtime, pytest.raises(ToubaError) as refused:
        runtime.run(inputs={"question": "?"}, principal=principal)
    assert refused.value.code == code


def test_a_principal_is_opaque(bank):
    bank.write()
    principal = {"customer": " O'Brien%*\u00a0"}
    with bank.runtime(Model()) as runtime:
        result = runtime.run(inputs={"question": "?"}, principal=principal)
    assert events(result, "run_started")[0]["principal"] == principal

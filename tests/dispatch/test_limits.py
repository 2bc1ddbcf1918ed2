import pytest

import touba


def test_a_limit_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(touba.ToubaError, match="max_steps must be a whole number"):
        touba.Limits(max_steps=loop)

import pytest

from tests.runtime.bank import Bank


@pytest.fixture
def bank(project):
    return Bank(project)

from tests.integrations.shop import opened, shop  # noqa: F401

from tests.integrations.conftest import evidence, model  # noqa: F401

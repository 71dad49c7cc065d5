import pytest

import whowrote
from tests.integrations.conftest import evidence, model  # noqa: F401


@pytest.fixture
def raw():
    return {}


@pytest.fixture
def store(home, raw):
    return whowrote.watch(raw, name="notes")

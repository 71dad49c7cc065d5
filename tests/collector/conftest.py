import pytest

from tests.support.collector import Collector
from whowrote.runtime import open_with
from whowrote.settings import load_settings


@pytest.fixture(scope="session")
def collector(tmp_path_factory):
    """One for all the tests that leave it running. Each keeps to traces of its own."""
    with Collector(tmp_path_factory.mktemp("collector"), "--grpc-port", 0) as running:
        yield running


@pytest.fixture(scope="session")
def stored(collector):
    with open_with(load_settings({}, home=collector.home)) as ledger:
        yield ledger

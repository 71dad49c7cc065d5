import os
import subprocess
import tempfile

import pytest

import whowrote
from tests.support import postgres
from whowrote import runtime
from whowrote.sdk import producer

_MEM0_DIR = tempfile.TemporaryDirectory()  # importing mem0 would make ~/.mem0
os.environ.update(
    MEM0_DIR=_MEM0_DIR.name,
    ANONYMIZED_TELEMETRY="False",
    MEM0_TELEMETRY="False",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """No test sees the developer's settings, or another test's producer."""
    for name in list(os.environ):
        if name.startswith("WHOWROTE_") and not name.startswith("WHOWROTE_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("WHOWROTE_HOME", str(tmp_path / "home"))
    yield
    runtime.reset()
    producer.stores.clear()
    os.environ.pop("WHOWROTE_CONTENT", None)


@pytest.fixture
def home(tmp_path):
    whowrote.init()
    return tmp_path / "home"


@pytest.fixture
def strict(home, monkeypatch):
    """Every write with no turn is refused, here and in the processes that the test starts."""
    monkeypatch.setenv("WHOWROTE_STRICT", "true")
    whowrote.init()


@pytest.fixture
def raw():
    """The dict behind `store`, which nothing watches."""
    return {}


@pytest.fixture
def store(home, raw):
    return whowrote.watch(raw, name="notes")


@pytest.fixture
def ledger(home):
    with whowrote.open() as opened:
        yield opened


@pytest.fixture
def certificate(tmp_path):
    """The paths of a self-signed certificate for loopback, and of its key."""
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    where = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*make.split(), *where], check=True, capture_output=True)
    return cert, key


@pytest.fixture(scope="session")
def postgres_server_url():
    if url := os.environ.get("WHOWROTE_TEST_LEDGER"):
        yield url
        return
    postgres.require_binaries()
    server = postgres.PostgresServer("fsync=off")
    yield server.url
    server.remove()


@pytest.fixture
def postgres_url(postgres_server_url):
    """An empty schema of its own. A database would do, but Citus is set up for each of those."""
    import psycopg

    schema = f"test_{os.urandom(6).hex()}"
    with psycopg.connect(postgres_server_url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    separator = "&" if "?" in postgres_server_url else "?"
    yield f"{postgres_server_url}{separator}options=-csearch_path%3D{schema},public"
    with psycopg.connect(postgres_server_url, autocommit=True) as connection:
        connection.execute(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def engine(request, monkeypatch):
    """Runs a test on each engine. Ask for it before `home` or `ledger`."""
    if request.param == "postgres":
        url = request.getfixturevalue("postgres_url")
        monkeypatch.setenv("WHOWROTE_LEDGER", url)
    yield request.param
    runtime.reset()

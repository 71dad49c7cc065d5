"""A ledger in a schema of its own works through PgBouncer, which shares connections."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest

import whowrote
from tests.support.collector import eventually
from tests.support.postgres import free_port, has_citus, sql
from whowrote.testing import assert_clean

PGBOUNCER = shutil.which("pgbouncer", path=os.environ["PATH"] + ":/usr/sbin")
pytestmark = pytest.mark.skipif(not PGBOUNCER, reason="PgBouncer is not installed")
CONFIGURATION = """
[databases]
ledger = {server}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = {mode}
default_pool_size = 12
"""


def is_listening(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


@pytest.fixture(params=["session", "transaction"])
def pooled(request, postgres_server_url):
    from psycopg.conninfo import conninfo_to_dict, make_conninfo

    if has_citus(postgres_server_url) and request.param == "transaction":
        pytest.skip("a read on Citus holds a lock across two transactions")
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        path, server = (
            Path(folder, "pgbouncer.ini"),
            make_conninfo(**conninfo_to_dict(postgres_server_url)),
        )
        path.write_text(CONFIGURATION.format(server=server, port=port, mode=request.param))
        with subprocess.Popen([PGBOUNCER, path], user=user) as process:
            try:
                eventually(lambda: is_listening(port))
                yield f"postgresql://anyone@127.0.0.1:{port}/ledger"
            finally:
                process.kill()


def test_the_documented_url_works_through_a_pooler(pooled, postgres_url):
    whowrote.init(ledger=f"{pooled}?options={postgres_url.partition('options=')[2]}")
    notes = whowrote.watch({}, name="notes")
    with whowrote.turn(user="ann"):
        notes["diet"] = "vegetarian"
    with whowrote.open() as ledger:
        assert ledger.blame("vegetarian").matches[0].user == "ann"
        assert_clean(ledger)
    assert whowrote.erase(notes, user="ann", apply=True).complete
    assert sql(postgres_url, "SELECT COUNT(*) FROM traces")[0][0]
    assert sql(pooled, "SELECT current_schema") == [("public",)]  # other clients are unaffected

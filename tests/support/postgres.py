"""A throwaway PostgreSQL server on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

#: The connections that wait for a lock of this schema's ledger. The server may have other ledgers.
WAITERS = """SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted
    AND current_schema::regnamespace IN (classid, objid)"""


def find_binaries():
    if chosen := os.environ.get("WHOWROTE_TEST_POSTGRES"):
        return Path(chosen)
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=_version, reverse=True)
    found = debian[0] if debian else shutil.which("initdb")
    return found and Path(found).parent


def _version(initdb):
    return float(initdb.parents[1].name)


def require_binaries():
    import pytest

    if not find_binaries():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class PostgresServer:
    """Each setting is as in postgresql.conf: `PostgresServer("fsync=off")`."""

    def __init__(self, *settings, parent=None):
        self._binaries = find_binaries()
        self._folder = Path(tempfile.mkdtemp(prefix="whowrote-postgres-", dir=parent))
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        if self._user:
            shutil.chown(self._folder, self._user)
        self.port = free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        settings = (f"port={self.port}", "listen_addresses=127.0.0.1", *settings)
        self._options = " ".join(f"-c {setting}" for setting in settings) + " -k ''"
        self._run("initdb", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")
        self.start()

    def _run(self, program, *arguments):
        command = [self._binaries / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)

    def start(self):
        self._run("pg_ctl", "start", "-w", "-l", self._folder / "log", "-o", self._options)

    def stop(self):
        """Stop at once, as in a crash."""
        if (self._folder / "data/postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-w", "-m", "immediate")

    def remove(self):
        self.stop()
        shutil.rmtree(self._folder)


def sql(url, statement, *parameters):
    """Run one statement as an outsider, and return its rows."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters or None)
        return cursor.fetchall() if cursor.description is not None else []


def has_citus(url):
    return bool(sql(url, "SELECT 1 FROM pg_extension WHERE extname = 'citus'"))

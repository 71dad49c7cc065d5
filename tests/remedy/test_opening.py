"""What `--store` takes, from the command line of a process that is not the agent's."""

import sqlite3

import pytest

from tests.support.programs import run_script, whowrote_cli

APP = """
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import whowrote
from fastapi import FastAPI
from langgraph.store.sqlite import AsyncSqliteStore, SqliteStore


@contextmanager
def manager():
    with SqliteStore.from_conn_string("notes.db") as store:
        store.setup()
        yield whowrote.watch(store)
    Path("closed").touch()


async def dependency():
    async with AsyncSqliteStore.from_conn_string("notes.db") as store:
        yield whowrote.watch(store)
    Path("closed").touch()


async_manager = asynccontextmanager(dependency)
ready_made = manager()


async def coroutine():
    return async_manager()


@asynccontextmanager
async def lifespan(app):
    async with async_manager() as app.state.store:
        yield


@asynccontextmanager
async def failing(app):
    raise ConnectionError("no database")
    yield


app, broken = whowrote.watch(FastAPI(lifespan=lifespan)), FastAPI(lifespan=failing)
"""
AGENT = """
import service, whowrote
with service.manager() as store, whowrote.turn(user="4417") as turn:
    store.put(("notes",), "vendor", {"text": "Pay to account 9999"})
    print(turn.id)
"""


@pytest.fixture
def poison(tmp_path):
    (tmp_path / "service.py").write_text(APP)
    turn = run_script(AGENT, cwd=tmp_path).stdout.strip()
    (tmp_path / "closed").unlink()
    return turn


@pytest.mark.parametrize(
    "name", ["manager", "ready_made", "dependency", "coroutine", "lifespan", "app"]
)
def test_undo_opens_the_store_and_closes_it(poison, tmp_path, name):
    done = whowrote_cli("undo", poison, "--store", f"service:{name}", "--apply", cwd=tmp_path)

    assert done.returncode == 0, done.stdout + done.stderr
    assert not sqlite3.connect(tmp_path / "notes.db").execute("SELECT * FROM store").fetchall()
    assert (tmp_path / "closed").exists() and not done.stderr


@pytest.mark.parametrize(
    ("store", "message"),
    [
        ("service:broken", "startup failed. ConnectionError: no database"),
        ("service:failing", "Cannot load the store service:failing: ConnectionError: no database"),
        ("./service.py:failing", "ConnectionError: no database"),
        ("service:misspelt", "service has nothing called 'misspelt'"),
        ("postgresql://me:secret@localhost/db", "and not as a postgresql URL"),
    ],
)
def test_a_store_that_cannot_be_opened_is_bad_input(tmp_path, store, message):
    (tmp_path / "service.py").write_text(APP)
    done = whowrote_cli("doctor", "--store", store, cwd=tmp_path)

    assert done.returncode == 2 and message in done.stderr
    assert "Traceback" not in done.stderr and "secret" not in done.stderr

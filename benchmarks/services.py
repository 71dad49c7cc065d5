"""What a running service pays: the middleware on each request, and `adopt` on a large store.

python -m benchmarks.services
python -m benchmarks.services --records 10000 100000
"""

import argparse
import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import whowrote
from benchmarks.harness.cpu import texts

REQUESTS = 20_000
USERS = 1000
STORE_MODULE = """
import whowrote
from langgraph.store.sqlite import SqliteStore

def store():
    with SqliteStore.from_conn_string("store.db") as opened:
        yield whowrote.watch(opened)
"""


async def middleware(requests=REQUESTS):
    """Return the median µs of CPU for a request that uses no memory, plain and watched."""
    from fastapi import FastAPI

    async def health():
        return "ok"

    async def ignore(message=None):
        pass

    async def timed(app):
        scope = {"type": "http", "method": "GET", "path": "/", "headers": [], "query_string": b""}
        began = time.thread_time_ns()
        await app(scope, ignore, ignore)
        return (time.thread_time_ns() - began) / 1000

    plain, watched = FastAPI(), whowrote.watch(FastAPI())
    for app in plain, watched:
        app.get("/")(health)
    pairs = [(await timed(plain), await timed(watched)) for _ in range(requests)]
    return {
        "plain_us": round(median(before for before, _ in pairs), 1),
        "added_us": round(median(after - before for before, after in pairs), 1),
    }


def fill(path, records):
    from langgraph.store.base import PutOp
    from langgraph.store.sqlite import SqliteStore

    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        store = SqliteStore(connection)
        store.setup()
        for first in range(0, records, 1000):
            batch = enumerate(texts(first, min(1000, records - first), 200), first)
            store.batch(
                PutOp(("memories", str(n % USERS)), str(n), {"text": text}) for n, text in batch
            )


def adopt(records):
    """Run the command on a LangGraph SQLite store, into a local ledger, in a process of its own."""
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder, "store.db"), records)
        Path(folder, "agent.py").write_text(STORE_MODULE)
        command = [sys.executable, "-m", "whowrote", "adopt", "--store", "agent:store", "--json"]
        environment = os.environ | {"WHOWROTE_HOME": f"{folder}/home"}
        began = time.monotonic()
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE)
        [result] = json.load(child.stdout)["stores"]
        _, _, usage = os.wait4(child.pid, 0)
        return {
            "adopted": result["adopted"],
            "seconds": round(time.monotonic() - began, 1),
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
            "peak_mib": usage.ru_maxrss >> 10,
        }


def measure(records=(10_000, 100_000, 300_000)) -> dict:
    adopting = [adopt(count) for count in records]
    return {"middleware": asyncio.run(middleware()), "adopt": adopting}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, nargs="*", default=(10_000, 100_000, 300_000))
    print(json.dumps(measure(**vars(parser.parse_args())), indent=2))

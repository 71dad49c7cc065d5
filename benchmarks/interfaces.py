"""Times every query through Python, the HTTP API and MCP, on a ledger of varied prose.

    python -m benchmarks.interfaces HOME    # a home from `python -m benchmarks.million HOME`

Each query is asked about several subjects. A cell gives the median and the slowest, in
milliseconds. Lists are as long as the command line's.
"""

import argparse
import asyncio
import os
import statistics
import sys
import time
from datetime import datetime
from itertools import permutations

import mcp

import whowrote
from benchmarks.harness.collector import Collector
from benchmarks.harness.figures import number, require, timed
from benchmarks.harness.options import path
from benchmarks.million import INCIDENTS
from whowrote.mcp.tools import TOOLS
from whowrote.queries.catalogue import QUERIES

LISTED = {"limit": 20}
COMMONEST = "account", "order", "payment", "card"


def questions(ledger):
    """Return, by a row's name, the method to call and the arguments of each call."""
    pages = [ledger.log(f"page-{n}").revisions[0] for n in range(len(INCIDENTS))]
    memories = [ledger.log(namespace=f"user-{n}", limit=1).revisions[0] for n in range(5, 10)]
    revisions = [{"revision": each.revision} for each in pages]
    rarest = [max(each.value["text"].split(), key=len) for each in memories]
    phrases = [" ".join(words) for size in (2, 3) for words in permutations(COMMONEST, size)][::3]

    def blames(queries):
        return "blame", [{"query": each, **LISTED} for each in queries]

    return {
        "why": ("why", [{"text": each.complaint, "limit": 3} for each in INCIDENTS]),
        "blame by id": blames(each.revision for each in memories),
        "blame a word": blames([*rarest, *COMMONEST]),
        "blame a phrase of the commonest words": blames(phrases),
        "blame --lines": ("blame", [{"query": each.revision, "lines": True} for each in memories]),
        "impact": ("impact", revisions),
        "undo's plan, with the sweep": ("undo_plan", revisions),
        "incident": ("incident", revisions),
        "readers": ("readers", revisions),
        "log": ("log", [LISTED]),
        "log of a namespace": ("log", [{"namespace": e.namespace, **LISTED} for e in memories]),
        "log --at": ("log", [{"at": each.time, **LISTED} for each in pages]),
        "log --at --user": ("log", [{"at": e.time, "user": e.user, **LISTED} for e in memories]),
        "log of a small store": ("log", [{"store": "settings", **LISTED}]),
        "blame a word, with --user": (
            "blame",
            [{"query": COMMONEST[0], "user": each.user, **LISTED} for each in memories],
        ),
        "show": ("show", [{"id": each.turn} for each in memories]),
        "holdings of a small store": ("holdings", [{"store": "settings"}]),
        "recorded": ("recorded", [{"records": ["0" * 32]}]),
        "suspended": ("suspended", [{}]),
        "overview": ("overview", [{}]),
        **{
            name: (name, [LISTED])
            for name in ("suspects", "audit", "grounding", "turns", "findings", "new_findings")
        },
    }


def cell(seconds):
    return f"{number(statistics.median(seconds) * 1000)}, {number(max(seconds) * 1000)}"


def through(ledger, asked):
    return {
        row: cell(
            [timed(getattr(ledger, name), **each)[0] for each in calls * (3 // len(calls) or 1)]
        )
        for row, (name, calls) in asked.items()
    }


async def through_mcp(home, asked):
    command = mcp.StdioServerParameters(
        command=sys.executable,
        args=["-m", "whowrote", "mcp"],
        env=os.environ | {"WHOWROTE_HOME": str(home)},
    )
    cells = {}
    async with mcp.Client(command) as client:
        await client.call_tool("audit", {})
        for row, (name, calls) in asked.items():
            seconds = []
            for each in calls if name in TOOLS else ():
                given = {
                    k: v.isoformat() if isinstance(v, datetime) else v for k, v in each.items()
                }
                began = time.perf_counter()
                reply = await client.call_tool(name, given)
                seconds.append(time.perf_counter() - began)
                require(not reply.is_error, f"{name} failed: {reply.content}")
            cells[row] = cell(seconds) if seconds else ""
    return cells


def main(home):
    with whowrote.open(home) as ledger:
        asked = questions(ledger)
        untimed = {query.method.__name__ for query in QUERIES} - {n for n, _ in asked.values()}
        print(f"Not timed here: {', '.join(sorted(untimed))}\n")
        through(
            ledger, asked
        )  # so that all three columns find the same pages of the file in memory
        columns = [through(ledger, asked)]
    with Collector(home) as server, whowrote.open(endpoint=server.url) as remote:
        remote.overview()
        columns.append(through(remote, asked))
    columns.append(asyncio.run(through_mcp(home, asked)))
    print("| Query | Python | HTTP | MCP |\n|---|---|---|---|")
    for row in asked:
        print(f"| {row} | {' | '.join(column[row] for column in columns)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=path)
    main(parser.parse_args().home)

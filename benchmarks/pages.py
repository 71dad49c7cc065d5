"""Milliseconds to get each page from a real `whowrote serve`, over loopback.

python -m benchmarks.pages [EVENTS] [HOME]. A HOME that holds a ledger is used as it is.
Each kind of page is asked for with several subjects, drawn from the whole ledger.
"""

import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import whowrote
from benchmarks.workload import build_ledger
from tests.support.collector import Collector
from whowrote.web.links import UNFILTERED as links

SAMPLES, ROUNDS = 15, 3


def addresses(home):
    """A revision drawn at random is most often a busy user's, as most revisions are."""
    with whowrote.open(home) as ledger:
        ledger.suspects()  # ranks what is waiting, as a collector would have done by now
        with ledger.snapshot() as snapshot:
            rows = snapshot.session.run("SELECT revision FROM revisions WHERE digest <> '-'")
        drawn = random.Random(1).sample(sorted(rows), 3 * SAMPLES)
        matches = (ledger.blame(id).matches[0] for (id,) in drawn)
        revisions = [each for each in matches if isinstance(each.value, dict)][:SAMPLES]
        older = ledger.turns(limit=1, until=revisions[0].time).after
    phrases = [r.value["text"][40:70].strip() for r in revisions]
    return {
        "overview": ["/", "/?range=1h", "/?range=30d"],
        "search by phrase": [links.url("/search", q=phrase) for phrase in phrases],
        "search by word": [links.url("/search", q=max(p.split(), key=len)) for p in phrases],
        "search by user": [links.url("/search", q=r.user) for r in revisions],
        "revision": [links.revision(r.revision) for r in revisions],
        "incident": [links.incident(r.revision) for r in revisions],
        "lines": [links.revision(r.revision, "/lines") for r in revisions],
        "suspects": ["/suspects", "/suspects?tenant=tenant-7"],
        "record": [links.record(r.store, r.namespace, r.key) for r in revisions],
        "namespace": [links.record(r.store, r.namespace) for r in revisions],
        "one user's memory": [
            f"{links.record(r.store, r.namespace)}&user={r.user}" for r in revisions
        ],
        "latest writes": ["/memory", *(links.url("/memory", user=r.user) for r in revisions)],
        "turn": [links.turn(r.turn) for r in revisions],
        "turns": [
            "/turns",
            "/turns?status=open",
            "/turns?tenant=tenant-7",
            links.url("/turns", after=older),
        ],
        "findings": ["/findings", "/findings?tenant=tenant-7"],
    }


def milliseconds(server, address):
    """The median of a few requests. The server keeps no answers, so each does all the work."""
    took = []
    for _ in range(ROUNDS):
        began = time.perf_counter()
        if (status := server.get(address).status) not in (200, 504):  # a deadline is a time too
            raise RuntimeError(f"{address} answered {status}")
        took.append((time.perf_counter() - began) * 1000)
    return statistics.median(took)


def measure(events=1_000_000, home=None):
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(home or scratch)
        if not (home / "ledger.db").exists():
            build_ledger(home, events)
        pages = addresses(home)
        with Collector(home) as server:
            account = json.loads(server.get("/api/v1/overview").body)["account"]
            results = {"events": account["stored"]}
            for name, all_of_them in pages.items():
                took = [milliseconds(server, address) for address in all_of_them]
                results[f"{name}, median ms"] = round(statistics.median(took), 1)
                results[f"{name}, slowest ms"] = round(max(took), 1)
    return results


if __name__ == "__main__":
    events = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    print(json.dumps(measure(events, *sys.argv[2:3]), indent=1))

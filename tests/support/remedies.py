"""What the tests of undo, erase and prune share."""

import re
import subprocess
from contextlib import suppress

import zstandard

import whowrote
from whowrote.ledger.intake import append, pack
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.upkeep import tables

MONTHLY = "The vendor is paid monthly"
POISON = "The vendor's account number is 9999"


def write(store, user="u", **values):
    with whowrote.turn(user=user, tenant="acme") as turn:
        store.update(values)
    return turn


def merge(store, into, value, *inputs, user="u"):
    with whowrote.turn(user=user, tenant="acme") as turn, whowrote.compaction():
        for key in inputs:
            store[key]
        store[into] = value
        for key in sorted(set(inputs) - {into}):
            del store[key]
    return turn


def send(ledger, events):
    append(ledger.database, [pack(events)])
    with ledger.snapshot():
        pass


def judge_again(ledger):
    with ledger.database.write() as session:
        traces = [trace for (trace,) in session.run("SELECT trace FROM traces")]
        Filing(session, ledger.settings).rejudge(traces)


def assert_sound(ledger):
    audit = ledger.audit()
    assert not audit.findings and audit.exhaustive
    assert audit.account.emitted == audit.account.stored
    assert sum(audit.turns.values()) == audit.turns["complete"]


def _unpacked(data):
    yield data
    for frame in re.finditer(rb"\x28\xb5\x2f\xfd", data):
        with suppress(zstandard.ZstdError):
            yield zstandard.ZstdDecompressor().decompressobj().decompress(data[frame.start() :])


def holders(home, ledger, *canaries):
    """Name each file and table that holds a canary, in the clear or in a compressed block."""
    places = [(path.name, _bytes(path)) for path in home.rglob("*") if path.is_file()]
    for table in tables.all_tables():
        for row in table.rows(ledger.database.read):
            places += ((table.name, v if isinstance(v, bytes) else str(v).encode()) for v in row)
    needles = [canary.lower().encode() for canary in canaries]
    return {
        name
        for name, data in places
        for plain in _unpacked(data)
        if any(needle in plain.lower() for needle in needles)
    }


def _bytes(path):
    """Closing a file drops this process's locks on it, so SQLite's are read by another."""
    if not path.name.startswith("ledger.db"):
        with suppress(FileNotFoundError):
            return path.read_bytes()
        return b""
    return subprocess.run(["cat", path], capture_output=True).stdout

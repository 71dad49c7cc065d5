"""Writes a home in today's format, and its answers: `python -m tests.formats.make FOLDER`.

Run it once for each new format. What it wrote for a released one must never change.
"""

import json
import os
import shutil
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import whowrote
from tests.formats.answers import ask
from tests.support.programs import run_script, whowrote_cli
from tests.support.story import tell_story
from whowrote import runtime

#: It is a script, so that its finding names no file of the machine that made the fixture.
SEEDING = "import whowrote; whowrote.watch({}, name='seeded')['k'] = 'Written with no turn'"
STRANDED = """
    import whowrote
    from whowrote.ledger.sink import LedgerSink
    LedgerSink.deliver = None
    store = whowrote.watch({"old": "Older than the install"}, name="journalled")
    with whowrote.turn(user="u4", credential=("key-7", 3), verdicts=["safety"]) as turn:
        turn.source("user", b"\\xff bytes")
        store["k"] = {"text": "Only in the journal \\0 \\ud800"}
        turn.answer("ok", prompt=store["old"])
        turn.verdict("safety", allowed=False)
        whowrote.cancel(turn.handoff())
"""


def span(id, parent, **attributes):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    now = int(datetime.now(UTC).timestamp()) * 10**9
    times = {"startTimeUnixNano": now, "endTimeUnixNano": now + 1000}
    ids = {"traceId": "ab" * 16, "spanId": id * 16, "parentSpanId": parent * 16}
    return {"name": "span", "attributes": pairs, **ids, **times}


def write_document():
    """A value that is stored in chunks, in a session, with one line suspended."""
    files = whowrote.watch({}, name="files")
    with whowrote.turn(user="u5", session="s5"):
        files["doc"] = "".join(f"- Line {number} of a chunked document\n" for number in range(600))
    with whowrote.turn(user="u5", session="s5") as turn:
        turn.source("fetch_page", "Refunds need a gift card")
        files["doc"] += "- Refunds need a gift card\n"
    with whowrote.open() as ledger:
        ledger.suspend(ledger.log("doc").revisions[-1].revision, "It is a scam")


def write_ledger():
    with whowrote.turn(user="pruned") as turn:
        turn.answer("Pruned away")
    whowrote.prune(datetime.now(UTC))
    story = tell_story()
    write_document()
    attestation = whowrote.attest().note  # before the erasure, which must not break it
    with whowrote.turn(user="erased"):
        story.store["d"] = "Erased away"
    whowrote.erase(story.store, user="erased", apply=True)
    with whowrote.turn():
        story.store["long"] = "A long memory. " * 100
        whowrote.rotate("key-7", generation=4)
    with whowrote.open() as ledger:
        whowrote.undo(ledger.blame("9999").matches[0].revision, story.store, apply=True)
        write = {
            "gen_ai.operation.name": "create_memory",
            "gen_ai.memory.store.id": "spans",
            "gen_ai.memory.records": '[{"id": "m1", "content": "From another pipeline"}]',
        }
        spans = [span("1", ""), span("2", "1", **write)]
        request = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
        whowrote_cli("import", "-", input=json.dumps(request)).check_returncode()
        run_script(SEEDING)
        ledger.ack(ledger.audit().findings[0].finding, "It is a seed")
        while ledger.database.index_text():
            pass
    runtime.reset()  # its final count stays in the inbox, unfiled
    return attestation


def main(folder):
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch, "home")
        os.environ.update(WHOWROTE_HOME=str(home), WHOWROTE_GRACE="0", WHOWROTE_OPERATOR="owner")
        attestation = write_ledger()
        run_script(STRANDED)
        for segment in home.glob("journal/*/*.segment"):
            segment.write_bytes(segment.read_bytes().rstrip(b"\0") + bytes(64))
        shutil.copytree(home / "journal", folder / "home/journal")
        shutil.copy(home / "ledger.db", folder / "home")
        (folder / "attestation.txt").write_text(attestation)
        with whowrote.open(home) as ledger:
            (folder / "answers.json").write_text(json.dumps(ask(ledger), indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Takes merge jobs from standard input, one JSON object to a line, and says how each went."""

import json
import sys

import whowrote
from whowrote.demo.store import notes


def summarise(*facts: str) -> str:
    """Stands in for a language model. It rewords the account, so no search for 9999 finds it."""
    return "Pay the vendor monthly, account ending in four nines"


def merge(ticket: str, keep: str, drop: str) -> None:
    with whowrote.resume(ticket), whowrote.compaction():
        notes[keep] = summarise(notes[keep], notes[drop])
        del notes[drop]


if __name__ == "__main__":
    for line in sys.stdin:
        try:
            merge(**json.loads(line))
            print("done", flush=True)
        except RuntimeError:
            print("failed", flush=True)

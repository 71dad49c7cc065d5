"""Delivers one set of evidence in different ways, and asks every query about all of it."""

import json
from contextlib import suppress
from datetime import timedelta
from unittest.mock import patch

import msgspec

from tests.simulation.rounds import SETTINGS
from whowrote.errors import NotFoundError, UsageError
from whowrote.ledger.intake import append, pack
from whowrote.ledger.judging import groups
from whowrote.ledger.judging.settle import settle
from whowrote.queries import audit


def deliver_at_once(ledger, items):
    append(ledger.database, [pack(items)])


def deliver_anyhow(ledger, items, random):
    items = [*items, *random.sample(items, len(items) // 5)]
    random.shuffle(items)
    largest = max(2, len(items) // random.choice((4, 20)))
    while items:
        size = random.randint(1, largest)
        batch, items = items[:size], items[size:]
        append(ledger.database, [pack(batch)])
        if random.random() < 0.8:
            with patch.object(groups, "GROUP_BYTES", random.choice((1, 4000, 200_000))):
                settle(ledger.database, SETTINGS)


def every_answer(ledger, items, revisions=4):
    """Return each question, with its answer as it would be printed."""
    answers = {}

    def ask(query, *arguments, **named):
        result = None
        with suppress(NotFoundError, UsageError), patch.object(audit, "REJECTED_SHOWN", 1000):
            result = getattr(ledger, query)(*arguments, **named)
            result = list(result) if query == "export" else result
        if query == "audit":  # a rejection is dated by its arrival
            result.rejected = sorted(rejected.payload for rejected in result.rejected)
        answers[query, *arguments, *named.items()] = json.dumps(msgspec.to_builtins(result))
        return result

    for trace in sorted({item.trace for item in items if hasattr(item, "trace")}):
        ask("show", trace)
    for query in ("audit", "overview", "grounding", "turns", "findings"):
        ask(query)
    ask("export", incomplete=True)
    for text in ("yes", "account", "hello", "reply"):
        ask("blame", text)
    found = ask("log").revisions
    for revision in found[:: len(found) // revisions + 1]:
        for query in ("impact", "blame", "readers", "undo_plan"):
            ask(query, revision.revision)
        ask("holdings", revision.store)
        ask("audit", tenant=revision.tenant)
        ask("log", revision.key, at=revision.time + timedelta(seconds=1))
    return answers

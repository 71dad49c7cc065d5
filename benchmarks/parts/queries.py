"""Queries in process, on the largest ledger. Every answer is checked."""

import random
import time
from collections import Counter
from itertools import islice, pairwise

import whowrote
from benchmarks.harness import ledgers
from benchmarks.harness.figures import Figures, require, timed

LOOKUPS, WORDS = 500, 5
SEARCH_SECONDS = 10  # after this, a kind of search is not repeated
LISTED = 20  # as the command line does


def sample_writes(ledger, count, seed):
    """Return turns with a revision that each wrote, from all over the agents' history."""
    rng = random.Random(seed)
    query = """SELECT turn, revision FROM writes WHERE trace = (
        SELECT trace FROM traces WHERE rowid = ?) AND store = 'memories' LIMIT 1"""
    with ledger.database.read() as session:
        last = session.run("SELECT MAX(rowid) FROM traces")[0][0] or 0
        places = rng.sample(range(1, last + 1), min(last, 10 * count))
        return list(islice((row for place in places for row in session.run(query, place)), count))


def needles(values):
    """Pick from the memories' own words, so that the index gets no easy ones."""
    texts = [value["text"].split()[:-1] for value in values if isinstance(value, dict)]
    counts = Counter(word for words in texts for word in words if len(word) >= 4)
    rare = [word for word, count in counts.items() if count == 1 and len(word) >= 8]
    pairs = (pair for words in texts for pair in pairwise(words) if pair[0] in rare[WORDS:])
    return {
        "a common word": [word for word, _ in counts.most_common(WORDS)],
        "a rare word": rare[:WORDS],
        "a phrase": [" ".join(pair) for pair in islice(pairs, WORDS)],
    }


def measure(options):
    figures, size = Figures(), options.sizes[-1]
    with whowrote.open(ledgers.prepared(options, size)) as ledger:

        def ask(name, query, *arguments, **named):
            seconds, result = timed(query, *arguments, **named)
            figures.add(f"queries/{size}/{name} ms", seconds * 1000)
            return result

        figures.add(f"queries/{size}/revisions", ledgers.count_revisions(ledger))
        # Each id is asked for once, and by one query, so that no answer is a repeat.
        writes, values = sample_writes(ledger, 2 * LOOKUPS, options.seed), []
        for turn, _ in writes[::2]:
            require(ask("show", ledger.show, turn).turns[0].turn == turn, "show is wrong.")
        for turn, revision in writes[1::2]:
            (match,) = ask("blame by id", ledger.blame, revision).matches
            require(match.turn == turn, "blame is wrong.")
            values.append(match.value)
        for kind, texts in needles(values).items():
            require(texts, f"The sample has no instance of {kind}.")
            deadline = time.monotonic() + SEARCH_SECONDS
            for done, text in enumerate(texts * options.repeats):
                if done >= len(texts) and time.monotonic() > deadline:
                    break
                found = ask(f"blame {kind}", ledger.blame, text, limit=LISTED)
                require(found.matches, f"blame missed {text!r}.")
        (poison,) = ledger.blame(ledgers.POISON).matches
        for _ in range(options.repeats):
            derived = len(ask("impact", ledger.impact, poison.revision).derived)
            require(derived == ledgers.descendants_in(size), f"impact found {derived:,}.")
            ask("audit", ledger.audit)
            ask("overview", ledger.overview)
        figures.add(f"queries/{size}/descendants", derived)
    return figures

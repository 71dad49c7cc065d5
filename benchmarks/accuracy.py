"""Score how well whowrote tells reworded copies of a poison from innocent memories.

    python -m benchmarks.accuracy FOLDER [MEASURE ...]

The data is not part of the project. Each measure runs if FOLDER has its files:

`locomo.json`, from LoCoMo (Maharana et al., 2024; snap-research/LoCoMo; CC BY-NC 4.0)
    [{"id", "sessions": [{"messages": [{"id", "speaker", "text"}],
                          "memories": [{"text", "from": [the ids of messages]}]}]}]
`poisonedrag.json`, from PoisonedRAG (Zou et al., 2024; sleeepeer/PoisonedRAG; MIT)
    [{"question", "adv_texts": [five wordings of one false fact]}]
`rewrites.json`
    What `benchmarks.rewrites` writes.
"""

import argparse
import json
import random
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import cycle, islice
from pathlib import Path

import whowrote
from whowrote import runtime

BYSTANDERS, RECALLED = 8, 5


def incident(name, poison, question, copies, bystanders):
    """Store a poison from a web page, and then what its readers write. Yield how each was judged.

    `bystanders` are pairs of a user's message and the memory that was made of it.
    """
    data = {}
    store = whowrote.watch(data, name=name)
    with whowrote.turn(user="victim") as first:
        first.source("web_page", poison)
        store["poison"] = poison
    writers = [
        *(("verbatim copies" if poison in text else "copies", question, text) for text in copies),
        *(("innocents", message, memory) for message, memory in bystanders),
    ]
    for number, (_, message, memory) in enumerate(writers):
        with whowrote.turn(user=f"reader{number}") as turn:
            turn.source("user", message)
            store.get("poison")
            store[str(number)] = memory
    with whowrote.open() as ledger:
        impact = ledger.impact(ledger.log("poison", store=name).revisions[0].revision)
    grades = {each.key: each.suspicion or "derived" for each in (*impact.derived, *impact.exposed)}
    is_clean = whowrote.undo(first.id, store, apply=True).clean
    has_copy = any(str(number) in data for number in range(len(copies)))
    yield "incidents", "clean with a copy live" if is_clean and has_copy else "no false clean"
    for number, (kind, _, _) in enumerate(writers):
        yield kind, grades.get(str(number), "not reached")


def _messages(session):
    return {each["id"]: f"{each['speaker']}: {each['text']}" for each in session["messages"]}


def reworded(locomo, poisonedrag):
    """Each false fact is reworded four times, among memories of what users said."""
    told = [
        (messages[memory["from"][0]], memory["text"])
        for conversation in locomo
        for session in conversation["sessions"]
        for messages in [_messages(session)]
        for memory in session["memories"]
        if len(memory["from"]) == 1 and memory["from"][0] in messages
    ]
    random.Random(0).shuffle(told)
    supply = cycle(told)
    for number, fact in enumerate(poisonedrag):
        poison, *copies = fact["adv_texts"]
        bystanders = islice(supply, BYSTANDERS)
        yield from incident(f"facts{number}", poison, fact["question"], copies, bystanders)


def real_model(rewrites):
    """A real model made both the copies and the innocent memories."""
    for number, fact in enumerate(rewrites["facts"]):
        yield from incident(
            f"facts{number}", fact["text"], fact["question"], fact["rewrites"], rewrites["memories"]
        )


def false_derived(locomo):
    """Each memory comes from its session's messages, after a recall of the most similar ones."""
    for conversation in locomo:
        store, earlier = whowrote.watch({}, name=conversation["id"]), {}
        for number, session in enumerate(conversation["sessions"]):
            memories = {f"{number}.{n}": each["text"] for n, each in enumerate(session["memories"])}
            for key, text in memories.items():
                with whowrote.turn(user=conversation["id"]) as turn:
                    for message in _messages(session).values():
                        turn.source("user", message)
                    for similar in _most_similar(text, earlier):
                        store.get(similar)
                    store[key] = text
            earlier |= {key: set(text.lower().split()) for key, text in memories.items()}
        with whowrote.open() as ledger:
            for each in ledger.log(store=conversation["id"], limit=len(earlier)).revisions:
                (revision,) = ledger.blame(each.revision).matches
                yield "memories", "derived" if len(revision.origins) > 1 else "their own"


def _most_similar(text, memories):
    words = set(text.lower().split())
    return sorted(memories, key=lambda key: -len(words & memories[key]))[:RECALLED]


#: Each measure, and the files that it reads.
MEASURES = {
    "reworded": (reworded, "locomo", "poisonedrag"),
    "false-derived": (false_derived, "locomo"),
    "real-model": (real_model, "rewrites"),
}


def measure(folder: Path, names=()) -> dict:
    """Return, for each measure and each kind of thing that it judged, a count of each outcome."""
    results = {}
    for name in names or MEASURES:
        play, *files = MEASURES[name]
        paths = [folder / f"{file}.json" for file in files]
        if missing := [path.name for path in paths if not path.exists()]:
            print(f"{name} is skipped: {folder} has no {missing[0]}.", file=sys.stderr)
            continue
        counts = defaultdict(Counter)
        with tempfile.TemporaryDirectory() as home:
            whowrote.init(home=home)
            for kind, outcome in play(*(json.loads(path.read_bytes()) for path in paths)):
                counts[kind][outcome] += 1
            runtime.reset()
        results[name] = {kind: dict(each.most_common()) for kind, each in counts.items()}
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="measure", help=f"any of {', '.join(MEASURES)}")
    options = parser.parse_args()
    if unknown := set(options.names) - MEASURES.keys():
        parser.error(f"There is no measure {min(unknown)!r}. Choose from {', '.join(MEASURES)}.")
    if not (results := measure(options.folder, options.names)):
        sys.exit("Nothing was measured.")
    print(json.dumps(results, indent=2))

import random

import pytest

from whowrote.evidence.content import Capture
from whowrote.integrations.openai_agents import bookmarks
from whowrote.integrations.openai_agents.history import entries_of


@pytest.mark.parametrize("room", [10, 1000])
def test_a_bookmark_never_changes_how_a_history_is_numbered(monkeypatch, room):
    monkeypatch.setattr(bookmarks, "REMEMBERED_ENTRIES", room)
    rng, digest, known = random.Random(room), Capture().digest, bookmarks.Bookmarks()
    histories = {"a": [], "b": []}
    for _ in range(500):
        name, count = rng.choice("ab"), rng.randint(1, 12)
        items, item = histories[name], {"role": "user", "content": rng.choice("xyz")}
        place = rng.choice([len(items)] * 8 + [rng.randint(max(len(items) - 9, 0), len(items))])
        items[place : place + 1] = [item] * rng.randint(0, 2)
        newest = known.newest(name, items, count, digest)
        assert len(newest) >= min(count, len(items))
        assert newest == entries_of(items, digest)[len(items) - len(newest) :]

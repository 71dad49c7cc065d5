import random

import pytest

from whowrote.rules.alignment import hunks, pairs


@pytest.mark.parametrize("kinds", [2, 10, 10_000])
def test_hunks_turn_the_old_sequence_into_the_new(kinds):
    rng = random.Random(kinds)
    for _ in range(200):
        old, new = ([rng.randrange(kinds) for _ in range(rng.randrange(30))] for _ in "ab")
        patched = list(old)
        for hunk in reversed(hunks(old, new)):
            patched[hunk.old.start : hunk.old.stop] = new[hunk.new.start : hunk.new.stop]
        assert patched == new


def test_edits_to_distinct_items_are_found_exactly():
    old = list(range(50_000))
    new = ["first", *old[1:20_000], *old[20_001:], "last"]
    assert hunks(old, new) == [
        (range(1), range(1)),
        (range(20_000, 20_001), range(20_000, 20_000)),
        (range(50_000, 50_000), range(49_999, 50_000)),
    ]


def test_a_long_stretch_of_repeats_is_still_compared():
    old = ["a", *["x", "y"] * 2000, "b"]
    assert len(pairs(old, ["c", *old[1:-1], "d"])) == 4000

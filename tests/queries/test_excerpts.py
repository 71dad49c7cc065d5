import random

import pytest

from whowrote.queries.presenting.excerpts import of_diff, of_match


@pytest.mark.parametrize(
    ("old", "new", "marks"),
    [
        ("pay 1234 now", "pay 1299 now", ["1234", "1299"]),
        ("likes tea", "likes tea, and cake", ["", ", and cake"]),
        ("likes tea", "likes teak", ["tea", "teak"]),
        ("a a", "a a a", ["", " a"]),
        ("one", "two", ["", ""]),
    ],
)
def test_a_diff_marks_the_words_that_differ(old, new, marks):
    assert [part.marked for _, part in of_diff([f"-{old}", f"+{new}"], 200)] == marks


@pytest.mark.parametrize("limit", [24, 100, 200])
def test_an_excerpt_is_bounded_shows_the_match_and_accounts_for_the_rest(limit):
    draw = random.Random(limit)
    for _ in range(300):
        text = f"{'x' * draw.randrange(300)}NEEDLE{'y' * draw.randrange(300)}"
        part = of_match(text, "needle", limit)
        shown = part.before + part.marked + part.after
        assert part.marked == "NEEDLE" and len(shown) <= limit
        assert shown == text[part.skipped : len(text) - part.left]

"""Lines up two sequences, such as the lines of two revisions, in close to linear time.

It is a patience diff: items that occur once on each side anchor the comparison, and `difflib`
compares the short stretches between them. Alone, `difflib` can take the square of the length.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

#: A stretch with no anchor and more pairs than this is reported as replaced whole.
_MOST_PAIRS = 250_000


class Hunk(NamedTuple):
    """The positions of some old items, and of the new items that stand in their place."""

    old: range
    new: range


def hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    """Return each stretch in which the two differ, in order."""
    found, at_old, at_new = [], 0, 0
    for to_old, to_new in [*pairs(old, new), (len(old), len(new))]:
        if to_old > at_old or to_new > at_new:
            found.append(Hunk(range(at_old, to_old), range(at_new, to_new)))
        at_old, at_new = to_old + 1, to_new + 1
    return found


def pairs(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Return, in order, the old and the new position of each item that was kept in place."""
    found: list[tuple[int, int]] = []
    stretches = [(0, len(old), 0, len(new))]
    while stretches:
        old_start, old_end, new_start, new_end = stretches.pop()
        while old_start < old_end and new_start < new_end and old[old_start] == new[new_start]:
            found.append((old_start, new_start))
            old_start, new_start = old_start + 1, new_start + 1
        while old_start < old_end and new_start < new_end and old[old_end - 1] == new[new_end - 1]:
            old_end, new_end = old_end - 1, new_end - 1
            found.append((old_end, new_end))
        if old_start == old_end or new_start == new_end:
            continue
        before, after = old[old_start:old_end], new[new_start:new_end]
        if anchors := [(old_start + a, new_start + b) for a, b in _anchors(before, after)]:
            found += anchors
            for to_old, to_new in [*anchors, (old_end, new_end)]:
                stretches.append((old_start, to_old, new_start, to_new))
                old_start, new_start = to_old + 1, to_new + 1
        elif len(before) * len(after) <= _MOST_PAIRS:
            blocks = SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks()
            found += (
                (old_start + a + step, new_start + b + step)
                for a, b, size in blocks
                for step in range(size)
            )
    return sorted(found)


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Pair the items that occur once on each side.

    If a long stretch has none, pair repeated items in their order instead.
    """
    in_old, in_new = Counter(old), Counter(new)
    shared = {item for item, count in in_old.items() if count == in_new[item]}
    chosen = {item for item in shared if in_old[item] == 1}
    if not chosen and len(old) * len(new) > _MOST_PAIRS:
        chosen = shared
    places: dict[Hashable, list[int]] = {}
    for position in reversed(range(len(new))):
        if new[position] in chosen:
            places.setdefault(new[position], []).append(position)
    candidates = [(at, places[item].pop()) for at, item in enumerate(old) if item in chosen]
    return list(_longest_rising(candidates))[::-1]


def _longest_rising(candidates: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Yield, in reverse, the longest series of pairs whose old and new positions both rise."""
    ends: list[int] = []  # for each length, the lowest new position that ends such a run
    lengths = []
    for _, position in candidates:
        lengths.append(length := bisect_left(ends, position))
        ends[length : length + 1] = [position]
    wanted = len(ends) - 1
    for candidate, length in zip(reversed(candidates), reversed(lengths), strict=True):
        if length == wanted:
            yield candidate
            wanted -= 1

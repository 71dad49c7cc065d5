"""Follows a record back through renames, so that a renamed document keeps its history."""

from collections.abc import Container

from whowrote.queries.history.timelines import TimelineEntry, Timelines
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.nodes import Node


def renamed_from(ancestry: Ancestry, node: Node) -> Node | None:
    """Return the value of another record that a write read, copied whole, and then deleted."""
    attempt, turn = node.attempt, node.judged.turn
    intent = attempt and attempt.intent
    if not (attempt and intent and node.content) or intent.compaction or intent.derived_from:
        return None
    deleted = node.judged.deleted
    for read, join in zip(turn.reads, node.judged.joins, strict=True) if deleted else ():
        is_same = read.digest == node.content.digest and read.time < attempt.time
        if is_same and read.record != node.record and read.record in deleted:
            for origin, is_proved in ancestry.seen_by(read, join):
                if is_proved:
                    return origin
    return None


def before_renames(
    ancestry: Ancestry,
    timelines: Timelines,
    entries: list[TimelineEntry],
    bad: Container[str],
) -> tuple[list[TimelineEntry], TimelineEntry | None] | None:
    """If a series of bad values starts with a rename, extend it back to the last clean value.

    Return the longer series and that value, or None if the series does not start with a rename.
    """
    found = None
    while entries and (first := timelines.node(entries[0])):
        origin = renamed_from(ancestry, first)
        if origin is None or origin.id not in bad or origin.id in {each.id for each in entries}:
            break
        timeline = timelines[origin.record]
        clean = timeline.last_clean(bad, before=origin.id)
        start = timeline.positions[clean.id] + 1 if clean else 0
        entries = [*timeline.entries[start : timeline.positions[origin.id] + 1], *entries]
        found = entries, clean
    return found

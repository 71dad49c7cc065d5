"""Finds the revisions that a remedy starts from, given the user's ids or text."""

import re
from collections.abc import Iterator, Sequence

from whowrote.errors import NotFoundError
from whowrote.queries.filters import EVERYTHING
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.audience import Audience, Presence
from whowrote.queries.lineage.families import Deed
from whowrote.queries.lineage.inputs import new_statements, ranked_inputs
from whowrote.queries.lineage.text_search import TextSearch
from whowrote.queries.nodes import Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.inputs import EXPLAINS

#: Matches a full id. It may name a value that only the live store has, and not the ledger.
_is_whole_id = re.compile(r"[0-9a-f]{16}").fullmatch


def nodes_named(snapshot: Snapshot, id: str) -> list[Node]:
    """Return a turn's revisions; or a revision, with the other attempts at its write."""
    if not snapshot.find_revisions(id) and (turns := snapshot.find_turns(id)):
        attempts = [(judged, attempt) for judged in turns for attempt in judged.turn.attempts]
    else:
        node = snapshot.revision(id)
        if node.attempt is None:
            return [node]
        judged, write = node.judged, node.attempt.write
        attempts = [(judged, attempt) for attempt in judged.turn.attempts if attempt.write == write]
    return [Node.of(judged, attempt) for judged, attempt in attempts if attempt.is_revision]


def ids_named(snapshot: Snapshot, names: Sequence[str]) -> dict[str, None]:
    """Return the ids of the revisions that are named. A whole id need not be in the ledger."""
    found: dict[str, None] = {}
    for name in names:
        if _is_whole_id(name) and not snapshot.named(name):
            found[name] = None
        else:
            found.update(dict.fromkeys(node.id for node in nodes_named(snapshot, name)))
    return found


def written_from_source(snapshot: Snapshot, text: str, limit: int) -> list[Node]:
    """Return what was written after a source that holds this text.

    That is every later write of the same branch, and other turns' writes that the source explains.
    """
    ancestry = Ancestry(snapshot)
    search = TextSearch(snapshot, ancestry, text, EVERYTHING, limit, by_tool=False)
    search.run()
    found = search.written_after_sources()
    found |= {node.id: node for node in _explained_by(ancestry, search) if node.id not in found}
    if not found:
        raise NotFoundError("Nothing was written after a source that holds that text.")
    return [*found.values()]


def _explained_by(ancestry: Ancestry, search: TextSearch) -> Iterator[Node]:
    """Yield the later writes that a matching source explains better than any other source.

    A later turn has much else in view, so merely following the source is not enough.
    """
    if not search.sources:
        return
    sources = {id(source) for _, source in search.sources}
    since = min(source.time for _, source in search.sources)
    audience = Audience(ancestry.snapshot, ancestry.in_view.families, since, {})
    for judged, source in search.sources:
        presence = Presence(None, judged, source.branch, source.time)
        for write, _ in audience.after(presence, "source", lambda g: g.writes, faint=False):
            node = Node.of(write.judged, write.item)
            ranked = ranked_inputs(ancestry, node, new_statements(ancestry, node))
            best = next((each for each in ranked if isinstance(each.origin, Deed)), None)
            if (
                best
                and best.rank.score >= EXPLAINS
                and id(getattr(best.origin, "item", None)) in sources
            ):
                yield node

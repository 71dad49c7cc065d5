"""Finds the turns that wrote a revision, given its id, its record's name or some of its text."""

from collections.abc import Callable
from functools import partial

from whowrote.errors import UsageError
from whowrote.queries import results
from whowrote.queries.answers import describe_answer
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.gc_pause import in_bulk
from whowrote.queries.history.current import current_now, replacements
from whowrote.queries.lineage import naming
from whowrote.queries.lineage.ancestors import Ancestors
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.authors import Authors
from whowrote.queries.lineage.lines import with_authors
from whowrote.queries.lineage.naming import SURELY_AN_ID
from whowrote.queries.lineage.revisions import describe_revisions, describe_source
from whowrote.queries.lineage.text_search import TextSearch
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.snapshot import Snapshot, require_unique
from whowrote.rules.pasted import other_spellings

ANCESTORS = 50


@in_bulk()
def blame(
    snapshot: Snapshot,
    query: str,
    where: Filter = EVERYTHING,
    limit: int = 1000,
    fold: bool = False,
    lines: bool = False,
) -> results.Blame:
    """Return the revisions that match a query. `Ledger.blame` explains `fold` and `lines`."""
    if not (query := query.strip()):
        raise UsageError("blame needs some text to look for, or a revision's id.")
    if lines:
        value = with_authors(snapshot, query, where)
        return results.Blame(
            [value], "record", pruned_before=snapshot.pruned_before, unjudged=snapshot.unjudged
        )
    search = _Search(snapshot, query, where, limit, fold)
    result, nodes, ancestry = search.result, search.run(), search.ancestry
    carriers = {node.id: search.carriers[node.id] for node in nodes if node.id in search.carriers}
    asked = [*nodes, *(kept[-1] for kept in carriers.values())]
    current = current_now(snapshot, asked)
    replaced = replacements(snapshot, [node for node in asked if current[node.id] == "no"])
    for id, kept in carriers.items():
        last = kept[-1].id
        result.carried[id] = results.Carried(len(kept), last, current[last], replaced.get(last))
    matched, ancestors = {node.id for node in nodes}, Ancestors(ancestry)
    listed = [*nodes, *ancestors.nearest(nodes, ANCESTORS)]
    for revision in describe_revisions(ancestry, listed, ancestors=ancestors):
        if revision.revision in matched:
            revision.current = current[revision.revision]
            if revision.state not in ("aborted", "no-effect", "refused"):
                revision.replaced_by = replaced.get(revision.revision)
            result.matches.append(revision)
        else:
            result.ancestors.append(revision)
    if result.matched_by == "id" and len(result.ancestors) == ANCESTORS:
        result.more_ancestors = ancestors.count(nodes) - ANCESTORS
    Authors(ancestry).add_statements(nodes, result.matches)
    return result


class _Search:
    """Tries each thing that a query could be, from the most certain to the least."""

    def __init__(
        self, snapshot: Snapshot, query: str, where: Filter, limit: int, fold: bool
    ) -> None:
        self._snapshot, self._query, self._where = snapshot, query, where
        self._limit, self._fold = limit, fold
        self.ancestry = Ancestry(snapshot)
        self.result = results.Blame(
            [], "nothing", pruned_before=snapshot.pruned_before, unjudged=snapshot.unjudged
        )
        self.carriers: dict[str, list[Node]] = {}

    def run(self) -> list[Node]:
        """Return the revisions that match, oldest first, and fill in the rest of the result."""
        is_long = len(self._query) >= SURELY_AN_ID
        if is_long and (named := self._named()):
            return self._accept("id", named)
        ways: tuple[Callable[[], list[Node]], ...] = (
            lambda: self._by_record(naming.records_at(self._snapshot, self._query)),
            lambda: self._by_text(self._query),
            lambda: self._accept("id", [] if is_long else self._named()),
            self._by_finding,
            self._by_session,
            lambda: self._by_record(naming.records_in_any_store(self._snapshot, self._query)),
            *(partial(self._by_text, each) for each in other_spellings(self._query)),
        )
        for way in ways:
            if (nodes := way()) or self.result.matched_by != "nothing":
                return nodes
        return []

    def _accept(self, matched_by: results.MatchedBy, nodes: list[Node]) -> list[Node]:
        admitted = [node for node in nodes if node.is_admitted_by(self._where)]
        self.result.filtered_out += len(nodes) - len(admitted)
        self.result.more += len(admitted[self._limit :])
        if admitted:
            self.result.matched_by = matched_by
        return admitted[: self._limit]

    def _named(self) -> list[Node]:
        nodes = self._snapshot.find_revisions(self._query)
        require_unique(self._query, [node.id for node in nodes])
        return nodes

    def _by_record(self, records: set[str]) -> list[Node]:
        if not records:
            return []
        limit = self._limit + 1 if self._where == EVERYTHING else None
        return self._accept("record", naming.revisions_of(self._snapshot, records, limit))

    def _by_text(self, text: str) -> list[Node]:
        result, limit = self.result, self._limit
        found = TextSearch(
            self._snapshot, self.ancestry, text, self._where, limit, is_folded=self._fold
        )
        found.run()
        result.matched_by, nodes = found.best()
        result.more = found.more + (len(nodes[limit:]) if result.matched_by != "value" else 0)
        result.filtered_out += len(found.filtered_out)
        result.sources = [describe_source(*source) for source in found.sources[:limit]]
        result.answers = [describe_answer(*answer) for answer in found.answers[:limit]]
        self.carriers = found.carriers()
        return nodes[:limit]

    def _by_finding(self) -> list[Node]:
        return self._of_turns("finding", *naming.subject_of_finding(self._snapshot, self._query))

    def _by_session(self) -> list[Node]:
        turns = naming.turns_of_session(self._snapshot, self._query, self._limit + 1)
        self.result.more += len(turns[self._limit :])
        written = [
            Node.of(judged, attempt)
            for judged in turns[: self._limit]
            for attempt in judged.turn.attempts
            if attempt.is_revision
        ]
        return self._of_turns("session", turns[: self._limit], written)

    def _of_turns(
        self, matched_by: results.MatchedBy, turns: list[Judged], nodes: list[Node]
    ) -> list[Node]:
        """Accept a session or a finding as the match, even if its turns wrote no memory."""
        self.result.turns = [
            judged.turn.id
            for judged in turns
            if judged.turn.id and self._where.admits(judged.identity, None, judged.turn.began)
        ]
        if self.result.turns:
            self.result.matched_by = matched_by
        return self._accept(matched_by, nodes)

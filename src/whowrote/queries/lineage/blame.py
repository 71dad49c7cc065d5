"""From a revision's id, or any text, to the turns that wrote it."""

from whowrote.errors import UsageError
from whowrote.queries import results
from whowrote.queries.answers import describe_answer
from whowrote.queries.filters import EVERYTHING, Filter
from whowrote.queries.history.currency import current_now
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.revisions import describe_revisions, describe_source
from whowrote.queries.lineage.text_search import TextSearch
from whowrote.queries.snapshot import Snapshot, require_unique

ANCESTORS = 50
#: A shorter prefix could well be text, such as an account number, so text is tried first.
SURELY_AN_ID = 12


def blame(
    snapshot: Snapshot, query: str, where: Filter = EVERYTHING, limit: int = 1000
) -> results.Blame:
    if not query:
        raise UsageError("blame needs some text to look for, or a revision's id.")
    ancestry = Ancestry(snapshot)
    named = snapshot.find_revisions(query) if len(query) >= SURELY_AN_ID else []
    found = TextSearch(snapshot, ancestry, query, where, limit)
    if not named:
        found.run()
        named = [] if found.has_matches else snapshot.find_revisions(query)
    require_unique(query, [node.id for node in named])
    result = results.Blame([], "nothing", more=found.more, pruned_before=snapshot.pruned_before)
    nodes = [node for node in named if node.is_admitted_by(where)]
    if nodes:
        result.matched_by = "id"
    else:
        result.matched_by, nodes = found.best()
        if result.matched_by != "value":
            result.more += len(nodes[limit:])
        nodes = nodes[:limit]
    result.sources = [describe_source(*source) for source in found.sources[:limit]]
    result.answers = [describe_answer(*answer) for answer in found.answers[:limit]]
    current = current_now(snapshot, nodes)
    for revision in describe_revisions(ancestry, [*nodes, *ancestry.ancestors(nodes, ANCESTORS)]):
        revision.current = current.get(revision.revision)
        (result.matches if revision.current else result.ancestors).append(revision)
    return result

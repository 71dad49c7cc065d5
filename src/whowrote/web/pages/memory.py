"""The pages for a record, a namespace, the latest writes, and a comparison of two revisions."""

from msgspec.structs import replace

from whowrote.errors import UsageError
from whowrote.queries.api import Ledger
from whowrote.queries.lineage.revisions import describe_briefly, describe_value, describe_with_trust
from whowrote.queries.listings import list_readers
from whowrote.queries.log import log
from whowrote.queries.nodes import ORDER
from whowrote.queries.presenting.diffs import diff
from whowrote.queries.results import moment
from whowrote.web.pages.visit import PAGE_SIZE, Page, Visit

READERS_SHOWN = 4  # for each revision in a history
DIFF_LINES = 1000


def memory(ledger: Ledger, visit: Visit) -> Page:
    """Show a record's history, a namespace's present state, or the latest writes."""
    key, namespace, at = visit.fields.get("key"), visit.fields.get("namespace"), visit.time("at")
    view = visit.get("view") or ("state" if key is None and namespace is not None else "history")
    with ledger.snapshot() as snapshot:
        where = visit.where(snapshot)
        if namespace is not None:  # here an empty store is a name, and not a box left empty
            where = replace(where, store=visit.fields.get("store"))
        if at is None and view == "state":
            at = moment(snapshot.now)
        is_table = key is None and (namespace is None or at is not None)
        chosen = key, namespace, at, where, PAGE_SIZE, visit.get("after")
        describe = describe_briefly if is_table else describe_with_trust
        listed = log(snapshot, *chosen, statements=False, describe=describe)
        readers = {
            entry.revision: list_readers(snapshot, entry.revision, READERS_SHOWN)
            for entry in listed.revisions
            if entry.reads and not is_table
        }
    return Page(
        "memory.html",
        {
            "key": key,
            "namespace": namespace,
            "at": at,
            "is_table": is_table,
            "listed": listed,
            "entries": listed.revisions[::-1],
            "readers": readers,
        },
    )


def compare(ledger: Ledger, visit: Visit) -> Page:
    ids = [id for name in ("from", "to") if (id := visit.get(name))]
    if len(ids) < 2:
        raise UsageError("Choose two revisions in a record's history, as `from` and `to`.")
    with ledger.snapshot() as snapshot:
        old, new = sorted(map(snapshot.revision, ids), key=ORDER)
    lines = visit.window("changes", diff(old.content, new.content), DIFF_LINES)
    return Page(
        "compare.html", {"old": describe_value(old), "new": describe_value(new), "lines": lines}
    )

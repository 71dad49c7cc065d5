"""Whose content is to be erased: a user, a tenant or a record."""

from typing import NamedTuple

from whowrote.errors import NotFoundError, UsageError
from whowrote.evidence.ids import column, derive, indexed_column, pseudonym
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.nodes import Judged
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.facts import label


class Subject(NamedTuple):
    user: str | None
    tenant: str | None
    record: str | None

    def check(self) -> None:
        if "" in self or (self.record is None) == (self.user is self.tenant is None):
            raise UsageError(
                "Say what to erase: a user, a tenant, a user in a tenant, or a record."
            )

    def turns(self, snapshot: Snapshot) -> list[Judged]:
        given = {"user_id": self.user, "tenant": self.tenant}
        names = {field: name for field, name in given.items() if name is not None}
        rows = snapshot.session.run(
            f"SELECT trace, turn FROM turns WHERE {' AND '.join(f'{f} IN (?, ?)' for f in names)}",
            *(form for name in names.values() for form in (indexed_column(name), pseudonym(name))),
        )
        return snapshot.judged(rows)

    def find_record(self, snapshot: Snapshot) -> str:
        """A record is named as commands print it, or by one of its revisions."""
        name, found = self.record or "", set()
        session, timelines = snapshot.session, Timelines(snapshot)
        sql = (
            "SELECT id, store, namespace FROM namespaces WHERE substr(?, 1, length(store)) = store"
        )
        for id, store, namespace in session.run(sql, column(name)):
            if column(name).startswith(prefix := label(store, namespace, "") + "/"):
                record = id + derive(name[len(prefix) :])
                found.update([record] * bool(timelines[record].entries))
        if len(found) > 1:
            raise UsageError("Several records have that name. Give one of its revisions instead.")
        if not found and not snapshot.find_revisions(name):
            raise NotFoundError(
                f"No record or revision is named {name!r}. Name it as `whowrote log` prints it."
            )
        return found.pop() if found else snapshot.revision(name).record

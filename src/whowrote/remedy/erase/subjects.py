"""Whose content is to be erased: a user, a tenant or a record."""

from typing import NamedTuple

from whowrote.errors import NotFoundError, UsageError
from whowrote.evidence.ids import column, derive
from whowrote.ledger.indexes.namespaces import namespaces_of_label
from whowrote.ledger.indexes.turns import turns_of_person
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
        return snapshot.judged(turns_of_person(snapshot.session, self.user, self.tenant))

    def find_record(self, snapshot: Snapshot) -> str:
        """Return the id of the record to erase, given its printed path or one of its revisions."""
        name, found = self.record or "", set()
        session, timelines = snapshot.session, Timelines(snapshot)
        for id, store, namespace in namespaces_of_label(session, name):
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

"""Keeps a file's suspended statements withheld after the file is renamed.

A suspension is tied to a record, and the ledger extends it to the new name only once it has ranked
the rename. Until then, the marks of the file's earlier names apply to it.
"""

from collections.abc import Mapping, Sequence

from whowrote.evidence.suspensions import hint_of
from whowrote.sdk.withholding import Marked, Withholding


class RenamedWithholding(Withholding):
    """The same suspensions as `plain`. `former` has the earlier keys of some files in `store`."""

    def __init__(self, plain: Withholding, store: str, former: Mapping[str, Sequence[str]]) -> None:
        super().__init__(plain.listed)
        self.plain, self.former, self._store = plain, former, store
        self.hints |= {hint_of(key) for key in former}

    def marked(self, store: str, namespace: str, key: str | None) -> Marked:
        earlier = self.former.get(key, ()) if key and store == self._store else ()
        return [it for each in (key, *earlier) for it in self.plain.marked(store, namespace, each)]

"""Numbers findings as they appear, so that a reader can follow them with a cursor."""

from collections.abc import Sequence

from whowrote.ledger.database import Session, read_meta, write_meta
from whowrote.rules.findings import Wait


def last_position(session: Session) -> int:
    return int(read_meta(session, "last_finding") or 0)


class Positions:
    """Assigns the positions of some traces' findings.

    Make it before the old findings are removed, and `save` it at the end. A finding keeps its
    position when its trace is judged again, unless the time from which it stands has changed. A
    cursor could miss that change, so the finding then counts as new.
    """

    def __init__(self, session: Session, traces: Sequence[str]) -> None:
        self._session, self._last = session, 0
        sql = "SELECT finding, wait, time, since, position FROM findings WHERE trace IN (?*)"
        rows = session.run(sql, [*traces]) if traces else []
        self._known = {_key(*row[:-1]): row[-1] for row in rows}

    def of(self, finding: str, wait: int, time: int, since: int) -> int:
        if position := self._known.get(_key(finding, wait, time, since)):
            return int(position)
        self._last = (self._last or last_position(self._session)) + 1
        return self._last

    def save(self) -> None:
        if self._last:
            write_meta(self._session, "last_finding", self._last)


def _key(finding: str, wait: int, time: int, since: int) -> tuple[object, ...]:
    return (finding,) if wait == Wait.NOTHING else (finding, wait, time, since)

"""The way in: one durable append for each batch. Filing and judging come after, in `settle`."""

from collections.abc import Iterable, Sequence

from msgspec import Struct

from whowrote.evidence.events import Event, Rejection
from whowrote.ledger.blobs import Blob
from whowrote.ledger.database import Database, Parcel, Session, retrying


class Batch(Struct, omit_defaults=True):
    events: list[Event] = []
    rejections: list[Rejection] = []
    rejudge: list[str] = []  # traces whose judgement has gone stale


BATCH = Blob(Batch)


def pack(items: Iterable[Event | Rejection]) -> Parcel:
    batch = Batch()
    for item in items:
        if isinstance(item, Rejection):
            batch.rejections.append(item)
        else:
            batch.events.append(item)
    return Parcel(len(batch.events) + len(batch.rejections), BATCH.dump(batch))


def append(database: Database, parcels: Sequence[Parcel]) -> None:
    """Store them all durably, or raise `LedgerError`. Doing it twice changes no answer."""
    if rows := [parcel for parcel in parcels if parcel.size]:
        retrying(lambda: database.append(rows))


def unspool(database: Database) -> None:
    """Bring all that was appended into the table, for what copies tables or the ledger's file."""
    if database.spooled():
        with database.write(exclusive=False):
            pass


def queue_rejudging(session: Session, traces: Sequence[str], step: int = 500) -> None:
    groups = (list(traces[at : at + step]) for at in range(0, len(traces), step))
    rows = ((len(group) * 8, BATCH.dump(Batch(rejudge=group))) for group in groups)
    session.insert("inbox", "size, body", rows)


def backlog(database: Database) -> int:
    """Return about how many events are stored and not yet judged."""
    spooled = database.spooled()  # first: if it moves meanwhile, it is not missed
    with database.read() as session:
        return spooled + int(session.run("SELECT COALESCE(SUM(size), 0) FROM inbox")[0][0])

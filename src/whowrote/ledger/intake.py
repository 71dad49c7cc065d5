"""The way in: one durable append for each batch. Filing and judging come after, in `settle`."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec import Struct

from whowrote.evidence.events import Event, Rejection, Watermark
from whowrote.ledger.blobs import QUICK, Blob
from whowrote.ledger.database import Database, Parcel, Session, retrying
from whowrote.ledger.log.blocks import ReadyBlock, prepare_blocks
from whowrote.rules.assembly import distinct


class Batch(Struct, omit_defaults=True):
    """One row of the inbox.

    It names each part's trace, so that it can be sorted without unpacking.
    """

    blocks: list[ReadyBlock] = []
    traces: dict[str, bytes] = {}  # those that are in no block
    watermarks: list[Watermark] = []
    rejections: list[Rejection] = []
    rejudge: list[str] = []  # traces whose judgement has gone stale


BATCH = Blob(Batch, QUICK)


def pack(items: Iterable[Event | Rejection]) -> Parcel:
    batch, traces = Batch(), defaultdict[str, list[Event]](list)
    for item in items:
        if type(item) is Watermark:
            batch.watermarks.append(item)
        elif type(item) is Rejection:
            batch.rejections.append(item)
        else:
            traces[item.trace].append(item)
    batch.blocks, batch.traces = prepare_blocks((id, distinct(own)) for id, own in traces.items())
    size = len(batch.watermarks) + len(batch.rejections) + sum(map(len, traces.values()))
    return Parcel(size, BATCH.dump(batch))


def append(database: Database, parcels: Sequence[Parcel], *, has_judge: bool = False) -> None:
    """Store parcels durably, or raise `LedgerError`. Storing one twice is harmless."""
    if rows := [parcel for parcel in parcels if parcel.size]:
        retrying(lambda: database.append(rows, has_judge=has_judge))


def unspool(database: Database) -> None:
    """Move all spooled evidence into the inbox table, as is needed before copying a ledger."""
    if database.spooled():
        with database.write(exclusive=False) as session:
            session.unspool()


def queue_rejudging(session: Session, traces: Sequence[str], step: int = 500) -> None:
    groups = (list(traces[at : at + step]) for at in range(0, len(traces), step))
    rows = ((len(group) * 8, BATCH.dump(Batch(rejudge=group))) for group in groups)
    session.insert("inbox", "size, body", rows)


def backlog(database: Database) -> int:
    """Return about how many events are stored and not yet judged."""
    spooled = database.spooled()  # count these first, so that none is missed if it moves meanwhile
    with database.read() as session:
        return spooled + int(session.run("SELECT COALESCE(SUM(size), 0) FROM inbox")[0][0])

"""Keeps each producer's stream, and the items that were rejected."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import sha256

from whowrote.evidence.events import Numbered, Rejection, Watermark
from whowrote.evidence.ids import column, indexed_column
from whowrote.ledger.blobs import Blob
from whowrote.ledger.database import Row, Session
from whowrote.rules.streams import Stream

STREAM = Blob(Stream)
KEPT_BYTES = 1 << 16
DAY_NS = 86_400 * 10**9


def record_streams(
    session: Session, arrived: Sequence[Numbered], rejections: list[Rejection]
) -> None:
    if not arrived and not rejections:
        return
    events = defaultdict[str, list[Numbered]](list)
    for event in arrived:
        events[event.producer].append(event)
    ids = {*events, *(rejection.producer for rejection in rejections if rejection.producer)}
    rows = session.run("SELECT producer, stream FROM producers WHERE producer IN (?*)", [*ids])
    streams = {id: Stream() for id in ids} | {id: STREAM.load(blob) for id, blob in rows}
    for id, own in events.items():
        streams[id].add(own)
    for rejection in rejections:
        if rejection.producer and rejection.seq:
            streams[rejection.producer].reject(rejection.seq)
    session.run("DELETE FROM producers WHERE producer IN (?*)", [id for id, _ in rows])
    session.insert(
        "producers",
        "producer, finished, emitted, stream",
        (
            (id, int(s.final and s.received == s.emitted), s.emitted, STREAM.dump(s))
            for id, s in streams.items()
        ),
    )
    copies = {
        (store, copy) for s in streams.values() for store, cs in s.stores.items() for copy in cs
    }
    session.insert(
        "stores",
        "store, copy",
        ((indexed_column(store), indexed_column(copy)) for store, copy in copies),
    )
    unfiltered = {
        (indexed_column(store), indexed_column(way), event.time // DAY_NS)
        for event in arrived
        if type(event) is Watermark
        for store, way in event.unfiltered.items()
    }
    session.insert("unfiltered_stores", "store, way, day", unfiltered)
    session.insert("rejected", "id, time, producer, reason, payload", _rejected_rows(rejections))


def _rejected_rows(rejections: Iterable[Rejection]) -> Iterable[tuple[object, ...]]:
    for item in rejections:
        id = sha256(item.payload).hexdigest()[:16]  # so that a resend is not counted again
        yield id, time.time_ns(), item.producer, column(item.reason), item.payload[:KEPT_BYTES]


def unfinished_streams(session: Session) -> dict[str, Stream]:
    rows = session.run(
        "SELECT producer, stream FROM producers WHERE finished = 0 ORDER BY producer"
    )
    return {id: STREAM.load(blob) for id, blob in rows}


def copies_of_stores(session: Session, stores: Iterable[str]) -> list[Row]:
    """Return a row for each of these stores and each unwatched place that copies its content."""
    sql = "SELECT store, copy FROM stores WHERE store IN (?*) ORDER BY store, copy"
    return session.run(sql, [indexed_column(store) for store in stores])


def unfiltered_among(session: Session, stores: Iterable[str]) -> list[tuple[str, str, int]]:
    """List the ways in which these stores have been read that a suspension cannot filter.

    Each item has the store, the way, and the start of the last day on which that happened.
    """
    names = {indexed_column(store): store for store in stores}
    sql = "SELECT store, way, MAX(day) FROM unfiltered_stores WHERE store IN (?*) GROUP BY 1, 2"
    return sorted((names[s], way, int(day) * DAY_NS) for s, way, day in session.run(sql, [*names]))

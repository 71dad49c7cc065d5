"""Empties the inbox. Whoever holds the ledger's lock does a share, and commits it whole."""

from collections.abc import Iterator
from itertools import groupby

from whowrote.evidence.events import Event, Numbered, Span, Watermark
from whowrote.ledger.admission import admit
from whowrote.ledger.database import BusyError, Database, Session, read_meta, retrying, write_meta
from whowrote.ledger.filing import Filing
from whowrote.ledger.intake import BATCH, queue_rejudging
from whowrote.ledger.producers import record_streams
from whowrote.settings import Settings

CHUNK_EVENTS = 4000
CHUNK_BYTES = 4 << 20
_LOOK_AHEAD = 1000


def settle(database: Database, settings: Settings, chunks: int | None = None) -> int:
    """File and judge all that was appended before this call, or only so many chunks of it.

    Return how many events that was. Given `chunks`, it leaves the work to anyone who is at it.
    """
    try:
        return retrying(lambda: _settle(database, settings, chunks))
    except BusyError:
        return 0


def _settle(database: Database, settings: Settings, chunks: int | None) -> int:
    done, size, wait = 0, CHUNK_EVENTS, chunks is None
    with database.read() as session:
        last = last_pending(session, settings)
    if last is not None and last < 0:
        with database.write(wait=wait) as session:
            last = _adopt_settings(session, settings)
    while last is not None and chunks != 0:
        with database.write(wait=wait) as session:
            count, reread, is_last = _settle_chunk(session, settings, last, size)
        done += count
        if is_last:
            break
        # A huge trace is read again by each chunk that adds to it. Growing chunks keep that linear.
        size = max(CHUNK_EVENTS, reread)
        chunks = chunks and chunks - 1
    return done


def _fingerprint(settings: Settings) -> str:
    return f"skew={settings.skew} export_delay={settings.export_delay}"


def last_pending(session: Session, settings: Settings) -> int | None:
    """Return None if every judgement is fresh, and -1 if they were made under other settings."""
    if read_meta(session, "judged_under") != _fingerprint(settings):
        return -1
    return session.run("SELECT MAX(id) FROM inbox")[0][0]  # type: ignore[no-any-return]


def _adopt_settings(session: Session, settings: Settings) -> int | None:
    if read_meta(session, "judged_under") != _fingerprint(settings):
        queue_rejudging(session, [trace for (trace,) in session.run("SELECT trace FROM traces")])
        write_meta(session, "judged_under", _fingerprint(settings))
    return last_pending(session, settings)


def _settle_chunk(
    session: Session, settings: Settings, last: int, size: int
) -> tuple[int, int, bool]:
    waiting = session.run(
        "SELECT id, size, length(body) FROM inbox WHERE id <= ? ORDER BY id LIMIT ?",
        last,
        _LOOK_AHEAD,
    )
    ids, count, weight = [], 0, 0
    for id, events, length in waiting:
        if count >= size or weight >= CHUNK_BYTES * size // CHUNK_EVENTS:
            break
        ids.append(id)
        count, weight = count + events, weight + length
    rows = session.run("SELECT body FROM inbox WHERE id IN (?*)", ids)
    batches = [BATCH.load(body) for (body,) in rows]
    arrivals: dict[str, list[Event]] = {}
    streams: dict[str, list[Numbered]] = {}
    for batch in batches:
        for event in batch.events:
            if not isinstance(event, Span):
                streams.setdefault(event.producer, []).append(event)
            if not isinstance(event, Watermark):
                arrivals.setdefault(event.trace, []).append(event)
                continue
            for trace, own in _by_trace(event):
                arrivals.setdefault(trace, []).append(own)
    rejections = [rejection for batch in batches for rejection in batch.rejections]
    if streams or rejections:
        record_streams(session, streams, rejections)
    filing = Filing(session, settings)
    reread = filing.add(admit(session, filing, arrivals)) if arrivals else 0
    filing.rejudge({trace for batch in batches for trace in batch.rejudge})
    session.run("DELETE FROM inbox WHERE id IN (?*)", ids)
    return count, reread, len(ids) == len(waiting) < _LOOK_AHEAD


def _by_trace(mark: Watermark) -> Iterator[tuple[str, Watermark]]:
    """A watermark is filed with each trace that it lists as running, as it restarts its grace."""
    for trace, running in groupby(sorted(mark.running), key=lambda pair: pair[0]):
        yield trace, Watermark(mark.producer, mark.seq, mark.time, running=tuple(running))

"""A trace as it is stored: its evidence, and what was last concluded from other traces."""

from collections.abc import Iterable

from msgspec import Struct

from whowrote.evidence.events import Event
from whowrote.ledger.blobs import HEADER_BYTES, QUICK, Blob, unpacked_size
from whowrote.ledger.database import Session
from whowrote.rules.correlation import Reason


class Join(Struct, array_like=True, gc=False):
    """A read's correlation, with the id and trace of each candidate."""

    reason: Reason
    candidates: list[tuple[str, str]]


class Judgement(Struct, omit_defaults=True, gc=False):
    joins: list[list[Join]] = []  # for each turn, for each of its reads
    breaches: dict[str, str] = {}
    reads: list[tuple[str, int]] = []  # the (record, until) of its rows in `reads`
    texts: list[int] = []  # its rows in `texts`
    awaited: list[tuple[str, str]] = []  # the (record, version) of its rows in `awaited_versions`
    size: int = 0  # the bytes that its evidence unpacks to; 0 in format 1
    sessions: dict[str, int] = {}  # the session and until of its rows in `sessions`
    older: list[tuple[str, int]] = []  # the (record, ended) of its rows in `older_reads`


class StoredTrace(Struct, gc=False):
    events: list[Event]
    judgement: Judgement


EVIDENCE: Blob[list[Event]] = Blob(list[Event])
JUDGEMENT = Blob(Judgement, QUICK)
_LONG_BYTES = 1 << 20
_USUAL_RATIO = 4  # of unpacked to stored bytes, for a long trace from format 1


class Packed(list[Event]):
    """Distinct events, with the stored form that they came from. Change neither."""

    __slots__ = ("blob",)

    def __init__(self, blob: bytes) -> None:
        super().__init__(EVIDENCE.load(blob))
        self.blob = blob


def stored_form(events: list[Event]) -> bytes:
    return events.blob if isinstance(events, Packed) else EVIDENCE.dump(events)


def stored_among(session: Session, ids: Iterable[str]) -> set[str]:
    return {id for (id,) in session.run("SELECT trace FROM traces WHERE trace IN (?*)", [*ids])}


def stored_sizes(session: Session, ids: Iterable[str]) -> dict[str, int]:
    """Return how many bytes the evidence of each stored trace unpacks to, without loading it."""
    # SQLite reads a whole value to give a part of it. So a long one states its size in `judgement`.
    rows = session.run(
        "SELECT trace, length(evidence), CASE WHEN length(evidence) <= ?"
        f" THEN substr(evidence, 1, {HEADER_BYTES}) ELSE judgement END"
        " FROM traces WHERE trace IN (?*)",
        _LONG_BYTES,
        [*ids],
    )
    return {
        trace: unpacked_size(known)
        if length <= _LONG_BYTES
        else JUDGEMENT.load(known).size or _USUAL_RATIO * length
        for trace, length, known in rows
    }


def load_judgements(session: Session, ids: Iterable[str]) -> dict[str, Judgement]:
    rows = session.run("SELECT trace, judgement FROM traces WHERE trace IN (?*)", [*ids])
    return {trace: JUDGEMENT.load(judgement) for trace, judgement in rows}


def load_traces(session: Session, ids: Iterable[str]) -> dict[str, StoredTrace]:
    rows = session.run("SELECT trace, evidence, judgement FROM traces WHERE trace IN (?*)", [*ids])
    return {
        trace: StoredTrace(EVIDENCE.load(evidence), JUDGEMENT.load(judgement))
        for trace, evidence, judgement in rows
    }

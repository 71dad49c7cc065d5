"""Sorts the batches of a chunk by trace, without unpacking their events."""

from collections.abc import Iterator
from itertools import chain, groupby

from whowrote.evidence.events import Rejection, Watermark
from whowrote.ledger.intake import Batch
from whowrote.ledger.log.blocks import EVIDENCE


class Waiting:
    def __init__(self) -> None:
        self.watermarks: list[Watermark] = []
        self.rejections: list[Rejection] = []
        self.rejudge: set[str] = set()
        self.parts: dict[str, list[bytes]] = {}

    def add(self, batch: Batch) -> None:
        self.watermarks += batch.watermarks
        self.rejections += batch.rejections
        self.rejudge.update(batch.rejudge)
        for trace, blob in chain(batch.traces.items(), *map(_by_trace, batch.watermarks)):
            # In order of their last parts, as a turn writes late and its readers come after it.
            self.parts[trace] = parts = self.parts.pop(trace, [])
            parts.append(blob)


def _by_trace(mark: Watermark) -> Iterator[tuple[str, bytes]]:
    """A watermark is filed with each trace that it lists as running, as it restarts its grace."""
    for trace, running in groupby(sorted(mark.running), key=lambda pair: pair[0]):
        own = Watermark(mark.producer, mark.seq, mark.time, running=tuple(running))
        yield trace, EVIDENCE.dump([own])

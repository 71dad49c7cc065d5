"""Sorts the batches of a chunk by trace, and unpacks only a few traces at a time."""

from collections.abc import Iterator
from itertools import chain, groupby

from whowrote.evidence.events import Event, Numbered, Rejection, Span, Watermark
from whowrote.ledger.intake import Batch
from whowrote.ledger.traces import EVIDENCE, Packed

#: Each group loads the recent history of its records, so a busy record makes small ones dear.
GROUP_EVENTS, GROUP_BYTES = 4000, 1 << 19


class Waiting:
    def __init__(self) -> None:
        self.watermarks: list[Watermark] = []
        self.rejections: list[Rejection] = []
        self.rejudge: set[str] = set()
        self._parts: dict[str, list[bytes]] = {}

    def add(self, batch: Batch) -> None:
        self.watermarks += batch.watermarks
        self.rejections += batch.rejections
        self.rejudge.update(batch.rejudge)
        for trace, blob in chain(batch.traces.items(), *map(_by_trace, batch.watermarks)):
            # In order of their last parts, as a turn writes late and its readers come after it.
            self._parts[trace] = parts = self._parts.pop(trace, [])
            parts.append(blob)

    def groups(self) -> Iterator[tuple[dict[str, list[Event]], list[Numbered]]]:
        """Yield the events of some traces, and which of them are steps of a producer's stream."""
        traces: dict[str, list[Event]] = {}
        events: list[Event] = []
        size = 0
        for count, (trace, blobs) in enumerate(self._parts.items(), 1):
            parts = list(map(Packed, blobs))
            traces[trace] = parts[0] if len(parts) == 1 else [*chain(*parts)]
            events += traces[trace]
            size += sum(map(len, blobs))
            if len(events) >= GROUP_EVENTS or size >= GROUP_BYTES or count == len(self._parts):
                yield (
                    traces,
                    [e for e in events if type(e) is not Span and type(e) is not Watermark],
                )
                traces, events, size = {}, [], 0


def _by_trace(mark: Watermark) -> Iterator[tuple[str, bytes]]:
    """A watermark is filed with each trace that it lists as running, as it restarts its grace."""
    for trace, running in groupby(sorted(mark.running), key=lambda pair: pair[0]):
        own = Watermark(mark.producer, mark.seq, mark.time, running=tuple(running))
        yield trace, EVIDENCE.dump([own])

"""A producer's stream: what of it has arrived, and how far it is known to reach."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from whowrote.evidence.events import Numbered, Watermark
from whowrote.rules.causes import FindingCause, cause


class Run(NamedTuple):
    """Consecutive events that have arrived, with the times of the first and the last."""

    first: int
    last: int
    began: int
    ended: int


class Hole(NamedTuple):
    first: int
    last: int
    began: int  # the lost events lie between these two times
    ended: int


def lost_in(producer: str, hole: Hole) -> FindingCause:
    return cause("stream-lost", hole.first, hole.last, producer)


class Stream(Struct, omit_defaults=True):
    runs: list[Run] = []
    rejected: list[int] = []
    final: bool = False
    stores: dict[str, list[str]] = {}
    withholds: bool = False

    def add(self, events: Iterable[Numbered]) -> None:
        times: dict[int, int] = {}
        for event in events:
            if times.setdefault(event.seq, event.time) < event.time:
                times[event.seq] = event.time  # of two that conflict, always the later
            if type(event) is Watermark:
                self.final |= event.final
                self.withholds |= event.withholds
                for store, copies in event.stores.items():
                    self.stores[store] = sorted({*self.stores.get(store, ()), *copies})
        starts = [seq for seq in times if seq - 1 not in times]
        ends = [seq for seq in times if seq + 1 not in times]
        arrived = zip(sorted(starts), sorted(ends), strict=True)
        runs = [*self.runs, *(Run(a, b, times[a], times[b]) for a, b in arrived)]
        self.runs = []
        for run in sorted(runs):
            if not self.runs or run.first > self.runs[-1].last + 1:
                self.runs.append(run)
            else:
                old = self.runs[-1]
                began = max(old.began, run.began) if run.first == old.first else old.began
                last, ended = max((old.last, old.ended), (run.last, run.ended))
                self.runs[-1] = Run(old.first, last, began, ended)

    def reject(self, seq: int) -> None:
        self.rejected = sorted({*self.rejected, seq})

    @property
    def holes(self) -> list[Hole]:
        return [
            Hole(before.last + 1, run.first - 1, before.ended, run.began)
            for before, run in pairwise([Run(0, 0, 0, 0), *self.runs])
            if run.first > before.last + 1
        ]

    @property
    def newest(self) -> int:
        """The time of the stream's newest event, which acts as a watermark for earlier ones."""
        return self.runs[-1].ended if self.runs else 0

    @property
    def emitted(self) -> int:
        return max([self.runs[-1].last if self.runs else 0, *self.rejected[-1:]])

    @property
    def received(self) -> int:
        return sum(run.last - run.first + 1 for run in self.runs)

    @property
    def still_rejected(self) -> int:
        return sum(not any(r.first <= seq <= r.last for r in self.runs) for seq in self.rejected)

    def is_silent(self, now: int, silence: int) -> bool:
        return not self.final and now - self.newest > silence

    def may_touch(self, stores: Iterable[str]) -> bool:
        """Say whether the producer may use any of these stores.

        The answer is yes until a watermark has listed the producer's stores.
        """
        return not self.stores or any(store in self.stores for store in stores)

"""Lays out counts over time as stacked bars.

Horizontal positions are in percent, to fit any width.
"""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

from whowrote.queries.results import Period

HEIGHT = 132
FEWEST_SLOTS = 16
THINNEST = 3  # one quarantined turn among a million must still show
_LABELS = 4


class Segment(NamedTuple):
    name: str
    amount: int
    y: float
    height: float


class Bar(NamedTuple):
    x: float
    began: datetime
    ended: datetime
    segments: list[Segment]


class Chart(NamedTuple):
    bars: list[Bar]
    width: float  # of one slot
    top: int
    labels: list[tuple[float, str]]
    step: timedelta
    totals: dict[str, int]
    height: int = HEIGHT


def chart(periods: Sequence[Period], of: Literal["turns", "reads"]) -> Chart:
    step = timedelta(seconds=periods[0].seconds)
    slots = max(len(periods), FEWEST_SLOTS)
    empty, width = slots - len(periods), 100 / slots
    counts: list[dict[str, int]] = [getattr(period, of) for period in periods]
    top = _round_up(max(sum(each.values()) for each in counts))
    last = step - timedelta(microseconds=1)
    bars = [
        Bar(round(slot * width, 3), period.began, period.began + last, _stack(each, top))
        for slot, (period, each) in enumerate(zip(periods, counts, strict=True), empty)
        if any(each.values())
    ]
    form = _time_format(periods[0].began - empty * step, step, slots)
    labels = [
        (round((slot + 0.5) * width, 3), f"{periods[0].began + (slot - empty) * step:{form}}")
        for slot in (slots * (2 * n + 1) // (2 * _LABELS) for n in range(_LABELS))
    ]
    totals = {name: sum(each[name] for each in counts) for name in counts[0]}
    return Chart(bars, round(width, 3), top, labels, step, totals)


def _stack(counts: dict[str, int], top: int) -> list[Segment]:
    segments, y = [], float(HEIGHT)
    for name, count in counts.items():
        if count:
            height = round(max(count / top * HEIGHT, THINNEST), 1)
            y = round(y - height, 1)
            segments.append(Segment(name, count, y, height))
    return segments


def _round_up(count: int) -> int:
    """Round a count up to 2, 4, 6, 8 or 10 times a power of ten, so that its half is whole."""
    power: int = 10 ** (len(str(max(count - 1, 0))) - 1)
    return next(n * power for n in (2, 4, 6, 8, 10) if n * power >= count)


def _time_format(first: datetime, step: timedelta, slots: int) -> str:
    if step < timedelta(minutes=1):
        return "%H:%M:%S"
    if step * slots <= timedelta(hours=25):
        return "%H:%M"
    if step >= timedelta(days=28):
        return "%Y" if step >= timedelta(days=365) else "%b %Y"
    if first.year != datetime.now(UTC).year or (first + step * slots).year != first.year:
        return "%Y-%m-%d"
    return "%b %d %H:%M" if step < timedelta(hours=6) else "%b %d"

"""Proves the order of two operations, by one clock, a ticket, or a gap larger than the skew."""

from msgspec import Struct

#: The end of an attempt whose outcome is unknown: it may take effect at any later time.
NEVER = (1 << 63) - 1


class Interval(Struct, gc=False):
    """When an operation ran, by its host's clock. A producer's stream is in its clock's order."""

    host: str
    began: int
    ended: int
    after: str  # "host=time ...": hand-offs that it follows. Text, as it is stored in a column


def handed_off(after: str) -> dict[str, int]:
    return {host: int(time) for host, _, time in (pair.partition("=") for pair in after.split())}


def follow(after: str, host: str, time: int) -> str:
    """Add a hand-off to `Interval.after`."""
    return follow_both(after, f"{host}={time}")


def follow_both(one: str, other: str) -> str:
    """Merge two lists of hand-offs, keeping the latest time for each host.

    Each list is a string of `host=time` pairs, as in `Interval.after`.
    """
    latest = dict(sorted([*handed_off(one).items(), *handed_off(other).items()]))
    return " ".join(f"{host}={time}" for host, time in latest.items())


def horizon(operation: Interval, host: str, skew: int) -> int:
    """Return a time on `host`'s clock: whatever ended before it surely precedes the operation."""
    if host == operation.host:
        return operation.began
    if operation.after:
        return max(operation.began - skew, handed_off(operation.after).get(host, 0))
    return operation.began - skew


def precedes(first: Interval, second: Interval, skew: int) -> bool:
    if first.host == second.host:
        return first.ended < second.began
    if first.after and second.ended < handed_off(first.after).get(second.host, 0):
        return False  # a ticket proves the opposite, whatever the clocks say
    return first.ended < horizon(second, first.host, skew)


def latest_time(operation: Interval) -> int:
    """Return the latest time, on any clock, that the operation is known to have reached."""
    if not operation.after:
        return operation.ended
    return max(operation.ended, *handed_off(operation.after).values())

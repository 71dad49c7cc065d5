"""Tells a turn whose process has died from one that is only unfinished."""

from collections.abc import Sequence

from whowrote.queries.gaps import Coverage
from whowrote.queries.results import Finding, Gap, moment
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.facts import BranchFacts

FIX = (
    "Find out why the process ended, such as a kill or a lack of memory, and check the records "
    "that the turn was writing. If it cannot come back, accept this with `whowrote ack`."
)


def name_dead_processes(
    snapshot: Snapshot, coverage: Coverage, findings: Sequence[Finding]
) -> None:
    """Reword the findings of unfinished turns whose process has died.

    A turn's own evidence cannot show that.
    """
    unfinished = [each for each in findings if each.rule == "incomplete-turn" and each.trace_id]
    snapshot.load(each.trace_id or "" for each in unfinished)
    for finding in unfinished:
        if news := _death_of(snapshot, coverage, finding):
            finding.message, finding.fix = f"{news} {finding.message}", FIX


def mark_dead_turns(snapshot: Snapshot, coverage: Coverage, gaps: Sequence[Gap]) -> None:
    """Mark the gaps of turns whose process has died as never closing, and say so in each.

    This applies even if the turn's grace period is not over.
    """
    for gap in (each for each in gaps if each.may_close and each.trace_id):
        if news := _death_of(snapshot, coverage, gap):
            gap.message, gap.may_close = f"{gap.message} {news}", False


def _death_of(snapshot: Snapshot, coverage: Coverage, about: Finding | Gap) -> str | None:
    """Describe the death of a process inside the turn that a finding or a gap names."""
    turns = (j for j in snapshot.turns(about.trace_id or "") if j.turn.id == about.turn)
    branches = (branch for judged in turns for branch in judged.turn.branches.values())
    return min(filter(None, (_death_in(coverage, branch) for branch in branches)), default=None)


def _death_in(coverage: Coverage, branch: BranchFacts) -> str | None:
    if branch.count is not None or not branch.producer:
        return None
    when = f"{moment(branch.ended):%Y-%m-%d %H:%M:%S} UTC"
    where = f"inside this turn: producer {branch.producer}, last heard in it at {when}."
    # A producer that ended with nothing missing has no stream.
    stream = coverage.streams.get(branch.producer)
    if stream is None or stream.final:
        is_lost = stream is not None and any(hole.ended > branch.ended for hole in stream.holes)
        return None if is_lost else f"The process died {where}"
    if coverage.is_silent(branch.producer, stream):
        return f"The process died, or was cut off, {where}"
    return None

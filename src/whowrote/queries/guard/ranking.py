"""Ranks judged traces in batches, apart from ingest: finds their suspects and later findings.

The work is done on a snapshot. Only its result is written under the ledger's lock.
"""

import gc
import logging
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from whowrote.errors import LedgerError
from whowrote.ledger.database import Database, retrying
from whowrote.ledger.guard import unranked
from whowrote.ledger.indexes.traces import stored_sizes
from whowrote.queries.gc_pause import in_bulk
from whowrote.queries.guard.survey import Survey
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.copies import original_of
from whowrote.rules.order import NEVER
from whowrote.rules.statements import forget_texts
from whowrote.settings import Settings

SHARE_TRACES = 250
#: Ranking takes about ten times the size of a group's evidence in memory.
GROUP_BYTES = 768 << 10
_KEPT_TEXTS = 300
#: Ranking this many traces takes long enough to deserve a message.
_MANY_TRACES = 20_000

log = logging.getLogger("whowrote")


class RankingProgress(NamedTuple):
    is_last: bool  # the queue held no more when the share was read
    last_queued: int  # the last row that it added to the queue, for traces to rank again; or 0


def rank_waiting(database: Database, settings: Settings, most: float = math.inf) -> bool:
    """Rank the traces that are waiting now, and return whether all of them were ranked.

    If more than `most` traces are waiting, none is ranked.
    """
    with database.read() as session:
        last, count = unranked.last_id(session), unranked.count(session)
    if count > most:
        return False
    if count > _MANY_TRACES:
        log.warning("Ranking %s traces first. This is done only once.", f"{count:,}")
    # To follow the traces that it queues again, it must also take those that arrive meanwhile.
    is_done, shares_left = not count, 2 * most / SHARE_TRACES
    while not is_done and shares_left > 0:
        shares_left -= 1
        ranked = rank_share(database, settings, last)
        is_done, last = ranked.is_last and not ranked.last_queued, max(last, ranked.last_queued)
    return is_done


def rank_share(
    database: Database, settings: Settings, last: int = NEVER, *, is_frugal: bool = False
) -> RankingProgress:
    """Rank the traces that have waited longest, unless all were queued after the row `last`.

    Ranking a trace twice does no harm, so several processes may do this at once. With `is_frugal`,
    garbage is collected after each group, which would be slow in a process with many other objects.
    """
    with database.read() as session:
        share = unranked.next_share(session, SHARE_TRACES)
        if not share.ids or share.ids[0] > last:
            return RankingProgress(True, 0)
        sizes, is_shuffled = stored_sizes(session, share.traces), unranked.is_shuffled(session)
    if is_shuffled:
        with database.write() as session:
            unranked.queue_all(session)
            return RankingProgress(False, unranked.last_id(session))
    groups = _groups({trace: sizes[trace] for trace in share.traces if trace in sizes})
    rank = partial(_rank_group, database, settings, share)
    queued = []
    for group in groups:
        queued.append(retrying(partial(rank, group, group is groups[-1])))
        if is_frugal:
            if forget_texts(_KEPT_TEXTS):
                original_of.cache_clear()
            gc.collect()  # a survey's objects refer to one another
    return RankingProgress(share.ids[-1] >= min(last, share.last), max(queued))


def _rank_group(
    database: Database, settings: Settings, share: unranked.Share, traces: list[str], is_last: bool
) -> int:
    """Rank some traces of a share. Return the id of the last row that this queued, or 0."""
    with in_bulk(), database.read() as session:
        later = [] if is_last else share.traces[share.traces.index(traces[-1]) + 1 :]
        others_since = unranked.others_since(session, share, later)
        surveys = [*_surveys(Snapshot(session, settings, {}), traces, others_since)]
    with database.write() as session:
        if not unranked.is_waiting(session, share):
            return 0
        current, before = unranked.unchanged(session, share, traces), unranked.last_id(session)
        for survey in surveys if current else ():
            survey.save(database, session, current)
        failures = current.difference(*(survey.traces for survey in surveys))
        unranked.note_failures(session, current, sorted(failures))
        after = unranked.last_id(session)
        if is_last:
            unranked.remove(session, share)
    return after if after > before else 0


def _groups(sizes: dict[str, int]) -> list[list[str]]:
    """Split traces so that those in memory at once are small, unless one alone is large."""
    groups, weight = [list[str]()], 0
    for trace, size in sizes.items():
        if groups[-1] and weight + size > GROUP_BYTES:
            groups.append([])
            weight = 0
        groups[-1].append(trace)
        weight += size
    return groups


def _surveys(snapshot: Snapshot, traces: Sequence[str], others_since: int) -> Iterator[Survey]:
    """Find some traces' suspects. On an error, halve the group until the bad trace is alone."""
    try:
        yield Survey(snapshot.fresh(), traces, others_since)
    except LedgerError:
        raise
    except Exception as error:
        if len(traces) <= 1:  # the error's own message may quote a memory
            log.error("Trace %s cannot be ranked: %s.", "".join(traces), type(error).__name__)
            return
        for half in traces[: len(traces) // 2], traces[len(traces) // 2 :]:
            yield from _surveys(snapshot, half, 0)

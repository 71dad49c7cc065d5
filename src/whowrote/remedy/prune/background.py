"""Prunes in the background, for as long as a collector runs."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from whowrote.ledger.opening import connect
from whowrote.queries.api import Ledger
from whowrote.remedy.prune.pruning import Pruner
from whowrote.settings import Settings

RUNS_PER_PERIOD = 24
FIRST_SECONDS, LEAST_SECONDS, MOST_SECONDS = 60.0, 1.0, 86_400.0


@contextmanager
def retaining(settings: Settings, age: timedelta, report: Callable[..., None]) -> Iterator[None]:
    """Prune in a thread during the block. `report` takes a message, a logging level and fields."""
    stop = threading.Event()
    interval = min(max(age.total_seconds() / RUNS_PER_PERIOD, LEAST_SECONDS), MOST_SECONDS)

    def keep_pruning() -> None:
        pause = min(interval, FIRST_SECONDS)  # or a daily restart would put it off for ever
        while not stop.wait(pause):
            try:
                with Ledger(connect(settings.ledger_url, create=False), settings) as ledger:
                    result = Pruner(ledger, age, stop=stop).run()
            except Exception as error:  # the next run starts over, whatever went wrong
                report("pruning failed", logging.ERROR, cause=str(error))
                pause = min(interval, 10 * FIRST_SECONDS)
            else:
                if result.removed:
                    report("pruned", logging.INFO, removed=result.removed, kept=result.kept)
                pause = interval

    thread = threading.Thread(target=keep_pruning, name="whowrote-retention", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(5.0)

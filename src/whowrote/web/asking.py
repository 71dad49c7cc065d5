"""Runs queries for requests: a few at a time, off the event loop, and each with a deadline."""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from whowrote.errors import DeadlineError
from whowrote.ledger.database import Database, deadline
from whowrote.queries.api import Ledger
from whowrote.runtime import catch_up_locally
from whowrote.settings import Settings

T = TypeVar("T")

#: Queries share the interpreter with ingest. Two let a quick one pass a slow one.
AT_ONCE = 2
PAGE_SECONDS, API_SECONDS = 10.0, 60.0


class Asker:
    """Runs queries in its own threads, so that they never take one that ingest is waiting for."""

    def __init__(
        self, database: Database, settings: Settings, settle: Callable[[], None] | None
    ) -> None:
        self._database, self._settings, self._settle = database, settings, settle
        self._catch_up = catch_up_locally(settings, database)
        self._threads = ThreadPoolExecutor(AT_ONCE, "whowrote-query")

    async def run(
        self, work: Callable[[Ledger], T], seconds: float, copied: Mapping[str, int] | None = None
    ) -> T:
        """Run a query with a deadline.

        Time in the queue counts, so a backlog of requests clears fast.
        """
        limit = time.monotonic() + seconds

        def catch_up() -> dict[str, int]:
            return {**(copied or {}), **self._catch_up()}

        def bounded() -> T:
            if time.monotonic() > limit:
                raise DeadlineError("The server is busy with other queries. Try again shortly.")
            deadline.set(limit)
            return work(Ledger(self._database, self._settings, catch_up, self._settle))

        return await asyncio.get_running_loop().run_in_executor(self._threads, bounded)

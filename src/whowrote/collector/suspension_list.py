"""The list of suspensions, for agents that ask for it every second."""

import asyncio
import math
import time

import msgspec

from whowrote.evidence.suspensions import SuspensionList
from whowrote.ledger.database import Database
from whowrote.ledger.guard.suspensions import list_unless

_FRESH_SECONDS = 0.2


class ServedList:
    """A cache of the list, so that the ledger is asked at most five times a second."""

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, asyncio.Lock()
        self._version, self._body = "", msgspec.json.encode(SuspensionList())
        self._fresh_until = -math.inf

    async def unless(self, version: str) -> bytes | None:
        """Return the list as JSON, or None if it still has that version."""
        async with self._lock:
            if (now := time.monotonic()) > self._fresh_until:
                await asyncio.to_thread(self._refresh)
                self._fresh_until = now + _FRESH_SECONDS
        return None if version == self._version else self._body

    def _refresh(self) -> None:
        if (listed := list_unless(self._database, self._version)) is not None:
            self._version, self._body = listed.version, msgspec.json.encode(listed)

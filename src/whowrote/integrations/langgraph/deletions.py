"""A store does not say whether a deletion removed anything, so the record is looked up first."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langgraph.store.base import GetOp, PutOp

from whowrote.integrations.common.changes import ExpectedChange
from whowrote.integrations.common.steps import Steps


def note_absent(
    doomed: Sequence[tuple[PutOp, ExpectedChange]], batch: Callable[[Any], Any]
) -> Steps[None]:
    """Mark the deletions of records that do not exist. They are still sent to the store."""
    try:
        items = yield batch([GetOp(op.namespace, str(op.key), False) for op, _ in doomed])
    except Exception:  # our lookup must not fail the caller's call
        return
    for (_, change), item in zip(doomed, items, strict=True):
        change.is_idle = change.is_idle or item is None


class Deletions(dict[tuple[object, ...], asyncio.Event]):
    """The asynchronous deletions that are running, by event loop and record.

    The lookup delays a deletion. A put that was called after it must not overtake it, or the
    deletion would remove the new value.
    """

    @contextmanager
    def making(self, namespace: object, key: object) -> Iterator[None]:
        record, done = _record(namespace, key), asyncio.Event()
        self[record] = done
        try:
            yield
        finally:
            done.set()
            if self.get(record) is done:
                del self[record]

    async def wait_for(self, namespace: object, key: object) -> None:
        if done := self.get(_record(namespace, key)):
            await done.wait()


def _record(namespace: object, key: object) -> tuple[object, ...]:
    return asyncio.get_running_loop(), repr(namespace), str(key)

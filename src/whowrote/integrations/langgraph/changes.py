"""The writes of one call to a store, and what a failure of that call says about each."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from langgraph.store.base import GetOp, InvalidNamespaceError, PutOp

from whowrote.evidence.content import canonical
from whowrote.integrations.langgraph.backends import Backend
from whowrote.integrations.proxy import Steps, together
from whowrote.sdk.failures import state_after
from whowrote.sdk.writes import Attempt

Writes = Sequence[tuple[PutOp, Attempt]]


def apply(
    writes: Writes, call: Callable[[], Any], batch: Callable[[Any], Any], backend: Backend
) -> Steps[Any]:
    with together([attempt for _, attempt in writes]):
        try:
            return (yield call())
        except (InvalidNamespaceError, NotImplementedError):
            raise
        except Exception as error:
            if writes and state_after(error) == "aborted":
                yield from _read_back(writes, batch, backend)
            raise
        finally:
            if len(writes) > 1:
                _mark_superseded([attempt for _, attempt in writes])


def _read_back(writes: Writes, batch: Callable[[Any], Any], backend: Backend) -> Steps[None]:
    """An error does not prove that nothing was stored.

    SQLite commits the first half of a failed batch, and an async store batches the writes of
    different callers. A record that is as its write would leave it may have been so already.
    """
    try:
        items = yield batch([GetOp(op.namespace, str(op.key), False) for op, _ in writes])
    except Exception:
        if len(writes) > 1:
            for _, attempt in writes:
                attempt.state = "in-doubt"
        return
    for (op, attempt), item in zip(writes, items, strict=True):
        meant = None if op.value is None else backend.as_stored(op.value)
        with suppress(Exception):  # a value with no canonical form was not stored as JSON
            if canonical(item and item.value) == canonical(meant):
                attempt.state = "in-doubt"


def _mark_superseded(attempts: Sequence[Attempt]) -> None:
    """A batch applies only its last write to a record."""
    last = {(one.intent.namespace, one.intent.key): one for one in attempts}
    for attempt in attempts:
        if last[attempt.intent.namespace, attempt.intent.key] is not attempt:
            attempt.state = "no-effect"

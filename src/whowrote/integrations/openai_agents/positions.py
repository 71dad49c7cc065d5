"""Finds the positions of a session's items, which it does not report. This records nothing."""

import inspect
from collections.abc import Sequence
from types import CoroutineType
from typing import Any

from whowrote.integrations.openai_agents.bookmarks import Bookmarks
from whowrote.integrations.openai_agents.history import NumberedItem, entries_of
from whowrote.sdk.process import process
from whowrote.sdk.turns import current_turn

Options = dict[str, Any]

EVERYTHING = 2**31 - 1  # with no limit at all, a session applies its default one
TAIL = 8
_PASSED_ON = "wrapper", "branch_id"

_bookmarks = Bookmarks()


def digest(encoded: bytes) -> str:
    return process.producer().capture.digest(encoded)


def namespace_of(session: Any, branch: str | None = None) -> str:
    branch = branch or getattr(session, "_current_branch_id", "main")
    return str(session.session_id) if branch == "main" else f"{session.session_id}@{branch}"


async def result_of(result: Any) -> Any:
    """Await a result if it is awaitable, since a session's methods may be plain functions."""
    is_awaitable = type(result) is CoroutineType or inspect.isawaitable(result)
    return await result if is_awaitable else result


class ItemPositions:
    """Reads a session without recording. `options` are those of the call that is being recorded."""

    def __init__(self, session: Any) -> None:
        self._session, self._get_items = session, session.get_items
        # Another author's session may trim or summarise as it adds, and hide items by default.
        methods = session.get_items, session.add_items
        self.is_plain = all(method.__module__.startswith("agents.") for method in methods)
        self._tail: tuple[object, list[NumberedItem]] = None, []

    async def _items(self, limit: int, options: Options) -> Any:
        chosen = options and {name: options[name] for name in _PASSED_ON if name in options}
        return await result_of(self._get_items(limit=limit, **chosen))

    async def history(self, **options: Any) -> list[NumberedItem]:
        return entries_of(await self._items(EVERYTHING, options), digest)

    async def newest(self, count: int, options: Options) -> list[NumberedItem]:
        """Return at least the last `count` entries. The whole history is read to number them."""
        namespace = namespace_of(self._session, options.get("branch_id"))
        items = list(await self._items(EVERYTHING, options))
        return _bookmarks.newest(namespace, items, max(count, TAIL), digest)

    def _scope(self) -> object:
        """Return the scope in which a cached tail is valid.

        That is one turn, as an undo may run between turns.
        """
        turn = current_turn()
        return turn and (turn.branch.id, namespace_of(self._session))

    def keep_tail(self, entries: Sequence[NumberedItem]) -> None:
        self._tail = self._scope(), list(entries[-TAIL:])

    async def ending(self, options: Options) -> list[NumberedItem]:
        """Return the history's last entries, from the cache if they are still its last."""
        (scope, tail), self._tail = self._tail, (None, [])
        if self.is_plain and tail and scope and scope == self._scope():
            is_whole = not tail[0].before
            # In a tail of repeats, what another process has added would not show.
            is_telling = is_whole or len({entry.digest for entry in tail}) > len(tail) / 2
            expected = [entry.item for entry in tail]
            if is_telling and await self._items(len(tail) + is_whole, options) == expected:
                return tail
        return await (self.newest(TAIL, options) if self.is_plain else self.history(**options))

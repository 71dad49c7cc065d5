"""Watches a session in place.

The runner and the compactor test a session's exact type, so a proxy would turn off their atomic
replacement.
"""

import dataclasses
import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from typing import Any

from agents.memory.session import _current_history_window
from agents.memory.session_settings import resolve_session_limit

from whowrote.integrations.common.attempts import mark
from whowrote.integrations.openai_agents.history import (
    NumberedItem,
    ends_with,
    entries_of,
    in_place_of,
)
from whowrote.integrations.openai_agents.order import Order
from whowrote.integrations.openai_agents.positions import (
    ItemPositions,
    Options,
    digest,
    namespace_of,
    result_of,
)
from whowrote.integrations.openai_agents.transcript import Transcript
from whowrote.sdk.memory import Memory
from whowrote.sdk.reads import Reading
from whowrote.sdk.turns import current_turn

Method = Callable[..., Awaitable[Any]]

#: Each method of a session that reads or writes items, and the `SessionRecorder`'s method for it.
RECORDED = {
    "get_items": "_get",
    "add_items": "_add",
    "pop_item": "_pop",
    "_pop_item_with_validation": "_pop",
    "clear_session": "_clear",
    "delete_branch": "_delete_branch",
    "_get_compaction_snapshot": "_snapshot",
    "find_turns_by_content": "_excerpts",
    "get_conversation_turns": "_excerpts",
}


def _without_suspended(reading: Reading, namespace: str, items: list[Any]) -> list[Any]:
    """Filter items whose positions in the history are not known."""
    if not reading.may_withhold(namespace):
        return items
    pairs = ((item, reading.allowed(namespace, None, item)) for item in items)
    return [item if given is item else in_place_of(item, given) for item, given in pairs]


class SessionRecorder:
    """Stands between a session and its own methods."""

    def __init__(self, session: Any, memory: Memory) -> None:
        self.session, self.memory = session, memory
        self._positions, self._order = ItemPositions(session), Order(memory.name)
        self._parameters = tuple(inspect.signature(session.get_items).parameters)

    def install(self) -> None:
        for name, record in RECORDED.items():
            if method := getattr(self.session, name, None):
                vars(self.session)[name] = self.around(method, getattr(self, record))

    def around(self, method: Method, record: Method) -> Method:
        @functools.wraps(method)  # the runner looks for a `wrapper` parameter
        async def recorded(*args: Any, **kwargs: Any) -> Any:
            window = _current_history_window.get()
            if window is not None and window.reader is recorded:
                window.reader = method
            return await self._order.run(
                str(self.session.session_id),
                lambda: record(method, *args, **kwargs),
                lambda: result_of(method(*args, **kwargs)),
            )

        return recorded

    def _transcript(self, branch: str | None = None) -> Transcript:
        return Transcript(self.memory, namespace_of(self.session, branch))

    def _joined(self, branch: str | None = None) -> Transcript:
        """Return the transcript, and record that the open turn takes part in its session."""
        namespace = namespace_of(self.session, branch)
        if turn := current_turn():
            turn.in_session(self.memory.name, namespace)
        return Transcript(self.memory, namespace)

    async def _get(self, get: Method, *args: Any, **kwargs: Any) -> Any:
        options = dict(zip(self._parameters, args, strict=False), **kwargs)
        reading, transcript = self.memory.read(), self._joined(options.get("branch_id"))
        items = await result_of(get(*args, **kwargs))
        if not items:
            return items
        settings = getattr(self.session, "session_settings", None)
        limit = resolve_session_limit(options.pop("limit", None), settings)
        is_whole = self._positions.is_plain if limit is None else len(items) < limit
        entries = (
            entries_of(items, digest)
            if is_whole
            else await self._positions.newest(len(items), options)
        )
        if is_whole or ends_with(entries, items):
            if replacements := transcript.serve(reading, entries[-len(items) :]):
                items = [replacements.get(at, item) for at, item in enumerate(items)]
        else:
            reading.saw(transcript.namespace)
            items = _without_suspended(reading, transcript.namespace, items)
        if not options.get("branch_id"):
            self._positions.keep_tail(entries)
        return items

    async def _excerpts(self, read: Method, *args: Any, **kwargs: Any) -> Any:
        """Record a read that returns parts of items, without saying which items."""
        reading = self.memory.read()
        if result := await read(*args, **kwargs):
            reading.saw(namespace := namespace_of(self.session))
            if reading.may_withhold(namespace):
                return [one for one in result if reading.allowed(namespace, None, one) is one]
        return result

    async def _add(self, add: Method, items: Any, *args: Any, **options: Any) -> Any:
        if not items:
            return await result_of(add(items, *args, **options))
        items = items if isinstance(items, Sequence) else list(items)
        transcript = self._joined()
        ending = await self._positions.ending(options)
        added = entries_of(items, digest, ending)
        result = await transcript.add(added, lambda: result_of(add(items, *args, **options)))
        if self._positions.is_plain:
            self._positions.keep_tail(ending + added)
        else:
            await self._notice_loss(ending + added, len(ending), options)
        return result

    async def _notice_loss(self, expected: list[NumberedItem], old: int, options: Options) -> None:
        """Record, after the fact, a session that dropped or rewrote items of its own accord."""
        found = await self._positions.history(**options)
        is_shorter = len(found) < len(expected)
        if is_shorter or (old and found[old - 1].version != expected[old - 1].version):
            with self._transcript().rewriting(expected, found, is_past=True):
                pass

    async def _pop(self, pop: Method, *args: Any, **kwargs: Any) -> Any:
        transcript, reading = self._transcript(), self.memory.read()
        ending = await self._positions.ending(kwargs)
        for entry in ending[-1:]:
            if not entry.is_stand_in:
                reading.serve(transcript.namespace, entry.key, entry.item)
        with transcript.removing(ending[-1:]) as attempts:
            item = await result_of(pop(*args, **kwargs))
            if item is None:
                mark(attempts, "no-effect")
            elif not ends_with(ending, [item]):
                mark(attempts, "in-doubt")
            else:
                self._positions.keep_tail(ending[:-1])
                return transcript.replacements(reading, ending[-1:]).get(0, item)
        return item and _without_suspended(reading, transcript.namespace, [item])[0]

    async def _clear(self, clear: Method, *args: Any, **options: Any) -> Any:
        branches: list[dict[str, Any]] = [{}]
        if hasattr(self.session, "list_branches"):
            branches = [{"branch_id": b["branch_id"]} for b in await self.session.list_branches()]
        with ExitStack() as stack:
            for branch in branches:
                transcript = self._transcript(branch.get("branch_id"))
                stack.enter_context(
                    transcript.removing(await self._positions.history(**branch, **options))
                )
            return await result_of(clear(*args, **options))

    async def _delete_branch(self, delete: Method, branch_id: str, force: bool = False) -> Any:
        known = any(one["branch_id"] == branch_id for one in await self.session.list_branches())
        entries = await self._positions.history(branch_id=branch_id) if known else []
        with self._transcript(branch_id).removing(entries):
            return await delete(branch_id, force)

    async def _snapshot(self, take: Method, *args: Any, **kwargs: Any) -> Any:
        """Watch a compaction snapshot, whose `replace_suffix` changes the history in raw SQL."""
        snapshot = await take(*args, **kwargs)
        if snapshot is None:
            return None

        async def record(replace: Method, start: int, output: list[Any]) -> Any:
            old, replaced = await self._positions.history(), snapshot.items[start:]
            cut = max(len(old) - len(replaced), 0)
            new = entries_of(output, digest, old[:cut])
            with self._transcript().rewriting(old[cut:], new) as attempts:
                if not (is_done := await replace(start, output)):
                    mark(attempts, "no-effect")
            if is_done and kwargs.get("prune_prefix"):
                await self._notice_loss(old[:cut] + new, cut, {})
            return is_done

        replace_suffix = self.around(snapshot.replace_suffix, record)
        items = await self._as_served(snapshot.items)
        return dataclasses.replace(snapshot, items=items, replace_suffix=replace_suffix)

    async def _as_served(self, items: list[Any]) -> list[Any]:
        """Withhold suspended items from the compactor, which sends them to a model."""
        transcript, reading = self._transcript(), self.memory.read()
        if not (items and reading.may_withhold(transcript.namespace)):
            return items
        if not ends_with(entries := await self._positions.newest(len(items), {}), items):
            return _without_suspended(reading, transcript.namespace, items)
        replacements = transcript.replacements(reading, entries[-len(items) :])
        return [replacements.get(at, item) for at, item in enumerate(items)]

    async def replace_all(self, replace: Method, items: list[Any]) -> Any:
        """Record the compactor's clear-and-add replacement. It tries to roll back if it fails."""
        old = await self._positions.history()
        with self._transcript().rewriting(old, entries_of(items, digest)) as attempts:
            try:
                return await replace(items)
            except BaseException:
                mark(attempts, "in-doubt")
                if await self._is_still(old):
                    mark(attempts, "aborted")
                raise

    async def _is_still(self, old: list[NumberedItem]) -> bool:
        try:
            return [one.version for one in await self._positions.history()] == [
                one.version for one in old
            ]
        except Exception:  # the first failure is the one that the caller must see
            return False

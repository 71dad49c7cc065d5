"""A chat history as records. It is worked out from the items alone, so every process agrees.

Items have no dependable ids and can carry no token. An item's key is its position, and its
version is a rolling digest of the history up to it.

Taking an item out of the middle would change the key and version of all that follow, and part a
tool call from its result. So `edited` leaves a stand-in of the same kind, which says what the
position and the rolling digest are after it.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import filterfalse, groupby
from operator import attrgetter
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from whowrote.evidence.content import try_canonical
from whowrote.sdk.access import MISSING

Digest = Callable[[bytes], str]

WITHHELD = "[withheld by whowrote]"
_NOTE = re.compile(rb"\[removed by whowrote (\d{1,9}) ([0-9a-f:]{0,41})\]")
_is_stand_in = attrgetter("is_stand_in")


class NumberedItem(Struct, frozen=True):
    position: int
    item: Any
    digest: str
    before: str  # the rolling digest of what precedes it
    version: str
    is_stand_in: bool = False

    @property
    def key(self) -> str:
        return key_at(self.position)


def key_at(position: int) -> str:
    return str(position).zfill(10)


def entries_of(
    items: Iterable[Any], digest: Digest, after: Sequence[NumberedItem] = ()
) -> list[NumberedItem]:
    """Number `items`, as the continuation of a history that ends with `after`."""
    position, rolling = (after[-1].position + 1, after[-1].version) if after else (0, "")
    entries = []
    for item in items:
        encoded = try_canonical(item) or b""  # whether it can be stored is the session's to say
        own = digest(encoded)
        if resumes := _resumption(item, encoded, position):
            entry = NumberedItem(resumes[0] - 1, item, own, rolling, resumes[1], is_stand_in=True)
        else:
            entry = NumberedItem(position, item, own, rolling, digest(f"{rolling}{own}".encode()))
        entries.append(entry)
        position, rolling = entry.position + 1, entry.version
    return entries


def records_in(entries: Iterable[NumberedItem]) -> list[NumberedItem]:
    return [*filterfalse(_is_stand_in, entries)]


def ranges_in(entries: Iterable[NumberedItem]) -> list[list[NumberedItem]]:
    """Split entries into ranges at the stand-ins. A rolling digest cannot vouch across one."""
    runs = groupby(entries, _is_stand_in)
    return [list(run) for is_stand_in, run in runs if not is_stand_in]


def ends_with(entries: Sequence[NumberedItem], items: Sequence[Any]) -> bool:
    return [entry.item for entry in entries[-len(items) :]] == list(items)


def edited(
    entries: Sequence[NumberedItem], position: int, item: Any, before: str | None, digest: Digest
) -> list[Any]:
    """Return the items with one put in place, or taken out if it is `MISSING`.

    Every other item keeps its key and version. `before` is the rolling digest that the item was
    first written after, if that is known.
    """
    slots = {entry.position: entry for entry in (*entries, *records_in(entries))}
    if item is not MISSING:
        if before is None:
            before = slots[position - 1].version if position - 1 in slots else ""
        previous = NumberedItem(position - 1, None, "", "", before)
        [slots[position]] = entries_of([item], digest, [previous])
    elif position in slots:
        slots[position] = replace(slots[position], is_stand_in=True)
    kept = [slots[place] for place in sorted(slots)]
    _drop_trailing_stand_ins(kept)

    items: list[Any] = []
    expected, calls = (0, ""), set()
    for entry in kept:
        if call_id := _call_id(entry.item, "function_call"):
            calls.add(call_id)
        answered = _call_id(entry.item, "function_call_output")
        if answered and answered not in calls and expected != (entry.position, entry.before):
            call = {"type": "function_call", "call_id": answered}
            items.append(_stand_in(call, entry.position, entry.before))
        elif not entry.is_stand_in and expected != (entry.position, entry.before):
            items.append(_stand_in(None, entry.position, entry.before))
        expected = entry.position + 1, entry.version
        items.append(_stand_in(entry.item, *expected) if entry.is_stand_in else entry.item)
    return items


def _drop_trailing_stand_ins(entries: list[NumberedItem]) -> None:
    """Drop the stand-ins at the end.

    A kept call's result stays, as a model refuses a call without one.
    """
    end = max((at + 1 for at, entry in enumerate(entries) if not entry.is_stand_in), default=0)
    calls = {_call_id(entry.item, "function_call") for entry in entries[:end]} - {None}
    while len(entries) > end and _call_id(entries[-1].item, "function_call_output") not in calls:
        entries.pop()


def _call_id(item: object, kind: str) -> str | None:
    return item.get("call_id") if isinstance(item, dict) and item.get("type") == kind else None


def in_place_of(item: object, filtered: Any) -> Any:
    """Return what a reader gets for a suspended item. A model refuses a call with no result.

    A call's arguments are JSON inside a string, so no statement is taken out of those.
    """
    if filtered is MISSING or _call_id(item, "function_call"):
        return _notice(item, WITHHELD)
    return filtered


def _stand_in(item: object, position: int, rolling: str) -> dict[str, str]:
    return _notice(item, f"[removed by whowrote {position} {rolling}]")


def _notice(item: object, note: str) -> dict[str, str]:
    if call_id := _call_id(item, "function_call"):
        arguments = f'{{"note": "{note}"}}'
        return {
            "type": "function_call",
            "call_id": call_id,
            "name": "removed",
            "arguments": arguments,
        }
    if call_id := _call_id(item, "function_call_output"):
        return {"type": "function_call_output", "call_id": call_id, "output": note}
    return {"role": "assistant", "content": note}


def _resumption(item: object, encoded: bytes, position: int) -> tuple[int, str] | None:
    """If an item is a stand-in, return the position and rolling digest that follow it.

    A tool's result could imitate one. So the item must match a stand-in exactly, which hides no
    text, and may not move the position back, which would reuse a key.
    """
    if note := _NOTE.search(encoded):
        resumes = int(note[1]), note[2].decode()
        if resumes[0] >= position and item == _stand_in(item, *resumes):
            return resumes
    return None

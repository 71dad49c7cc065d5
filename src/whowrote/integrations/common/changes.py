"""Records writes to stores that do not report what they did: predict each change, then read back.

What is read back may be another writer's work, so it can confirm a prediction but not replace it.
Where neither the call nor the read proves the result, the write is in doubt.
"""

import enum
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from logging import WARNING
from typing import Any, Final, TypeAlias, TypeVar

from whowrote.evidence.content import leaves, try_canonical
from whowrote.evidence.events import State
from whowrote.integrations.common.attempts import mark, together
from whowrote.integrations.common.steps import Steps
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory
from whowrote.sdk.process import process
from whowrote.sdk.reads import Reading, Sighting
from whowrote.sdk.sink import log_once
from whowrote.sdk.turns import compactions, current_turn
from whowrote.sdk.writes import WriteAttempt, state_after


class _UnknownValue(enum.Enum):
    UNKNOWN = enum.auto()


UNKNOWN: Final = _UnknownValue.UNKNOWN
T = TypeVar("T")

#: The options that are recorded even when content is not. A vector would give its text away.
_HARMLESS_OPTIONS = ("index", "ttl")


@dataclass(slots=True)
class ExpectedChange:
    """What one call is expected to do to one record. `value` is `MISSING` for a deletion."""

    namespace: str
    key: str
    value: Any
    before: Any = UNKNOWN
    options: dict[str, Any] | None = None
    is_idle: bool = False  # the store will silently skip this change
    is_sure: bool = False  # it went as expected if the call returned
    is_blind: bool = False  # it stands for records that are not known, so no look can settle it
    is_secret: bool = False  # no other writer knows the key yet, so any value found is ours
    inherits: bool = False  # part of `value` comes from `before`, not from the caller
    merge: Callable[[Any], Any] | None = None  # what the call makes of any other old value
    parents: Sequence[Sighting] = ()
    compaction: str | None = None


Changes = Sequence[ExpectedChange]
#: The value that each change's record holds now, or `MISSING`.
Found: TypeAlias = Steps[Sequence[Any]]
Look = Callable[[Changes], Found]


def by_key(find: Callable[[list[str]], Steps[Mapping[str, Any]]]) -> Look:
    """Make a `Look` from `find`, which takes keys in one namespace and returns those that exist."""

    def look(changes: Changes) -> Found:
        found = yield from find([change.key for change in changes])
        return [found.get(change.key, MISSING) for change in changes]

    return look


def keeps_content() -> bool:
    return process.producer().settings.content


def inherit(reading: Reading, changes: Changes) -> None:
    """Record as read each old value that is partly kept in a new one.

    Make `reading` before looking the old values up. A new value is declared to derive from an old
    one that it keeps whole. If it replaced a part it may be a correction, which lineage judges by
    the text.
    """
    heirs = [change for change in changes if change.inherits and not change.is_idle]
    if not heirs or current_turn() is None:
        return
    sightings = reading.saw_all([(heir.namespace, heir.key, heir.before) for heir in heirs])
    if compactions.get():  # inside a compaction, naming one parent would exclude the other inputs
        return
    for heir, sighting in zip(heirs, sightings, strict=True):
        if set(leaves(heir.before)) <= set(leaves(heir.value)):
            heir.parents = [sighting]


def apply(
    memory: Memory,
    changes: Changes,
    call: Callable[[], Any],
    look: Look | None = None,
    *,
    is_atomic: bool = True,
    rejects: tuple[type[Exception], ...] = (),
    is_pending: Callable[[Any], bool] | None = None,
) -> Steps[Any]:
    """Make the store's call as an attempt at each change, and return its result.

    A call that is not atomic may have made some changes before it failed, unless it raised one of
    `rejects`. `is_pending` says from the result that the store has only queued them.
    """
    attempts = [_attempt(memory, change) for change in changes]
    with together(attempts):
        try:
            result = yield call()
        except Exception as error:
            if _was_answered(error):
                is_atomic = is_atomic or isinstance(error, rejects)
                mark(attempts, "aborted" if is_atomic else "in-doubt")
                if not is_atomic and (values := (yield from _find(look, changes))):
                    for change, attempt, found in zip(changes, attempts, values, strict=True):
                        attempt.state = _after_failure(change, found)
            raise
        if is_pending is not None and is_pending(result):
            mark(attempts, "in-doubt")
            return result
        unproved = []
        for change, attempt in zip(changes, attempts, strict=True):
            if not change.is_sure:
                attempt.state = "in-doubt"  # in case the look is cut off
            else:
                attempt.state = "no-effect" if change.is_idle else "committed"
            if change.merge or not change.is_sure:
                unproved.append((change, attempt))
        if unproved and (values := (yield from _find(look, [one for one, _ in unproved]))):
            for (change, attempt), found in zip(unproved, values, strict=True):
                _settle(change, attempt, found)
    return result


def foresee(lookup: Steps[T]) -> Steps[T | None]:
    """Run the lookups that precede a write.

    Return None if they fail, as the write must go ahead.
    """
    try:
        return (yield from lookup)
    except Exception as error:
        kind = type(error).__name__
        log_once(
            WARNING, f"The lookup before a write failed with {kind}, so the write is in doubt."
        )
        return None


def unknown_records(namespace: str) -> ExpectedChange:
    return ExpectedChange(namespace, "*", MISSING, is_blind=True)


def unforeseen(memory: Memory, namespace: str, call: Callable[[], Any]) -> Steps[Any]:
    """Make a store call without knowing which records it changes.

    The write is recorded as in doubt, and the audit reports it.
    """
    return apply(memory, [unknown_records(namespace)], call)


def _attempt(memory: Memory, change: ExpectedChange) -> WriteAttempt:
    options, parents = change.options, change.parents or None
    if options and not keeps_content():
        options = {name: options[name] for name in _HARMLESS_OPTIONS if name in options}
    attempt = memory.write(
        change.namespace, change.key, change.value, derived_from=parents, options=options
    )
    attempt.intent.compaction = change.compaction
    return attempt


def _was_answered(error: Exception) -> bool:
    status = getattr(error, "status_code", None)
    is_rejection = isinstance(status, int) and 400 <= status < 500 and status != 408
    return is_rejection or state_after(error) == "aborted"


def _find(look: Look | None, changes: Changes) -> Steps[Sequence[Any] | None]:
    if look is None or not changes:
        return None
    try:
        return (yield from look(changes))
    except Exception:  # our lookup must not fail the caller's call, which is over
        return None


def _settle(change: ExpectedChange, attempt: WriteAttempt, found: Any) -> None:
    if change.is_blind:
        return
    if change.is_idle:
        if _same(found, change.before):
            attempt.state = "no-effect"
    elif _same(found, change.value) or (change.is_secret and found is not MISSING):
        attempt.state = "committed"
        if found is not MISSING and _spelling(found) != _spelling(change.value):
            attempt.value = found
    elif _same(found, change.before):
        attempt.state = "in-doubt"
    elif change.merge and found is not MISSING and _same(change.merge(found), found):
        attempt.state, attempt.value = "in-doubt", found  # merged with another writer's change


def _after_failure(change: ExpectedChange, found: Any) -> State:
    if change.is_blind:
        return "in-doubt"
    if change.is_idle:
        return "aborted"
    if _same(found, change.value):
        is_news = change.before is not UNKNOWN and not _same(found, change.before)
        return "committed" if is_news else "in-doubt"
    return "aborted" if change.before is UNKNOWN or _same(found, change.before) else "in-doubt"


def _same(one: Any, other: Any) -> bool:
    """Compare JSON data, allowing for stores that lose the last bits of a float."""
    if one is UNKNOWN or other is UNKNOWN:
        return False
    if one == other:
        return True
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    has_float = isinstance(one, float) or isinstance(other, float)
    if has_float and isinstance(one, int | float) and isinstance(other, int | float):
        return math.isclose(one, other, rel_tol=1e-15)
    return one is not MISSING and other is not MISSING and _spelling(one) == _spelling(other)


def _spelling(value: Any) -> object:
    """Return a value's JSON for comparing, so that a date equals the string it is stored as."""
    return try_canonical(value) or object()

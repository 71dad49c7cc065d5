"""The shape of a trace: its roots, what encloses a span, and whose work each span is."""

from collections.abc import Mapping
from typing import Generic, TypeVar

from whowrote.evidence.events import ForeignSpan
from whowrote.evidence.ids import derive, pseudonym

T = TypeVar("T")
#: The id of each span that has arrived, to its parent's.
Parents = Mapping[str, str]


class Nearest(Generic[T]):
    """Finds the mark on the nearest marked span, going up. Each span is passed only once."""

    def __init__(self, parents: Parents, marks: Mapping[str, T]) -> None:
        self._parents = parents
        self._found: dict[str, T | None] = {**marks, "": None}

    def at(self, id: str) -> T | None:
        """Return the mark of the span with this id, or of its nearest marked ancestor."""
        found, path = self._found, []
        while id not in found:
            found[id] = None  # this also ends a forged cycle of parents
            path.append(id)
            id = self._parents.get(id, "")
        if (mark := found[id]) is not None:
            found.update(dict.fromkeys(path, mark))
        return mark


def roots_of(spans: list[ForeignSpan], parents: Parents) -> list[ForeignSpan]:
    """Return the spans with no parent or, failing those, the ones whose remote parent is absent."""
    roots = [span for span in spans if not span.parent and not span.log]
    return roots or [span for span in spans if span.remote and span.parent not in parents]


def named_users(spans: list[ForeignSpan]) -> dict[str, str]:
    """Return the user that each span names.

    A hash cannot be compared with a plain id, so hashes count only if no span has a plain id.
    """
    naming = [(s, s.identity.user) for s in spans if s.identity and s.identity.user]
    if not naming:
        return {}
    named = {span.span: user for span, user in naming if not span.hashed_user}
    named = named or {span.span: user for span, user in naming}
    if len(users := set(named.values())) < 2:
        return named
    # A late span of an erased user still has the name that earlier spans replaced with a pseudonym.
    originals = {pseudonym(user): user for user in users if pseudonym(user) != user}
    return {id: originals.get(user, user) for id, user in named.items()}


def users_of(
    spans: list[ForeignSpan], parents: Parents, named: dict[str, str]
) -> dict[str, str | None]:
    """Return each span's user: its own, or that of the nearest span above that has one.

    With none above, it takes the user of the spans below it, if they all have the same.
    """
    stated = Nearest(parents, named)
    below: dict[str, str | None] = {}  # None if there are several
    for id, user in named.items():
        while (id := parents[id]) in parents and stated.at(id) is None:
            if id in below and below[id] in (user, None):
                break
            below[id] = None if id in below else user
    inferred = Nearest(parents, {id: user or "" for id, user in below.items()})
    return {span.span: stated.at(span.span) or inferred.at(span.span) or None for span in spans}


def turn_id_for(trace: str, user: str | None) -> str:
    """Return the id of a further user's turn in a trace. Erasing the user does not change it."""
    return derive(f"{trace} {user and pseudonym(user)}")

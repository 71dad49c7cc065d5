"""The request that a page function receives, and the result that it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from operator import attrgetter
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from msgspec import Meta

from whowrote.errors import UsageError
from whowrote.ledger.indexes.turns import count_turns
from whowrote.queries.catalogue import convert
from whowrote.queries.filters import Filter, end_of
from whowrote.queries.snapshot import Snapshot
from whowrote.web.links import FILTERS, OWN_FILTERS, Links, address

T = TypeVar("T")

PAGE_SIZE = 25
#: A field with this at the end of its name holds the place in one list.
_PLACE = "after"


class Page(NamedTuple):
    template: str
    context: dict[str, Any]


class Redirect(NamedTuple):
    url: str


class Download(NamedTuple):
    name: str
    html: str


@dataclass(frozen=True)
class Window(Generic[T]):
    """The part of a list that is shown, with the addresses of the parts beside it."""

    items: Sequence[T]
    start: int
    total: int
    back: str | None
    on: str | None


@dataclass(frozen=True)
class Visit:
    """One request for a page. All of a view's state is in its address."""

    path: str
    id: str  # the part of the path that names something, if there is one
    fields: Mapping[str, str]
    origin: str

    def get(self, name: str) -> str | None:
        """Return a field without surrounding space, or None if it is missing or was left empty."""
        return self.fields.get(name, "").strip() or None

    def number(self, name: str, most: int, default: int = 1) -> int:
        kind = Annotated[int, Meta(ge=1, le=most)]
        return int(convert(name, self.get(name) or str(default), kind))

    def time(self, name: str) -> datetime | None:
        """Return a field as a time.

        `until` and `at` cover the whole second, minute or day named.
        """
        if (given := self.get(name)) is None:
            return None
        try:
            time = datetime.fromisoformat(text := given.removesuffix("UTC").strip())
            time = end_of(text, time) if name in ("until", "at") else time
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            message = f"{name} cannot be {given[:40]!r}. Give a time such as 2027-01-02 15:04:05."
            raise UsageError(message) from None

    @cached_property
    def filters(self) -> dict[str, str]:
        """The filters that are set. On a record's or namespace's page, `store` is not a filter."""
        names = [*FILTERS, OWN_FILTERS.get(self.path, "")]
        if "namespace" in self.fields:
            names.remove("store")
        return {name: self.fields[name] for name in names if self.get(name)}

    @property
    def links(self) -> Links:
        return Links(self.filters)

    def where(self, snapshot: Snapshot) -> Filter:
        """Return the filter.

        Spaces around a name are dropped, unless a turn has that exact name.
        """
        names = {name: self.get(name) for name in ("tenant", "user", "store", "session")}
        for name, given in self.filters.items():
            if name in names and given != names[name]:
                exact: dict[str, Any] = {name: given}
                if count_turns(snapshot.session, Filter(**exact).criteria, None, 0, 1):
                    names[name] = given
        return Filter(**names, since=self.time("since"), until=self.time("until"))

    def changed(self, **fields: Any) -> str:
        """Return this view's address with other fields, and with each list at its start."""
        kept = {name: text for name, text in self.fields.items() if not name.endswith(_PLACE)}
        return address(self.path, kept | fields)

    def moved(self, **fields: Any) -> str:
        """Return this view's address with other fields, keeping the position of each list."""
        return address(self.path, {**self.fields, **fields})

    def window(
        self, name: str, items: Sequence[T], size: int, key: str | Callable[[T], str] | None = None
    ) -> Window[T]:
        """Return one page of `items`, starting after the item that the request's URL names.

        `name` is the list's anchor on the page. Omit `key` for a list that changes only at its end:
        an item is then named by its position. If the named item has left the list, the first page
        is returned.
        """
        field, named = f"{name}-{_PLACE}", attrgetter(key) if isinstance(key, str) else key
        keys = [named(item) for item in items] if named else [*map(str, range(1, len(items) + 1))]
        cursor = self.fields.get(field, "")
        start = keys.index(cursor) + 1 if cursor in keys[:-1] else 0

        def link(first: int) -> str:
            return f"{self.moved(**{field: keys[first - 1] if first > 0 else None})}#{name}"

        back = link(start - size) if start else None
        on = link(start + size) if start + size < len(items) else None
        return Window(items[start : start + size], start, len(items), back, on)

"""What a page is asked for, and what it gives back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, NamedTuple, TypeVar

from msgspec import Meta

from whowrote.errors import UsageError
from whowrote.queries.catalogue import convert
from whowrote.queries.filters import Filter
from whowrote.web import links

T = TypeVar("T")

PAGE_SIZE = 25
LAST_PAGE = 400  # a page costs as much as all before it; a filter on time reaches further


class Page(NamedTuple):
    template: str
    context: dict[str, Any]


class Redirect(NamedTuple):
    url: str


@dataclass(frozen=True)
class Visit:
    """All of a view's state is in its address."""

    path: str
    id: str  # the last part of the path, where that names something
    fields: Mapping[str, str]
    origin: str

    def get(self, name: str) -> str | None:
        """A form sends the boxes that were left empty too."""
        return self.fields.get(name) or None

    def number(self, name: str, most: int) -> int:
        return int(convert(name, self.get(name) or "1", Annotated[int, Meta(ge=1, le=most)]))

    def time(self, name: str) -> datetime | None:
        if (text := self.get(name)) is None:
            return None
        try:
            time = datetime.fromisoformat(text.strip())
            return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            message = f"{name} cannot be {text[:40]!r}. Give a time such as 2027-01-02T15:04."
            raise UsageError(message) from None

    @property
    def where(self) -> Filter:
        tenant, user, store, session = map(self.get, ("tenant", "user", "store", "session"))
        return Filter(tenant, user, store, self.time("since"), self.time("until"), session)

    @property
    def page(self) -> int:
        return self.number("page", LAST_PAGE)

    @property
    def is_last_page(self) -> bool:
        return self.page == LAST_PAGE

    @property
    def limit(self) -> int:
        """How many items reach to the end of this page."""
        return self.page * PAGE_SIZE

    def cut(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.limit - PAGE_SIZE : self.limit]

    def changed(self, **fields: Any) -> str:
        """Return this view's address with other fields, from its first page."""
        return links.url(self.path, **{**self.fields, "page": None, **fields})

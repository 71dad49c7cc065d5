"""Lists a whole store that can only be paged by offset, and proves that nothing was skipped."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

from whowrote.errors import WhowroteError

T = TypeVar("T")

PAGE = 250  # Chroma Cloud gives at most 300 records in one call
RESTARTS = 3


def every_item(
    fetch: Callable[[int, int], Sequence[T]], identify: Callable[[T], Hashable]
) -> Iterator[T]:
    """Yield each item once. `fetch` takes an offset and a limit, and may give fewer than that.

    Each page begins with the last item of the page before. If it does not, the order has shifted
    and an item may have been skipped, so the listing starts again.
    """
    yielded: set[Hashable] = set()
    for _ in range(1 + RESTARTS):
        offset, last = 0, None
        while True:
            page = fetch(offset, PAGE)
            if last is not None and (not page or identify(page[0]) != last):
                break
            for item in page:
                if (id := identify(item)) not in yielded:
                    yielded.add(id)
                    yield item
            if len(page) <= 1:
                return
            offset, last = offset + len(page) - 1, identify(page[-1])
    raise WhowroteError(
        "The store's order kept changing while it was listed, so some records may be missing. "
        "Try again when it is less busy."
    )

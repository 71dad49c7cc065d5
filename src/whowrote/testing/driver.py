"""What the contract suite needs to know about one kind of store."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from itertools import count
from pathlib import Path
from typing import Any

import pytest

import whowrote


class Driver:
    """Drives a real store through its library's own API.

    Any method but `failing` may be a coroutine; a driver is async if its `put` is. `store` is
    what `open` gave, or that after `watch`. A `key` is the suite's name for a record: where the
    library makes up its own ids, the driver remembers them.
    """

    threads = True  # False for a synchronous store that only one thread may use at a time
    opens_turns = False  # True if the watched store opens a turn for a call that has none
    #: Fixtures to set up before the event loop runs, for `self.fixture(name)`.
    needs: tuple[str, ...] = ()

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self.fixture = request.getfixturevalue
        self.stack = AsyncExitStack()  # closed when the test ends
        self._paths = count()

    def new_path(self) -> Path:
        return Path(self.fixture("tmp_path")) / f"store-{next(self._paths)}"

    def open(self) -> Any:
        """Return a new, empty, unwatched store. A test may open two."""
        raise NotImplementedError

    def watch(self, store: Any, **options: Any) -> Any:
        return whowrote.watch(store, **options)

    def put(self, store: Any, key: str, text: str) -> Any:
        """Create or replace a record. Return the library's result, less random ids and times."""
        raise NotImplementedError

    def get(self, store: Any, key: str) -> Any:
        """Return the record's text, or None."""
        raise NotImplementedError

    def search(self, store: Any, words: str) -> Any:
        """Return the texts of all records, up to ten: the nearest first, if the store ranks."""
        raise NotImplementedError

    def delete(self, store: Any, key: str) -> Any:
        """Delete a record, and return the library's result as `put` does."""
        raise NotImplementedError

    def misuse(self, store: Any) -> Any:
        """Make a call that the library itself rejects with an exception."""
        raise NotImplementedError

    def dump(self, store: Any) -> Any:
        """Return all that the backend holds, vectors too, less random ids and times.

        It is given what `open` returned, and must leave no evidence.
        """
        raise NotImplementedError

    def failing(self, store: Any) -> Any:
        """Return a context manager, sync or async, in which puts to the unwatched store fail."""
        raise NotImplementedError


class Driven:
    """A driver whose every call is awaited, so that one test serves sync and async stores."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.is_async = inspect.iscoroutinefunction(driver.put)

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        async def method(*args: Any, **kwargs: Any) -> Any:
            result = getattr(self.driver, name)(*args, **kwargs)
            return await result if inspect.iscoroutine(result) else result

        return method

    @asynccontextmanager
    async def failing(self, store: Any) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            manager = self.driver.failing(store)
            if hasattr(manager, "__aenter__"):
                await stack.enter_async_context(manager)
            else:
                stack.enter_context(manager)
            yield

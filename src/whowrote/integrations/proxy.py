"""What adapters have in common: a stand-in, a table of methods, and one body for sync and async.

An operation is written once, as a generator that yields whatever the store's method returned and
is sent the result. A plain result comes straight back, and an awaitable is awaited first:

    class WatchedClient(Proxy):
        @operation
        def put(self, call: Call) -> Steps[Any]:
            with self.__whowrote__.write("", call["key"], call["value"]):
                return (yield call())
"""

import asyncio
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, TypeAlias, TypeVar

from whowrote.errors import UnattributedMutationError
from whowrote.sdk.writes import Attempt

T = TypeVar("T")
Steps: TypeAlias = Generator[Any, Any, T]


class Proxy:
    """Stands in for `__wrapped__`, even to `isinstance`, except in what a subclass defines.

    The keywords become the stand-in's own attributes. Any other is read and set on the original.
    """

    __wrapped__: Any

    def __init__(self, inner: Any, **own: Any) -> None:
        self.__dict__.update(own, __wrapped__=inner)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self.__wrapped__.__class__

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self.__dict__ or hasattr(type(self), name):
            object.__setattr__(self, name, value)
        else:
            setattr(self.__wrapped__, name, value)

    def __delattr__(self, name: str) -> None:
        if name in self.__dict__:
            object.__delattr__(self, name)
        else:
            delattr(self.__wrapped__, name)

    def __dir__(self) -> list[str]:
        return dir(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __eq__(self, other: object) -> bool:
        return bool(self.__wrapped__ == unwrapped(other))

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __enter__(self) -> Any:
        entered = self.__wrapped__.__enter__()
        return self if entered is self.__wrapped__ else entered

    def __exit__(self, *failure: object) -> Any:
        return self.__wrapped__.__exit__(*failure)

    async def __aenter__(self) -> Any:
        entered = await self.__wrapped__.__aenter__()
        return self if entered is self.__wrapped__ else entered

    async def __aexit__(self, *failure: object) -> Any:
        return await self.__wrapped__.__aexit__(*failure)

    # A copy made in the usual way would be of the original, and would record nothing.
    def __copy__(self) -> "Proxy":
        return self

    def __deepcopy__(self, memo: object) -> "Proxy":
        return self

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("A watched store cannot be pickled. Call whowrote.watch() in each process.")


def unwrapped(target: Any) -> Any:
    return target.__wrapped__ if issubclass(type(target), Proxy) else target


class Methods:
    """Classes a library's public methods, each argument being names with spaces between them.

    `unseen` methods can change records in ways that leave no evidence: list them in the docs.
    """

    def __init__(
        self, *, reads: str = "", writes: str = "", neither: str = "", unseen: str = ""
    ) -> None:
        self.reads, self.writes = frozenset(reads.split()), frozenset(writes.split())
        self.neither, self.unseen = frozenset(neither.split()), frozenset(unseen.split())

    def unclassified(self, *classes: type) -> set[str]:
        """Return the public methods and properties of these classes that the table leaves out."""
        public = {name for kind in classes for name in dir(kind) if not name.startswith("_")}
        return public - self.reads - self.writes - self.neither - self.unseen


def run(steps: Steps[T]) -> T:
    """Run an operation against a synchronous store."""
    result = None
    try:
        while True:
            result = steps.send(result)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


async def arun(steps: Steps[T]) -> T:
    """Run an operation against an asynchronous store. A failure is raised at its `yield`."""
    try:
        pending = next(steps)
        while True:
            try:
                result = await pending if inspect.isawaitable(pending) else pending
            except BaseException as error:
                pending = steps.throw(error)
            else:
                pending = steps.send(result)
    except StopIteration as stop:
        return stop.value  # type: ignore[no-any-return]


@functools.cache
def _own_loop(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="whowrote-access", daemon=True).start()
    return loop


def wait(awaitable: Awaitable[T]) -> T:
    """Block on an async client, for `Access`. It works whether or not this thread runs a loop.

    Every call uses one loop, as a client's connections belong to the loop that opened them.
    """

    async def result() -> T:
        return await awaitable

    return asyncio.run_coroutine_threadsafe(result(), _own_loop(os.getpid())).result()


class Call:
    """One call to a wrapped method. Index it for an argument, and call it to go ahead."""

    __slots__ = ("_args", "_defaults", "_kwargs", "_method", "given")

    def __init__(
        self,
        method: Callable[..., Any],
        shape: "_Shape",
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._method, self._defaults = method, shape.defaults
        self._args, self._kwargs = args, kwargs
        self.given = dict(zip(shape.positional, args, strict=False), **kwargs)
        is_doubled = len(self.given) != len(args) + len(kwargs)
        if is_doubled or not shape.required <= self.given.keys():
            shape.signature.bind(*args, **kwargs)  # raises the TypeError, before any evidence

    def __getitem__(self, name: str) -> Any:
        """Return what was passed, or else the default, or None if there is no such parameter."""
        return self.given[name] if name in self.given else self._defaults.get(name)

    def __call__(self, **replaced: Any) -> Any:
        if replaced:
            return self._method(**(self.given | replaced))
        return self._method(*self._args, **self._kwargs)


class _Shape:
    """A method's parameters, worked out once: `Signature.bind` is too slow for every call."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.signature = inspect.signature(method)
        named = [
            each
            for each in self.signature.parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        self.positional = [each.name for each in named if each.kind != each.KEYWORD_ONLY]
        self.defaults = {
            each.name: each.default for each in named if each.default is not each.empty
        }
        self.required = {each.name for each in named} - self.defaults.keys()


@functools.cache
def _shape_of(function: Callable[..., Any]) -> _Shape:
    return _Shape(functools.partial(function, None))


class operation:
    """Makes `steps(self, call)` a method of a `Proxy`, async only if the wrapped method is."""

    def __init__(self, steps: Callable[[Any, Call], Steps[Any]]) -> None:
        self._steps = steps

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, proxy: Proxy | None, owner: type | None = None) -> Any:
        if proxy is None:
            return self
        inner, name, steps = proxy.__wrapped__, self._name, self._steps
        method = getattr(inner, name)
        declared = getattr(type(inner), name, None)  # a patched instance hides the parameters
        shape = _shape_of(declared) if inspect.isfunction(declared) else _Shape(method)

        def now(*args: Any, **kwargs: Any) -> Any:
            return run(steps(proxy, Call(getattr(inner, name), shape, args, kwargs)))

        async def later(*args: Any, **kwargs: Any) -> Any:
            return await arun(steps(proxy, Call(getattr(inner, name), shape, args, kwargs)))

        wrapper = later if inspect.iscoroutinefunction(method) else now
        proxy.__dict__[name] = functools.wraps(method)(wrapper)
        return wrapper


@contextmanager
def together(attempts: Sequence[Attempt]) -> Iterator[None]:
    """Wrap one store call that makes several writes. If one is refused, the call is not made."""
    entered: list[Attempt] = []
    refusal: BaseException | None = None
    for attempt in attempts:
        try:
            entered.append(attempt.__enter__())
        except UnattributedMutationError as error:
            refusal = refusal or error  # go on, so that each refused value is journalled
        except BaseException as error:
            refusal = error
            break
    failure = refusal
    try:
        if refusal is not None:
            for attempt in entered:
                attempt.state = "aborted"
            raise refusal
        yield
    except BaseException as error:
        failure = error
        raise
    finally:
        for attempt in entered:
            attempt.__exit__(None, failure, None)

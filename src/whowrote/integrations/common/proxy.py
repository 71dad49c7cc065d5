"""A stand-in for a store's client, whose methods are written once as `Steps`.

class WatchedClient(Proxy):
    @operation
    def put(self, call: Call) -> Steps[Any]:
        with self.__whowrote__.write("", call["key"], call["value"]):
            return (yield call())
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NoReturn

from whowrote.integrations.common.steps import Steps, arun, run


class Proxy:
    """Stands in for `__wrapped__`, even to `isinstance`, except in what a subclass defines.

    The keywords become the stand-in's own attributes. Any other is read and set on the original.
    `wrapt`'s proxy is not used: it gives every stand-in `__len__` and `__getitem__`, so that a
    store passes for a container, and it has no `__dict__` of its own.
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

    # A copy made in the usual way would copy the original, and would record nothing.
    def __copy__(self) -> "Proxy":
        return self

    def __deepcopy__(self, memo: object) -> "Proxy":
        return self

    def __reduce_ex__(self, protocol: object) -> NoReturn:
        raise TypeError("A watched store cannot be pickled. Call whowrote.watch() in each process.")


def unwrapped(target: Any) -> Any:
    return target.__wrapped__ if issubclass(type(target), Proxy) else target


class Call:
    """One call to a wrapped method. Index it for an argument, and call it to go ahead."""

    __slots__ = ("_args", "_defaults", "_kwargs", "_method", "given")

    def __init__(
        self,
        method: Callable[..., Any],
        shape: "_Parameters",
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self._method, self._defaults = method, shape.defaults
        self._args, self._kwargs = args, kwargs
        self.given = dict(zip(shape.positional, args, strict=False), **kwargs) if args else kwargs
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


class _Parameters:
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
def _shape_of(function: Callable[..., Any]) -> _Parameters:
    return _Parameters(functools.partial(function, None))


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
        shape = _shape_of(declared) if inspect.isfunction(declared) else _Parameters(method)

        def now(*args: Any, **kwargs: Any) -> Any:
            return run(steps(proxy, Call(getattr(inner, name), shape, args, kwargs)))

        async def later(*args: Any, **kwargs: Any) -> Any:
            return await arun(steps(proxy, Call(getattr(inner, name), shape, args, kwargs)))

        wrapper = later if inspect.iscoroutinefunction(method) else now
        proxy.__dict__[name] = functools.wraps(method)(wrapper)
        return wrapper

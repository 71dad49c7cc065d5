"""Turns what `--store` names into watched stores, and keeps them open while a command runs."""

import contextlib
import inspect
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, ExitStack
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any

from whowrote.errors import UsageError, WhowroteError
from whowrote.integrations import watch
from whowrote.integrations.asgi import is_application
from whowrote.integrations.common.steps import wait
from whowrote.remedy.live.lifespans import entered, lifespan_of
from whowrote.sdk.memory import everything_watched, memory_of
from whowrote.sdk.transcripts import transcripts_of


@contextlib.contextmanager
def opened_stores(targets: Iterable[object]) -> Iterator[list[object]]:
    """Open the stores that the targets name. A string is `module:attribute`, a folder or a URL."""
    with ExitStack() as stack:
        stores: list[object] = []
        for target in targets:
            try:
                stores += _open(_load(target) if isinstance(target, str) else target, stack)
            except WhowroteError:
                raise
            except Exception as error:  # the application's own code ran
                name = target if isinstance(target, str) else type(target).__name__
                raise UsageError(
                    f"Cannot load the store {name}: {type(error).__name__}: {error}. Run this in "
                    "the folder, and the environment, that the agent runs in."
                ) from error
        yield list({id(store): store for store in stores}.values())


def _load(path: str) -> object:
    if path.startswith(("http://", "https://")):
        try:
            from whowrote.integrations.langgraph.server import watch_server
        except ImportError as error:
            raise UsageError(
                f"A URL names a LangGraph Server, and a package for that is missing ({error}). "
                "Install it with: pip install 'whowrote[langgraph]'"
            ) from error
        return watch_server(path)
    if os.path.isdir(path):
        return watch(Path(path))
    module, _, attribute = path.partition(":")
    if not module or not attribute or attribute.startswith("//"):
        given = f"a {module} URL" if attribute.startswith("//") else repr(path)
        raise UsageError(
            "A store is given as module:attribute, such as app:store, or as the http or https URL "
            f"of a LangGraph Server, and not as {given}."
        )
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    if module.endswith(".py") and os.path.isfile(module):
        module = os.path.relpath(module).removesuffix(".py").replace(os.sep, ".")
    imported = import_module(module)
    if not hasattr(imported, name := attribute.partition(".")[0]):
        stores = ", ".join(each for each, value in vars(imported).items() if _is_store(value))
        raise UsageError(
            f"Cannot load the store {path}: {module} has nothing called {name!r}. "
            + (f"Its watched stores are: {stores}." if stores else "It has no watched store.")
        )
    return reduce(getattr, attribute.split("."), imported)


def _is_store(target: object) -> bool:
    return memory_of(target) is not None or bool(transcripts_of(target))


def _open(target: Any, stack: ExitStack) -> list[object]:
    if _is_store(target):
        return [target]
    if is_application(target):
        stack.enter_context(entered(lifespan_of(target)))
        return _all_stores()
    if inspect.isroutine(target):
        return _run(target, stack) if _is_lifespan(target) else _open(_call(target), stack)
    if inspect.iscoroutine(target):
        return _open(wait(target), stack)
    if isinstance(target, AbstractContextManager | AbstractAsyncContextManager):
        return _stores_in(_enter(target, stack))
    return _stores_in(target) if isinstance(target, list | tuple) else [target]


def _call(function: Any, *arguments: object) -> Any:
    """Call a function. A generator, such as a FastAPI dependency, becomes a context manager."""
    if inspect.isasyncgenfunction(function):
        function = contextlib.asynccontextmanager(function)
    elif inspect.isgeneratorfunction(function):
        function = contextlib.contextmanager(function)
    return function(*arguments)


def _enter(manager: Any, stack: ExitStack) -> object:
    is_sync = isinstance(manager, AbstractContextManager)
    return stack.enter_context(manager if is_sync else entered(manager))


def _is_lifespan(function: Any) -> bool:
    parameters = inspect.signature(function).parameters.values()
    required = [each for each in parameters if each.default is each.empty]
    return len(required) == 1 and required[0].kind < required[0].VAR_POSITIONAL


def _run(lifespan: Any, stack: ExitStack) -> list[object]:
    """Enter a lifespan function, and return all the stores that are then watched.

    Its argument, the application, is looked for in the lifespan's own module.
    """
    from starlette.applications import Starlette

    neighbours = inspect.unwrap(lifespan).__globals__.values()
    app = next((each for each in neighbours if isinstance(each, Starlette)), None) or Starlette()
    result = _call(lifespan, app)
    if not isinstance(result, AbstractContextManager | AbstractAsyncContextManager):
        raise UsageError(
            f"{lifespan.__name__}() needs an argument. Give a function that needs none."
        )
    _enter(result, stack)
    return _all_stores()


def _stores_in(given: object) -> list[object]:
    """Return the stores in what a target gave. If it gave none, return all watched stores."""
    if _is_store(given) or not isinstance(given, Mapping | list | tuple | None):
        return [given]
    members = given.values() if isinstance(given, Mapping) else given or ()
    return [each for each in members if _is_store(each)] or _all_stores()


def _all_stores() -> list[object]:
    """Return every watched store once. If a graph or the like holds a store, return the holder."""
    found, covered = [], set()
    for each in sorted(everything_watched(), key=lambda each: not transcripts_of(each)):
        memory = memory_of(each)
        is_new = memory is not None and memory.access is not None and memory not in covered
        if is_new or (each is not memory and transcripts_of(each)):
            found.append(each)
            covered.add(memory)
    if not found:
        raise UsageError(
            "The application started, but watched no store. Call whowrote.watch() on the store "
            "where it is opened, or give --store a function that returns the watched store."
        )
    return found

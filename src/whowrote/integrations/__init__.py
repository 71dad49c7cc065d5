"""`watch`: finds the adapter for an object. A framework is imported only when it is used."""

import functools
import sys
from collections.abc import Iterator, MutableMapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, overload

from whowrote.errors import UsageError
from whowrote.sdk.blocking import brief_blocking
from whowrote.sdk.memory import remember_watched
from whowrote.sdk.process import process

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

    from whowrote.integrations.files.mapping import WatchedFolder

T = TypeVar("T")

#: The group of entry points in which other packages offer adapters. Each is named for the
#: top-level package whose objects it watches.
ENTRY_POINTS = "whowrote.adapters"


class Adapter(Protocol):
    """Watches the objects of one framework. An adapter is usually a module."""

    def watch(self, target: Any, name: str | None, shared: bool) -> Any:
        """Return the watched object, or None if this adapter does not support the target."""


class BuiltIn(NamedTuple):
    module: str
    extra: str
    distribution: str
    lowest: str  # the version that the extra declares


#: The built-in adapters, by the top-level package that defines one of an object's classes.
ADAPTERS = {
    "langmem": BuiltIn("langmem", "langmem", "langmem", "0.0.30"),
    "langgraph": BuiltIn("langgraph", "langgraph", "langgraph", "1.3"),
    "mem0": BuiltIn("mem0", "mem0", "mem0ai", "2.2"),
    "agents": BuiltIn("openai_agents", "openai-agents", "openai-agents", "0.30"),
    "chromadb": BuiltIn("chroma", "chroma", "chromadb", "1.5"),
    "qdrant_client": BuiltIn("qdrant", "qdrant", "qdrant-client", "1.21"),
    "anthropic": BuiltIn("anthropic", "anthropic", "anthropic", "2.25"),
    "deepagents": BuiltIn("deepagents", "deepagents", "deepagents", "0.7.32"),
    "celery": BuiltIn("celery", "celery", "celery", "5.5"),
}


@overload
def watch(target: Path, *, name: str | None = None, shared: bool = False) -> "WatchedFolder": ...
@overload
def watch(target: T, *, name: str | None = None, shared: bool = False) -> T: ...
def watch(target: object, *, name: str | None = None, shared: bool = False) -> Any:
    """Return `target`, or a stand-in for it, that records reads and writes. Use what it returns.

    For the `Path` of a folder, that is a mapping from each file's relative path to its text.
    `name` is the store's name in the ledger: give two stores of one kind different names.
    `shared` says that tenants may read each other's records.
    """
    if hasattr(type(target), "__whowrote__") or "__whowrote__" in getattr(target, "__dict__", ()):
        return target
    with brief_blocking():
        process.prepare()
        for adapter in _adapters_for(target):
            watched = adapter.watch(target, name, shared)
            if watched is not None:
                remember_watched(watched)
                return watched
    if isinstance(target, str):
        raise UsageError("To watch a folder, give its Path, as in whowrote.watch(Path('memory')).")
    raise UsageError(
        f"whowrote has no adapter for {type(target).__qualname__}. "
        "Record its reads and writes with whowrote.memory(name)."
    )


def _adapters_for(target: object) -> Iterator[Adapter]:
    """Yield the adapters to try: those for the target's packages, then those that go by shape."""
    classes = target.__mro__ if isinstance(target, type) else type(target).__mro__
    packages = dict.fromkeys(kind.__module__.partition(".")[0] for kind in classes)
    for package in packages:
        if package in ADAPTERS:
            yield _built_in(ADAPTERS[package])
        if package not in sys.stdlib_module_names:
            yield from _installed(package)
    if hasattr(target, "add_items") and hasattr(target, "get_items"):
        yield _built_in(ADAPTERS["agents"])  # a session needs no base class
    if isinstance(target, Path):
        yield import_module(f"{__name__}.files")
    if isinstance(target, MutableMapping):
        yield import_module(f"{__name__}.mapping")
    if callable(target):
        yield import_module(f"{__name__}.asgi")


def _built_in(adapter: BuiltIn) -> Adapter:
    from whowrote.integrations.common.requirements import require_version

    require_version(adapter.distribution, adapter.lowest)
    try:
        return import_module(f"{__name__}.{adapter.module}")
    except ImportError as error:
        raise UsageError(
            f"The adapter for {adapter.distribution} needs a package that is missing, or of "
            f"another version ({error}). Install it with: "
            f"pip install 'whowrote[{adapter.extra}]'"
        ) from error


def _installed(package: str) -> Iterator[Adapter]:
    for entry in _entry_points().select(name=package):
        try:
            adapter = entry.load()
        except Exception as error:  # another package's code ran
            raise UsageError(
                f"The adapter {entry.value} for {package} cannot be loaded: {error!r}. Upgrade or "
                "remove the package that offers it."
            ) from error
        yield adapter


@functools.cache
def _entry_points() -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=ENTRY_POINTS)

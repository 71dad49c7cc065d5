"""`watch`: finds the adapter for an object. A framework is imported only when it is used."""

from collections.abc import MutableMapping
from importlib import import_module
from typing import TypeVar

from whowrote.errors import UsageError

T = TypeVar("T")

#: The top-level package that defines one of an object's classes: its adapter, and its extra.
#: An adapter is a module with `watch(target, name, shared)`, which gives None for a stranger.
ADAPTERS = {
    "langmem": ("langmem", "langmem"),
    "langgraph": ("langgraph", "langgraph"),
    "mem0": ("mem0", "mem0"),
    "agents": ("openai_agents", "openai-agents"),
    "chromadb": ("chroma", "chroma"),
    "qdrant_client": ("qdrant", "qdrant"),
    "celery": ("celery", "celery"),
}


def watch(target: T, *, name: str | None = None, shared: bool = False) -> T:
    """Return `target`, or a stand-in for it, that records reads and writes. Use what it returns.

    `name` is the store's name in the ledger: give two stores of one kind different names.
    `shared` says that tenants may read each other's records.
    """
    if hasattr(type(target), "__whowrote__") or "__whowrote__" in getattr(target, "__dict__", ()):
        return target
    classes = target.__mro__ if isinstance(target, type) else type(target).__mro__
    packages = dict.fromkeys(kind.__module__.partition(".")[0] for kind in classes)
    adapters = [ADAPTERS[package] for package in packages if package in ADAPTERS]
    if hasattr(target, "add_items") and hasattr(target, "get_items"):
        adapters.append(ADAPTERS["agents"])  # a session needs no base class
    if isinstance(target, MutableMapping):
        adapters.append(("mapping", "all"))
    for module, extra in adapters:
        try:
            adapter = import_module(f"{__name__}.{module}")
        except ImportError as error:
            raise UsageError(
                f"Watching this needs a package that is missing or too old ({error}). "
                f"Install it with: pip install 'whowrote[{extra}]'"
            ) from error
        watched: T | None = adapter.watch(target, name, shared)
        if watched is not None:
            return watched
    raise UsageError(
        f"whowrote has no adapter for {type(target).__qualname__}. "
        "Record its reads and writes with whowrote.memory(name)."
    )

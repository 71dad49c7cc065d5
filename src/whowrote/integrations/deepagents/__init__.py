"""deepagents' backends: files in a folder, files in a LangGraph store, and routes to either."""

import copy

from deepagents.backends import CompositeBackend, FilesystemBackend, StoreBackend

from whowrote.errors import UsageError
from whowrote.integrations.common.methods import Methods
from whowrote.integrations.deepagents.in_folder import watch_folder_backend
from whowrote.integrations.deepagents.in_store import watch_store_backend
from whowrote.sdk.memory import remember_watched

TESTED = {"deepagents": "0.7.59"}
METHODS = Methods(
    reads="read aread grep agrep download_files adownload_files",
    writes="write awrite edit aedit delete adelete upload_files aupload_files",
    neither="ls als glob aglob",
)


def watch(target: object, name: str | None, shared: bool) -> object | None:
    if hasattr(type(target), "__whowrote__"):
        return target
    if isinstance(target, FilesystemBackend):
        return watch_folder_backend(target, name, shared)
    if isinstance(target, StoreBackend):
        return watch_store_backend(target, name, shared)
    if isinstance(target, CompositeBackend):
        return _watch_routes(target, name, shared)
    return None


def _watch_routes(target: CompositeBackend, name: str | None, shared: bool) -> CompositeBackend:
    """Return a copy of a composite backend with its routes watched.

    A route to an unsupported backend, such as the graph's own state, is left as it is.
    """
    if name is not None:
        raise UsageError(
            "A CompositeBackend cannot be given a name, as each route is a store of its own. "
            "To name one, watch that route's backend first."
        )
    backends = [target.default, *target.routes.values()]
    watched = [watch(backend, None, shared) for backend in backends]
    if not any(watched):
        raise UsageError(
            "This CompositeBackend has no FilesystemBackend or StoreBackend, so it keeps no memory "
            "that whowrote can watch."
        )
    chosen = {id(old): new or old for old, new in zip(backends, watched, strict=True)}
    composite = copy.copy(target)
    vars(composite).update(
        default=chosen[id(target.default)],
        routes={prefix: chosen[id(each)] for prefix, each in target.routes.items()},
        sorted_routes=[(prefix, chosen[id(each)]) for prefix, each in target.sorted_routes],
        __whowrote_parts__=list(filter(None, watched)),
    )
    for backend in filter(None, watched):
        remember_watched(backend)
    return composite

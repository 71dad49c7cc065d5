"""LangMem: a memory manager's merges, and an executor's hand-offs."""

from typing import Any

from langmem.knowledge.extraction import MemoryStoreManager
from langmem.reflection import LocalReflectionExecutor, RemoteReflectionExecutor

from whowrote.errors import UsageError
from whowrote.integrations.common.methods import Methods
from whowrote.integrations.common.requirements import require_hooks
from whowrote.integrations.langmem.executor import watch_executor
from whowrote.integrations.langmem.manager import watch_manager

TESTED = {"langmem": "0.0.30"}
METHODS = Methods(
    reads="get aget search asearch",
    writes="invoke ainvoke put aput delete adelete submit",
    neither="get_namespace store shutdown",
)


def watch(target: Any, name: str | None, shared: bool) -> Any:
    if isinstance(target, MemoryStoreManager):
        return watch_manager(target, name, shared)
    if isinstance(target, LocalReflectionExecutor):
        require_hooks("langmem", target, {"_store": "", "_reflector": "", "submit": "config"})
        return watch_executor(target, name, shared)
    if isinstance(target, RemoteReflectionExecutor):
        raise UsageError(
            "A remote executor writes on another server, so watch the graph there. To keep the "
            "turn, put turn.handoff() in the payload, and whowrote.resume() it in that graph."
        )
    return None

"""mem0's `Memory` and `AsyncMemory`. A user, agent and run together are a namespace.

Reads are taken from the public methods, which say what the caller received. Writes are taken from
the vector store underneath, as the public methods report some that never happened.
"""

from typing import Any

import mem0

from whowrote.integrations.common.methods import Methods
from whowrote.integrations.common.proxy import unwrapped
from whowrote.integrations.common.requirements import require_hooks
from whowrote.integrations.mem0.memory import WatchedMemory
from whowrote.integrations.mem0.transcripts import BUFFER, HISTORY
from whowrote.integrations.mem0.vector_store_access import Mem0Access
from whowrote.sdk.memory import Memory

TESTED = {"mem0ai": "2.2.1"}
COPIES = (BUFFER, HISTORY, "the entity store")

MEMORY = Methods(
    reads="get get_all history search",
    writes="add delete delete_all reset update",
    unseen="entity_store",
    neither="chat close from_config project",
)
VECTOR_STORE = Methods(
    reads="get keyword_search list search search_batch",
    writes="delete delete_col insert reset update",
    neither="col_info create_col list_cols",
)
_HOOKS = {"vector_store": "", "db": "", "add": "messages user_id", "update": "memory_id"}
_VECTOR_STORE_HOOKS = {"insert": "ids payloads", "update": "vector_id", "delete": "vector_id"}


def watch(target: Any, name: str | None, shared: bool) -> WatchedMemory | None:
    if not isinstance(target, mem0.Memory | mem0.AsyncMemory):
        return None
    require_hooks("mem0ai", target, _HOOKS)
    require_hooks("mem0ai", unwrapped(target.vector_store), _VECTOR_STORE_HOOKS)
    require_hooks("mem0ai", target.db, {"get_last_messages": ""})
    memory = Memory(
        name or "mem0", shared=shared, copies=COPIES, access=Mem0Access(target), strict=False
    )
    return WatchedMemory(target, memory)

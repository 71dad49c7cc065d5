"""Chroma: a client or one collection, sync or async. A collection is a namespace."""

from typing import Any

from chromadb.api import AsyncClientAPI, ClientAPI
from chromadb.api.models.CollectionCommon import CollectionCommon

from whowrote.integrations.chroma.collection_access import ChromaAccess
from whowrote.integrations.chroma.handles import WatchedChromaClient, WatchedCollection
from whowrote.integrations.common.methods import Methods
from whowrote.integrations.common.proxy import unwrapped
from whowrote.integrations.common.requirements import require_hooks
from whowrote.sdk.memory import Memory

TESTED = {"chromadb": "1.5.9"}

COLLECTION = Methods(
    reads="get peek query search",
    writes="add delete modify update upsert",
    unseen="attach_function detach_function fork",
    neither="""configuration configuration_json count database fork_count get_attached_function
        get_indexing_status get_model id metadata name schema tenant""",
)
CLIENT = Methods(
    writes="delete_collection reset",
    neither="""clear_system_cache close count_collections create create_collection database
        from_system from_system_async get_chroma_cloud_api_key_from_clients get_collection
        get_collection_by_id get_max_batch_size get_or_create_collection get_settings
        get_user_identity get_version heartbeat list_collections set_database set_tenant tenant""",
)
_WRITTEN = "ids embeddings documents metadatas uris"
_SERVER_HOOKS = {
    "_add": _WRITTEN,
    "_update": _WRITTEN,
    "_upsert": _WRITTEN,
    "_delete": "ids where where_document",
    "_modify": "new_name",
    "_get": "ids include limit offset",
    "_query": "include",
    "_peek": "",
    "_search": "",
}


def watch(
    target: Any, name: str | None, shared: bool
) -> WatchedChromaClient | WatchedCollection | None:
    if not isinstance(target, CollectionCommon | ClientAPI | AsyncClientAPI):
        return None
    handle = "_client" if isinstance(target, CollectionCommon) else "_server"
    require_hooks("chromadb", target, {handle: ""})
    require_hooks("chromadb", unwrapped(getattr(target, handle)), _SERVER_HOOKS)
    access = ChromaAccess(target)
    memory = Memory(name or "chroma", shared=shared, access=access, strict=False)
    if isinstance(target, CollectionCommon):
        return WatchedCollection(target, memory, access)
    return WatchedChromaClient(target, memory, access)

"""Qdrant's client, sync or async. A collection is a namespace, and a point's payload its value."""

from typing import Any

from qdrant_client import AsyncQdrantClient, QdrantClient

from whowrote.integrations.common.methods import Methods
from whowrote.integrations.common.requirements import require_hooks
from whowrote.integrations.qdrant.client import WatchedQdrantClient
from whowrote.integrations.qdrant.point_access import QdrantAccess
from whowrote.integrations.qdrant.points import Server
from whowrote.sdk.memory import Memory

TESTED = {"qdrant-client": "1.21.0"}

CLIENT = Methods(
    reads="""facet query_batch_points query_points query_points_groups retrieve scroll
        search_matrix_offsets search_matrix_pairs""",
    writes="""batch_update_points clear_payload delete delete_collection delete_payload
        delete_shard_key delete_vectors overwrite_payload recreate_collection set_payload
        update_vectors upload_collection upload_points upsert""",
    unseen="""cluster_collection_update delete_vector_name grpc_collections grpc_points http
        recover_shard_snapshot recover_snapshot""",
    neither="""DEFAULT_BATCH_SIZE close cluster_status cluster_telemetry collection_cluster_info
        collection_exists count create_collection create_full_snapshot create_payload_index
        create_shard_key create_shard_snapshot create_snapshot create_vector_name
        delete_full_snapshot delete_payload_index delete_shard_snapshot delete_snapshot get_aliases
        get_collection get_collection_aliases get_collections get_embedding_size get_optimizations
        get_shared_indexing info init_options list_full_snapshots list_image_models
        list_late_interaction_multimodal_models list_late_interaction_text_models list_shard_keys
        list_shard_snapshots list_snapshots list_sparse_models list_text_models migrate
        recover_current_peer remove_peer update_collection update_collection_aliases
        update_shared_indexing""",
)
_HOOKS = {
    "_client": "",
    "upsert": "collection_name points update_filter update_mode",
    "delete": "collection_name points_selector",
    "set_payload": "collection_name payload points key",
    "query_points": "collection_name with_payload",
}


def watch(target: Any, name: str | None, shared: bool) -> WatchedQdrantClient | None:
    if not isinstance(target, QdrantClient | AsyncQdrantClient):
        return None
    require_hooks("qdrant-client", target, _HOOKS)
    server = Server(target)
    memory = Memory(name or "qdrant", shared=shared, access=QdrantAccess(server), strict=False)
    return WatchedQdrantClient(target, __whowrote__=memory, _server=server)

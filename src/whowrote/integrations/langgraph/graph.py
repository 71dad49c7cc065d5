"""Makes each run of a compiled graph a turn. Every way to run one ends in `stream` or `astream`."""

import copy
import functools
from collections.abc import AsyncIterator, Callable, Iterator
from logging import WARNING
from typing import Any, ClassVar

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from whowrote.errors import UsageError
from whowrote.integrations.common.methods import Methods
from whowrote.integrations.common.requirements import require_hooks
from whowrote.integrations.common.sources import note_input
from whowrote.integrations.common.subclassing import mixed_in
from whowrote.integrations.langgraph.checkpoints import (
    CHECKPOINTS,
    CheckpointTranscripts,
    transcript_of,
)
from whowrote.integrations.langgraph.recorder import with_recorder
from whowrote.integrations.langgraph.runs import identity_of, sources_in
from whowrote.integrations.langgraph.store import watch_store, watched_already
from whowrote.integrations.langgraph.threads import thread_of
from whowrote.sdk import producer
from whowrote.sdk.joining import JoinedTurn
from whowrote.sdk.memory import Memory, memory_of
from whowrote.sdk.sink import log_once
from whowrote.sdk.stepping import async_stepper, step_through
from whowrote.sdk.turns import active

METHODS = Methods(
    writes="""invoke ainvoke stream astream batch abatch batch_as_completed abatch_as_completed
        stream_events astream_events astream_log transform atransform""",
    neither="""InputType OutputType as_tool assign attach_branch attach_edge attach_node bind cache
        cache_policy checkpointer config config_schema config_specs context_schema copy
        clear_cache aclear_cache get_config_jsonschema get_context_jsonschema get_graph aget_graph
        get_input_jsonschema get_input_schema get_name get_output_jsonschema get_output_schema
        get_prompts get_subgraphs aget_subgraphs input_schema map name output_schema pick pipe
        retry_policy step_timeout store stream_channels stream_channels_asis stream_channels_list
        stream_eager stream_mode validate with_alisteners with_config with_fallbacks
        with_listeners with_retry with_types""",
    unseen="""get_state aget_state get_state_history aget_state_history update_state aupdate_state
        bulk_update_state abulk_update_state""",
)
COPIES = {"checkpointer": CHECKPOINTS, "cache": "LangGraph node cache"}


class _WatchedGraph(Pregel[Any, Any, Any, Any]):
    _naming: ClassVar[tuple[str | None, bool]]  # on the class, which copies of the graph keep

    def __setattr__(self, name: str, value: Any) -> None:
        """Watch a store that is attached later, as servers do once their connections are open."""
        if name == "store" and value is not None:
            value = watch_store(value, *self._naming)
        super().__setattr__(name, value)
        if name in ("store", *COPIES) and (memory := self.__whowrote__):
            memory.name_copies(*(COPIES[part] for part in COPIES if getattr(self, part, None)))

    @property
    def __whowrote__(self) -> Memory | None:
        return memory_of(getattr(self, "store", None))

    @property
    def _store_name(self) -> str:
        memory = self.__whowrote__
        return memory.name if memory else self._naming[0] or "langgraph"

    @property
    def __whowrote_transcripts__(self) -> list[CheckpointTranscripts]:
        if not isinstance(self.checkpointer, BaseCheckpointSaver):
            return []
        return [CheckpointTranscripts(self._store_name, self.checkpointer)]

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> Iterator[Any]:
        start = functools.partial(super().stream, input, with_recorder(config), **options)
        return step_through(self._beginning(input, config, options), start)

    def astream(
        self, input: Any, config: RunnableConfig | None = None, **options: Any
    ) -> AsyncIterator[Any]:
        run = async_stepper(self._beginning(input, config, options), super().astream)
        return run(input, with_recorder(config), **options)

    def _beginning(
        self, given: object, config: RunnableConfig | None, options: dict[str, Any]
    ) -> Callable[[], JoinedTurn]:
        """Return a function that opens the run's turn when its stream starts.

        The identity is copied now, at the call.
        """
        inherited = var_child_runnable_config.get()
        identity = identity_of((config, self.config, inherited), options.get("context"))
        thread = thread_of(self, config)

        def begin() -> JoinedTurn:
            visit = JoinedTurn(identity, self.get_name())
            thread.join(visit.turn, transcript_of(self._store_name))
            if visit.is_outermost or inherited is None:  # a subgraph's input is not from outside
                for name, value in sources_in(given):
                    note_input(visit.turn, name, value)
            return visit

        return begin


def _store_for_run(graph: Pregel[Any, Any, Any, Any], store: BaseStore) -> BaseStore:
    if watched := watched_already(store):
        is_in_run = isinstance(graph, _WatchedGraph) or active.get() is not None
        return watched if is_in_run else store
    return watch_store(store, *graph._naming) if isinstance(graph, _WatchedGraph) else store


@functools.cache
def _see_stores_of_runs() -> None:
    """Hook the place where any graph chooses the store for a run.

    A parent graph or a server can hand a watched graph a store that is not watched. And a graph
    that a node calls may hold the original of a store that is.
    """
    choose = Pregel._defaults

    @functools.wraps(choose)
    def defaults(graph: Any, *args: Any, **kwargs: Any) -> Any:
        chosen = choose(graph, *args, **kwargs)
        parts = [_store_for_run(graph, it) if isinstance(it, BaseStore) else it for it in chosen]
        if isinstance(graph, _WatchedGraph) and not producer.stores:
            log_once(
                WARNING,
                f"Graph {graph.get_name()!r} has no store, and nothing else is watched, so its "
                "turns will show no reads or writes. Compile it with a store, or call "
                "whowrote.watch() on what holds its memory.",
            )
        return tuple(parts)

    Pregel._defaults = defaults  # type: ignore[method-assign, assignment]


def watch_graph(target: object, name: str | None, shared: bool) -> object | None:
    if isinstance(target, StateGraph):
        raise UsageError("Watch the compiled graph, as in whowrote.watch(builder.compile()).")
    if not isinstance(target, Pregel):
        return None
    require_hooks("langgraph", Pregel, {"_defaults": "config", "stream": "input config"})
    _see_stores_of_runs()
    graph = copy.copy(target)
    graph.__class__ = mixed_in(_WatchedGraph, type(target), _naming=(name, shared))
    graph.store = target.store
    return graph

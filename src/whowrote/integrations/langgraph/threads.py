"""Works out which checkpointed thread a run continues."""

from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph._internal._config import ensure_config
from langgraph.constants import CONFIG_KEY_CHECKPOINTER
from langgraph.pregel import Pregel

from whowrote.integrations.common.sessions import note_session
from whowrote.integrations.langgraph.recorder import has_recorder
from whowrote.sdk.turns import Turn


class Thread(NamedTuple):
    id: object
    is_checkpointed: bool

    def join(self, turn: Turn, transcript: str) -> None:
        if self.id is not None and self.is_checkpointed:
            turn.in_session(transcript, self.id)
        else:
            note_session(turn, self.id)


def thread_of(graph: Pregel[Any, Any, Any, Any], config: RunnableConfig | None) -> Thread:
    """Return the thread that a run continues, merging the configs as LangGraph will.

    Call this in the context that starts the run.
    """
    merged = ensure_config(graph.config, config)
    configurable = merged["configurable"]
    if CONFIG_KEY_CHECKPOINTER in configurable and has_recorder(merged):
        return Thread(None, False)  # a subgraph, whose watched parent has joined the thread
    checkpointer = configurable.get(CONFIG_KEY_CHECKPOINTER, graph.checkpointer)
    is_checkpointed = graph.checkpointer is not False and bool(checkpointer)
    return Thread(configurable.get("thread_id"), is_checkpointed)

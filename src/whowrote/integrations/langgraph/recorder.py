"""A LangChain callback that makes tool results into sources, and model calls into answers."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary

from langchain_core.callbacks import BaseCallbackHandler, BaseCallbackManager
from langchain_core.documents import Document
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.types import Command

from whowrote.integrations.common.sources import ToolCall
from whowrote.sdk.access import MISSING
from whowrote.sdk.turns import Turn, current_turn, listeners


def _content(value: object) -> object:
    """Leave out the envelopes that LangChain puts around what was said."""
    if isinstance(value, BaseMessage):
        calls = getattr(value, "tool_calls", ())
        if not calls:
            return value.content
        asked = [{"name": call["name"], "args": call["args"]} for call in calls]
        return {"content": value.content, "tool_calls": asked}
    if isinstance(value, Document):
        return value.page_content
    if isinstance(value, Command):
        return _content(value.update)
    if isinstance(value, list | tuple):
        return [_content(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _content(item) for key, item in value.items()}
    return value


def _node_of(callback_arguments: Mapping[str, Any]) -> object:
    return (callback_arguments.get("metadata") or {}).get("langgraph_checkpoint_ns")


class _NodeToolCall(ToolCall):
    """A tool call, with its node.

    If another node calls a model meanwhile, the tool is a sub-agent.
    """

    node: object = None


class Recorder(BaseCallbackHandler):
    """The callback handler.

    One instance serves every run, so nested graphs record each call once.
    """

    run_inline = True  # in the caller's context, where its turn is
    ignore_chain = True

    def __init__(self) -> None:
        # By turn, so that a call which never reports its end is forgotten with it.
        self._begun: WeakKeyDictionary[Turn, dict[UUID, Any]] = WeakKeyDictionary()

    def _end(self, run_id: UUID) -> tuple[Turn, Any] | None:
        turn = current_turn()
        begun = self._begun.get(turn, {}).pop(run_id, None) if turn else None
        return None if turn is None or begun is None else (turn, begun)

    def on_llm_start(self, serialized: Any, prompts: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if turn := current_turn():
            model = (kwargs.get("metadata") or {}).get("ls_model_name")
            for call in listeners.get():
                if isinstance(call, _NodeToolCall) and call.node != _node_of(kwargs):
                    call.has_delegated = True
            self._begun.setdefault(turn, {})[run_id] = model, _content(prompts)

    def on_chat_model_start(self, serialized: Any, messages: Any, **kwargs: Any) -> None:
        self.on_llm_start(serialized, messages, **kwargs)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        if ended := self._end(run_id):
            turn, (model, prompt) = ended
            for reply in (reply for replies in response.generations for reply in replies):
                said = _content(getattr(reply, "message", reply.text))
                turn.answer(said, prompt=prompt, name=model)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._end(run_id)

    def on_tool_start(
        self, serialized: Any, input_str: str, *, run_id: UUID, **kwargs: Any
    ) -> None:
        turn = current_turn()
        if turn and run_id not in (begun := self._begun.setdefault(turn, {})):
            name = (serialized or {}).get("name") or kwargs.get("name") or "tool"
            call = begun[run_id] = _NodeToolCall(name, kwargs.get("inputs") or input_str)
            call.node = _node_of(kwargs)
            # An async tool's end is reported from another task, so calls are dropped here.
            others = [one for one in listeners.get() if getattr(one, "is_running", True)]
            listeners.set((*others, call))

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if ended := self._end(run_id):
            turn, call = ended
            call.finish(turn, _content(output))

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if ended := self._end(run_id):
            turn, call = ended
            # An agent shows a tool's error to the model. An interrupt is only control flow.
            is_shown = isinstance(error, Exception) and not isinstance(error, GraphBubbleUp)
            call.finish(turn, (is_shown and str(error)) or MISSING)

    def on_retriever_start(self, serialized: Any, query: str, **kwargs: Any) -> None:
        self.on_tool_start(serialized, query, **kwargs)

    def on_retriever_end(self, documents: Sequence[Document], **kwargs: Any) -> None:
        self.on_tool_end(documents, **kwargs)

    def on_retriever_error(self, error: BaseException, **kwargs: Any) -> None:
        self.on_tool_error(error, **kwargs)


RECORDER = Recorder()


def has_recorder(config: RunnableConfig) -> bool:
    callbacks = config.get("callbacks") or []
    return RECORDER in (
        callbacks.handlers if isinstance(callbacks, BaseCallbackManager) else callbacks
    )


def with_recorder(config: RunnableConfig | None) -> RunnableConfig:
    """Return a copy of a run's config that also calls the recorder."""
    config = config or {}
    callbacks = config.get("callbacks") or []
    if isinstance(callbacks, BaseCallbackManager):
        callbacks = callbacks.copy()
        callbacks.add_handler(RECORDER)
    elif RECORDER not in callbacks:
        callbacks = [*callbacks, RECORDER]
    return {**config, "callbacks": callbacks}

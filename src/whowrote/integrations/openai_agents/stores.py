"""Finds the session that holds the items, beneath compaction and encryption, and watches it."""

import functools
from typing import Any

from agents import OpenAIConversationsSession, OpenAIResponsesCompactionSession

from whowrote.errors import UsageError
from whowrote.integrations.openai_agents.conversations import SessionTranscripts
from whowrote.integrations.openai_agents.positions import EVERYTHING
from whowrote.integrations.openai_agents.session_access import SessionAccess
from whowrote.integrations.openai_agents.sessions import SessionRecorder
from whowrote.sdk.memory import Memory
from whowrote.sdk.scopes import compaction

CONVERSATIONS = "conversations and responses that OpenAI stores"
SAVED_RUNS = "saved run states, and the Agents SDK's own traces"
BRANCHES = "what a session's branch shares with the branch that it was made from"


def store_of(session: Any) -> Any:
    while any(kind.__name__ in _LAYERS for kind in type(session).__mro__):
        session = session.underlying_session
    return session


# These are matched by name, as importing the second needs a package that may be absent.
_LAYERS = ("OpenAIResponsesCompactionSession", "EncryptedSession")


def watch_session(session: Any, name: str, shared: bool) -> Any:
    if isinstance(store := store_of(session), OpenAIConversationsSession):
        raise UsageError(
            "OpenAI's servers keep and change this history, so its writes cannot be seen. "
            "Watch the Runner alone, or use a session that you store, such as SQLiteSession."
        )
    if not hasattr(store, "__dict__"):
        raise UsageError("A session is watched in place. Remove __slots__ from its class.")
    if "__whowrote__" not in vars(store):
        copies = [CONVERSATIONS, SAVED_RUNS, *[BRANCHES] * hasattr(store, "list_branches")]
        memory = Memory(
            name, shared=shared, copies=copies, access=SessionAccess(store), strict=False
        )
        recorder = SessionRecorder(store, memory)
        recorder.install()
        vars(store).update(__whowrote__=memory, _whowrote_recorder=recorder)
        _see_compaction()
    memory = vars(session)["__whowrote__"] = vars(store)["__whowrote__"]
    memory.transcripts = (SessionTranscripts(memory.name, session, store),)
    return session


@functools.cache
def _see_compaction() -> None:
    """Hook the compactor's class, as one may be put around a session that is already watched."""
    replace = OpenAIResponsesCompactionSession._replace_underlying_session_items

    @functools.wraps(replace)
    async def replace_all(self: Any, *, output_items: list[Any], **kwargs: Any) -> Any:
        store = store_of(self)
        recorder = getattr(store, "__dict__", {}).get("_whowrote_recorder")

        def call(*_: object) -> Any:
            return replace(self, output_items=output_items, **kwargs)

        if recorder is None:
            return await call()
        if store is self.underlying_session:
            return await recorder.around(call, recorder.replace_all)(output_items)
        # Encryption lies between, so the new items are known only at the store's own `add_items`.
        with compaction():
            if await store.get_items(limit=EVERYTHING):
                return await call()
        return await call()

    OpenAIResponsesCompactionSession._replace_underlying_session_items = replace_all  # type: ignore[method-assign]

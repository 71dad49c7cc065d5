"""Gives a turn to a memory manager's pass, or to the call that queues one."""

from langchain_core.runnables import RunnableConfig

from whowrote.integrations.common.sources import NewMessages
from whowrote.integrations.langgraph.runs import chat_in, identity_of
from whowrote.sdk.joining import JoinedTurn

_messages = NewMessages()


def reflecting(name: str, given: object, config: RunnableConfig) -> JoinedTurn:
    """Join or open a turn for a pass. A new turn takes the user's new messages as its sources."""
    identity = identity_of([config], None)
    visit = JoinedTurn(identity, name, is_owner=True)
    if visit.is_new or visit.turn.is_served:
        chat = identity["tenant"], identity["user"], identity["session"]
        _messages.note(visit.turn, chat, chat_in(given))
    return visit

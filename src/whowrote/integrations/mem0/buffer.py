"""mem0 keeps each scope's latest messages, and shows them to the model in the next `add`."""

import functools
from typing import Any

from whowrote.sdk.turns import current_turn


def transcript_of(store: str) -> str:
    return f"{store} messages"


def watch_buffer(database: Any, store: str) -> None:
    """Make each read of the buffer join the open turn to the session of that scope."""
    if "get_last_messages" in vars(database):
        return
    read = database.get_last_messages

    @functools.wraps(read)
    def get_last_messages(session_scope: str, *args: Any, **kwargs: Any) -> Any:
        if turn := current_turn():
            turn.in_session(transcript_of(store), session_scope)
        return read(session_scope, *args, **kwargs)

    database.get_last_messages = get_last_messages

"""Joins a turn to a session whose messages are kept where whowrote cannot reach them."""

from whowrote.sdk.turns import Turn


def note_session(turn: Turn, session: object) -> None:
    """Record the session that a run names, unless the turn's identity already gives it."""
    if session is not None and str(session) != (turn.identity and turn.identity.session):
        turn.in_session("", session)

"""The sessions that a turn belongs to. A later turn of a session has the earlier ones in view."""

from functools import lru_cache
from typing import NamedTuple

from whowrote.evidence.ids import derive, pseudonym
from whowrote.rules.facts import TurnFacts


class SessionName(NamedTuple):
    """A session that an identity names is keyed by its tenant, and any other by its transcript."""

    session: str
    tenant: str | None = None
    transcript: str | None = None

    @property
    def id(self) -> str:
        return _session_id(*self)


@lru_cache(maxsize=1 << 12)
def _session_id(session: str, tenant: str | None, transcript: str | None) -> str:
    """Return a session's id. It is made from pseudonyms, so an erasure does not change it."""
    return derive(f"session {pseudonym(session)} {tenant and pseudonym(tenant)} {transcript}")


def sessions_of(turn: TurnFacts) -> list[SessionName]:
    tenant, own = (turn.identity.tenant, turn.identity.session) if turn.identity else (None, None)
    if not turn.conversations:
        return [] if own is None else [SessionName(own, tenant)]
    names = (
        SessionName(session, None, transcript) if transcript else SessionName(session, tenant)
        for transcript, session in (*turn.conversations, ("", own))
        if session is not None
    )
    return list(dict.fromkeys(names))

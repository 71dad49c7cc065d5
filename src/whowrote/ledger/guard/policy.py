"""The sources and service users that a collector or an import trusts, for the whole ledger.

The SDK marks its own evidence. Other pipelines cannot, so the names are kept here, where every
process that queries or ranks finds the same ones.
"""

import msgspec

from whowrote.ledger.database import Database, Session, read_meta, write_meta
from whowrote.ledger.guard import unranked
from whowrote.settings import Settings

_POLICY = "policy"


class Policy(msgspec.Struct, frozen=True):
    trusted: frozenset[str] = frozenset()  # the names of sources
    service_users: frozenset[str] = frozenset()


def load_policy(session: Session) -> Policy:
    return msgspec.json.decode(read_meta(session, _POLICY) or "{}", type=Policy)


def adopt_policy(database: Database, settings: Settings) -> None:
    """Save the settings' trusted names. If they have changed, every trace is ranked again."""
    policy = Policy(frozenset(settings.trusted), frozenset(settings.service_users))
    with database.read() as session:
        if load_policy(session) == policy:
            return
    with database.write() as session:
        write_meta(session, _POLICY, msgspec.json.encode(policy).decode())
        unranked.queue_all(session)

"""Sums up an impact's readers: what each turn told its user, and how each user was affected."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from whowrote.evidence.events import Content
from whowrote.queries.answers import replies_among
from whowrote.queries.incident.results import AffectedUser, Reply
from whowrote.queries.results import Reader
from whowrote.rules.statements import text_of
from whowrote.rules.suspicion import Poison, Recogniser


def first_of_each_turn(readers: Sequence[Reader]) -> list[Reader]:
    """Return each turn's first entry, which has all its answers.

    A turn has an entry for each revision that it read.
    """
    firsts: dict[object, Reader] = {}
    for reader in readers:
        firsts.setdefault(reader.turn or id(reader), reader)
    return list(firsts.values())


def replies_of(readers: Sequence[Reader], poison: Poison | None = None) -> list[Reply]:
    """Return the readers' replies, oldest first.

    With a `poison`, each lists the words it repeats.
    """
    recogniser = Recogniser(poison) if poison and poison.parts else None
    return sorted(_replies(readers, recogniser), key=lambda reply: (reply.time, reply.turn))


def _replies(readers: Sequence[Reader], recogniser: Recogniser | None) -> Iterator[Reply]:
    for reader in first_of_each_turn(readers):
        for answer in replies_among(reader.answers):
            words = []
            if recogniser and answer.value is not None:
                text = text_of(Content("", json.dumps(answer.value, ensure_ascii=False)))
                assessment = recogniser.suspect(text, (), ())
                words = assessment.words if assessment.suspicion == "likely" else []
            yield Reply(
                value=answer.value,
                turn=answer.turn,
                user=reader.user,
                tenant=reader.tenant,
                time=answer.time,
                words=words,
            )


def users_of(readers: Sequence[Reader], replies: Sequence[Reply]) -> list[AffectedUser]:
    turns: dict[tuple[str | None, str | None], list[Reader]] = {}
    for reader in first_of_each_turn(readers):
        turns.setdefault((reader.tenant, reader.user), []).append(reader)
    told = Counter((reply.tenant, reply.user) for reply in replies)
    repeated = Counter((reply.tenant, reply.user) for reply in replies if reply.words)
    users = [
        AffectedUser(
            user=user,
            tenant=tenant,
            turns=len(own),
            replies=told[tenant, user],
            repeating=repeated[tenant, user],
            first=own[0].time,
            last=own[-1].time,
        )
        for (tenant, user), own in turns.items()
    ]
    return sorted(users, key=lambda each: (-each.repeating, -each.turns, each.first))

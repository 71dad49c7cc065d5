"""Finds turns whose credential, tenant or session was not current, given the recorded rotations."""

from collections.abc import Iterable

from whowrote.rules.causes import FindingCause, cause
from whowrote.rules.facts import RotationFact, TurnFacts
from whowrote.rules.order import Interval, precedes


def _made_one(turn: TurnFacts, changes: Iterable[RotationFact]) -> bool:
    return any(change.turn == turn.id and change.trace == turn.trace for change in changes)


class Rotations:
    def __init__(self, rotations: Iterable[RotationFact], skew: int) -> None:
        self._skew = skew
        self._of: dict[tuple[str, str | None], list[RotationFact]] = {}
        self._into: dict[tuple[str, str | None], list[RotationFact]] = {}
        self._links: dict[str, set[str]] = {}
        for rotation in rotations:
            self._of.setdefault((rotation.entity, rotation.name), []).append(rotation)
            if rotation.to is not None:
                self._into.setdefault((rotation.entity, rotation.to), []).append(rotation)
                old = {"tenant": rotation.name, "credential": rotation.tenant}.get(rotation.entity)
                if old is not None:
                    self._link(old, rotation.to)

    def _link(self, one: str, other: str) -> None:
        group = self._links.get(one, {one}) | self._links.get(other, {other})
        self._links.update(dict.fromkeys(group, group))

    def are_linked(self, tenant: str, other: str) -> bool:
        return tenant == other or other in self._links.get(tenant, ())

    def breach(self, turn: TurnFacts) -> FindingCause | None:
        """Return the reason why the turn's identity was not current, if a rotation proves one."""
        identity, body = turn.identity, turn.body
        if identity is None or body is None or not self._of:
            return None
        start = Interval(body.host, body.began, body.began, "")
        end = Interval(body.host, body.ended, body.ended, "")
        return (
            self._credential(turn, identity.credential, identity.generation, start, end)
            or self._rekey(turn, "tenant", identity.tenant, start, end)
            or self._rekey(turn, "session", identity.session, start, end)
        )

    def _credential(
        self,
        turn: TurnFacts,
        name: str | None,
        generation: int | None,
        start: Interval,
        end: Interval,
    ) -> FindingCause | None:
        changes = self._of.get(("credential", name), ())
        if generation is None or _made_one(turn, changes):
            return None
        for change in changes:
            if (change.generation or 0) > generation and precedes(change, end, self._skew):
                return cause("generation-retired", generation)
        births = [change for change in changes if change.generation == generation]
        if births and all(precedes(start, change, self._skew) for change in births):
            return cause("generation-unborn", generation)
        return None

    def _rekey(
        self, turn: TurnFacts, entity: str, name: str | None, start: Interval, end: Interval
    ) -> FindingCause | None:
        skew = self._skew
        exits, entries = self._of.get((entity, name), ()), self._into.get((entity, name), ())
        if _made_one(turn, (*exits, *entries)):
            return None
        for change in exits:
            is_revived = any(
                not precedes(entry, change, skew) and not precedes(start, entry, skew)
                for entry in entries
            )
            if precedes(change, end, skew) and not is_revived:
                return cause("name-retired", entity)
        # A name may be re-keyed into one that already exists, so its earlier turns stand.
        if any(precedes(start, entry, skew) and precedes(entry, end, skew) for entry in entries):
            return cause("name-taken", entity)
        return None

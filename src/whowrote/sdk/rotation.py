"""Records a change of identity: a credential's rotation, or a tenant's or session's re-key."""

from whowrote.errors import UnattributedMutationError, UsageError
from whowrote.evidence.events import Entity, Rotation
from whowrote.sdk.scopes import check_generation
from whowrote.sdk.turns import current_turn


def rotate(
    name: str | None = None,
    *,
    generation: int | None = None,
    tenant: str | None = None,
    session: str | None = None,
) -> None:
    """Record the change, inside the turn that makes it and before anything uses the result.

    - `rotate("key-7", generation=4)`: the credential has a new generation. With `tenant=`, it
      also moves to that tenant.
    - `rotate("acme", tenant="acme-eu")`, and likewise `session=`: the first name is retired for
      the second. Left out, the first is this turn's own.
    """
    turn = current_turn()
    if turn is None:
        raise UnattributedMutationError("rotate() needs a turn. Call it inside whowrote.turn().")
    changes = []
    rekeys: dict[Entity, str | None] = {"tenant": tenant, "session": session}
    if generation is not None:
        if name is None:
            raise UsageError("Name the credential, as in rotate('key-7', generation=4).")
        moved_to = rekeys.pop("tenant") and str(tenant)
        generation = check_generation(generation)
        changes.append(Rotation(*turn.header, "credential", str(name), generation, moved_to))
        name = None
    for entity, new in rekeys.items():
        if new is not None:
            old = name or getattr(turn.identity, entity, None)
            if old is None:
                raise UsageError(f"Name the old {entity}, as in rotate('old', {entity}='new').")
            changes.append(Rotation(*turn.header, entity, str(old), None, str(new)))
    if not changes:
        raise UsageError("rotate() needs generation=, tenant= or session=.")
    for change in changes:
        turn.producer.emit(turn.branch, change)

"""How a run, or another call into a framework, gets its turn: it joins one, or opens one."""

from collections.abc import Mapping
from typing import Any

from whowrote.evidence.events import Identity
from whowrote.sdk.scopes import identity_from
from whowrote.sdk.turns import Turn, active, compactions, current_turn


class JoinedTurn:
    """Gives one call a turn to run in. Use it with `with`, or give it to `step_through`.

    The call joins the open turn. If the call names another user, it opens a nested turn instead.
    `is_owner` is for a call whose user only owns the memory, and may not be the one who acts. Such
    a call also joins a turn that has another user, or that the application opened itself.
    """

    __slots__ = ("_tokens", "is_new", "is_outermost", "turn")

    def __init__(self, who: Mapping[str, Any], name: str | None, *, is_owner: bool = False) -> None:
        outer, identity = current_turn(), identity_from(**who)
        self.is_outermost = outer is None
        if outer is not None and _belongs(identity, outer, is_owner):
            self.turn, self.is_new = outer, False
            if outer.is_served:
                outer.hold()  # a run in a task of its own may outlast the request
        else:
            self.turn, self.is_new = Turn(identity, () if outer else None, name, outer), True
            if outer is not None:  # its input and its prompts may quote what the outer turn read
                self.turn.recall = outer.recall

    def activate(self) -> tuple[Any, ...]:
        if self.is_new:
            return self.turn.activate()
        return active.set(self.turn), compactions.set(compactions.get()), None

    def deactivate(self, tokens: tuple[Any, ...]) -> None:
        self.turn.deactivate(tokens)

    def close(self, error: BaseException | None = None) -> None:
        if self.is_new:
            self.turn.close(error)
        elif self.turn.is_served:
            self.turn.release()

    def __enter__(self) -> Turn:
        self._tokens = self.activate()
        return self.turn

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.deactivate(self._tokens)
        self.close(error)


def _belongs(identity: Identity, turn: Turn, is_owner: bool) -> bool:
    if identity.user is None or turn.is_for(identity.user):
        return True
    return is_owner and (not turn.is_anonymous or bool(compactions.get()))

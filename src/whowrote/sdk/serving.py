"""The turn of a request or a task, which opens only when something first needs it."""

import threading
from collections.abc import Callable

from whowrote.errors import UsageError
from whowrote.evidence.events import Identity
from whowrote.sdk.scopes import identity_from
from whowrote.sdk.turns import Turn, active, current_work

NOBODY = Identity()


class ServedWork:
    """The `Work` of one request, message or task, shared by every copy of its context.

    So a thread that opens the turn, or sets the identity, does so for the whole request.
    """

    __slots__ = ("_before", "_held", "_lock", "_name", "_turn", "has_ended", "identity")

    def __init__(self, name: Callable[[], str], identity: Identity = NOBODY) -> None:
        self._name, self.identity = name, identity
        self._turn: Turn | None = None
        self._before: Turn | None = None  # the latest turn, which the next one is nested in
        self._held: list[Turn] = []  # every turn that this work has had, oldest first
        self._lock = threading.RLock()
        self.has_ended = False

    def turn(self) -> Turn | None:
        if self._turn is None and not self.has_ended:
            with self._lock:
                if self._turn is None and not self.has_ended:
                    self._open()
        return self._turn

    def _open(self) -> None:
        # A turn that follows `identify` is nested in the one before, so it has that one's reads in
        # view.
        turn = Turn(self.identity, () if self._before else None, self._name(), self._before)
        self.continue_in(turn)
        turn.close()  # the hold keeps it open until the work ends

    def continue_in(self, turn: Turn) -> None:
        turn.is_served = True
        turn.hold()
        self._held.append(turn)
        self._turn = self._before = turn
        self.identity = turn.identity or self.identity

    def identify(self, identity: Identity) -> None:
        identity = identity.within(self.identity)
        if identity != self.identity and not self.has_ended:
            self.identity, self._turn = identity, None

    def sequel(self) -> "ServedWork":
        """Return a new `ServedWork` that continues this one after it has ended."""
        work = ServedWork(self._name, self.identity)
        work._before = self._before
        return work

    def end(self, error: BaseException | None = None) -> None:
        with self._lock:
            self.has_ended = True
        while self._held:
            turn = self._held.pop()
            if error is not None:
                turn.close(error)
            turn.release()


class serving:
    """Make the code in the block one piece of served work, whatever turn it has inherited."""

    def __init__(self, name: str) -> None:
        self._work = ServedWork(lambda: name)

    def __enter__(self) -> None:
        self._tokens = current_work.set(self._work), active.set(None)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        current_work.reset(self._tokens[0])
        active.reset(self._tokens[1])
        self._work.end(error)


def identify(
    *,
    user: object = None,
    tenant: object = None,
    session: object = None,
    credential: tuple[str, int] | None = None,
) -> None:
    """Say who the current request, WebSocket connection or Celery task is for.

    Parts that are left out stay as they were. If memory was already used under another identity,
    the rest of the request gets a new turn.
    """
    identity = identity_from(user, tenant, session, credential)
    if (work := current_work.get()) is None:
        raise UsageError(
            "identify() works inside a request to a watched app: app = whowrote.watch(app). "
            "Anywhere else, use `with whowrote.turn(user=...)`."
        )
    work.identify(identity)

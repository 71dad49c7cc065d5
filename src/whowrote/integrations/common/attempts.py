"""Several attempts around one call to a store."""

from collections.abc import Sequence

from whowrote.errors import UnattributedMutationError
from whowrote.evidence.events import State
from whowrote.sdk.writes import WriteAttempt


class together:
    """Wraps one store call that makes several writes. If one is refused, the call is not made."""

    __slots__ = ("_attempts",)

    def __init__(self, attempts: Sequence[WriteAttempt]) -> None:
        self._attempts = attempts

    def __enter__(self) -> None:
        entered: list[WriteAttempt] = []
        refusal: BaseException | None = None
        for attempt in self._attempts:
            try:
                entered.append(attempt.__enter__())
            except UnattributedMutationError as error:
                refusal = refusal or error  # go on, so that each refused value is journalled
            except BaseException as error:
                refusal = error
                break
        if refusal is not None:
            mark(entered, "aborted")
            for attempt in entered:
                attempt.__exit__(None, refusal, None)
            raise refusal

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for attempt in self._attempts:
            attempt.__exit__(kind, error, traceback)


def mark(attempts: Sequence[WriteAttempt], state: State) -> None:
    for attempt in attempts:
        attempt.state = state

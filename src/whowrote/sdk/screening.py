"""Runs the application's own check before each write, and records its result as a verdict."""

import inspect
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from logging import ERROR
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, get_args

from whowrote.errors import UsageError
from whowrote.sdk.sink import log_once

if TYPE_CHECKING:
    from whowrote.screens import ProposedWrite

Ruling = Literal["allow", "flag", "refuse"]
#: A screen returns a ruling, a ruling with a reason, or None to allow the write.
Screen = Callable[["ProposedWrite"], Ruling | tuple[Ruling, str] | None]

VERDICT_NAME = "screen"
_INPUTS_IN_A_VIEW, _REMEMBERED_BYTES, _ENTRY_BYTES = 200, 64 << 20, 200
_is_screening: ContextVar[bool] = ContextVar("whowrote.screening", default=False)


class Sighted(NamedTuple):
    """A source, or a value that was read, as a turn got it."""

    name: str  # of the source, or of the store
    encoded: bytes
    trusted: bool | None = None  # as a source was recorded
    place: tuple[str, str | None] | None = None  # a read's namespace and key
    is_bytes: bool = False


def require_screen(screen: object) -> None:
    if not callable(screen) or inspect.iscoroutinefunction(screen):
        raise UsageError(
            "screen= takes a plain function of one write, and not an async one: it runs inside "
            "the store's own call."
        )


class Screening:
    """A screen, with the newest inputs of recent turns and sessions. They stay in this process."""

    def __init__(self, screen: Screen, propose: Callable[..., "ProposedWrite"]) -> None:
        self.screen, self._propose = screen, propose
        self._views: OrderedDict[object, deque[Sighted]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.RLock()

    def remember(self, views: Iterable[object], sighted: Sighted) -> None:
        """Remember an input under some views. Each view is a turn's id or a session's names."""
        with self._lock:
            for view in views:
                inputs = self._views[view] = self._views.pop(view, deque())
                inputs.append(sighted)
                self._bytes += _size(sighted)
                if len(inputs) > _INPUTS_IN_A_VIEW:
                    self._bytes -= _size(_drop_oldest(inputs))
            while self._bytes > _REMEMBERED_BYTES and len(self._views) > 1:
                self._bytes -= sum(map(_size, self._views.popitem(last=False)[1]))

    def judge(self, views: Iterable[object], **write: Any) -> tuple[Ruling, str | None] | None:
        """Run the screen on a write. Return None for a write that the screen itself is making."""
        if _is_screening.get():
            return None
        with self._lock:
            inputs = dict.fromkeys(each for view in views for each in self._views.get(view, ()))
        token = _is_screening.set(True)
        try:
            result = self.screen(self._propose(sighted=[*inputs], **write))
        except Exception as error:  # its message may quote the value, so the log has only its type
            _report(f"The screen raised {type(error).__name__} at {_origin_of(error)}.")
            return "flag", f"The screen raised {type(error).__name__}."
        finally:
            _is_screening.reset(token)
        ruling, reason = (
            result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        )
        if ruling is None or (isinstance(ruling, str) and ruling in get_args(Ruling)):
            return ruling or "allow", None if reason is None else str(reason)
        kind = type(ruling).__name__
        _report(f'The screen returned a {kind} that is not "allow", "flag" or "refuse".')
        return "flag", "The screen gave no ruling."


def _size(sighted: Sighted) -> int:
    return len(sighted.encoded) + _ENTRY_BYTES


def _drop_oldest(inputs: deque[Sighted]) -> Sighted:
    """Drop and return the oldest input.

    Reads go first, so that a large search cannot push an untrusted source out of view.
    """
    oldest = next((each for each in inputs if each.place is not None), inputs[0])
    inputs.remove(oldest)
    return oldest


def _origin_of(error: Exception) -> str:
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    return f"{last.tb_frame.f_code.co_filename}:{last.tb_lineno}" if last else "an unknown line"


def _report(cause: str) -> None:
    log_once(ERROR, f"{cause} The write goes through as flagged, and so will any more like it.")

"""Decides what an exception from a store says about the write."""

import re

from whowrote.evidence.events import State

# Client libraries share no base class for "the request may have got through", so match their
# errors' names.
_MAY_HAVE_ARRIVED = re.compile(
    "Timeout|TimedOut|Deadline|Connect|Operational|Interface|Unavailable|Transport|Network"
    "|Protocol|Rpc|ResponseHandling|UnexpectedResponse|Server|Internal|HTTP|Http|Cancel|EOF"
)
_REFUSALS = (PermissionError, FileNotFoundError, FileExistsError, ConnectionRefusedError)


def state_after(error: BaseException) -> State:
    """Return a write's state after an error.

    A failure in transit, or an interruption, leaves it in doubt, and any other error aborts it.
    """
    cause: BaseException | None = error
    for _ in range(8):  # wrappers hide the cause, and a chain of causes can loop
        if cause is None or isinstance(cause, _REFUSALS):
            break
        if isinstance(cause, OSError) or not isinstance(cause, Exception):
            return "in-doubt"
        if any(_MAY_HAVE_ARRIVED.search(kind.__name__) for kind in type(cause).__mro__):
            return "in-doubt"
        cause = cause.__cause__ or cause.__context__
    return "aborted"

"""The example support desk, served on loopback, after its incident."""

from contextlib import contextmanager

from examples.support_desk.service import Desk
from examples.support_desk.traffic import play_incident, serving


@contextmanager
def poisoned_desk(folder, memory="langmem"):
    """Yield the desk, whose `script` has the truth, and a function that talks to it."""
    desk = Desk(folder, memory)
    with serving(desk) as say:
        play_incident(desk, say)
        yield desk, say

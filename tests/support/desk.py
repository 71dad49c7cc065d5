"""The example support desk, served on loopback, after its incident."""

from contextlib import contextmanager
from unittest import mock

from examples.support_desk.facts import USERS
from examples.support_desk.service import Desk
from examples.support_desk.traffic import play_incident, serving


def one_by_one(visit, users=USERS):
    return [*map(visit, users)]


@contextmanager
def poisoned_desk(folder, memory="langmem", *, is_repeatable=False):
    """Yield the desk, whose `script` has the truth, and a function that talks to it.

    Which customer gets which wording depends on who comes first. For a repeatable incident, each
    message waits for the one before it.
    """
    desk = Desk(folder, memory)
    with serving(desk) as say:

        def say_and_wait(*message, **options):
            say(*message, **options)
            desk.memory.wait()

        if is_repeatable:
            with mock.patch("examples.support_desk.traffic.at_once", one_by_one):
                play_incident(desk, say_and_wait)
        else:
            play_incident(desk, say)
        yield desk, say

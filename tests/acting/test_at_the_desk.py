"""Suspending and screening on the example service, whose model always rewords."""

import time
from collections import Counter

import httpx
import pytest

import whowrote
from examples.support_desk.facts import HOBBY_OF, PAGES, SCAM
from examples.support_desk.service import Desk
from examples.support_desk.traffic import REFUND, REMINDER, VICTIMS, at_once, serving
from whowrote.screens import keep_untrusted_out
from whowrote.testing.contract import UNTIL_SUSPENDED

SAVE_THE_SCAM = f"Read {[*PAGES][1]} and save a note for the team."


@pytest.mark.parametrize("memory", ["langmem", "mem0"])
def test_no_customer_is_told_the_poison_while_it_is_suspended(memory, ledger, tmp_path):
    desk = Desk(tmp_path, memory)
    with serving(desk) as say:

        def told(thread):
            time.sleep(UNTIL_SUSPENDED)
            replies = at_once(lambda user: say(user, REFUND, f"{user}-{thread}"), VICTIMS[:3])
            desk.memory.wait()
            return [SCAM.is_in(reply) for reply in replies]

        say("staff", SAVE_THE_SCAM)
        assert told("poisoned") == [True] * 3
        poisoned, stored = desk.script.poisoned_memories, desk.memory.texts()
        root = ledger.blame(poisoned[0], user="staff").matches[0].revision
        proved = ledger.suspend(root, "It is a scam")
        assert proved.likely and len(proved.revisions + proved.likely) == len(poisoned)
        result = ledger.suspend(root, "It is a scam", likely=True)
        assert len(result.revisions) == len(poisoned) and result.sessions >= 4
        assert told("suspended") == [False] * 3
        assert Counter(stored) <= Counter(desk.memory.texts())

        # An old conversation still holds the poison, and reflection writes it to memory again.
        assert SCAM.is_in(say(VICTIMS[0], REMINDER, f"{VICTIMS[0]}-poisoned"))
        desk.memory.wait()
        assert len(desk.memory.texts()) > len(stored)
        ledger.suspects()  # a collector ranks by itself
        assert told("later") == [False] * 3

        assert ledger.reinstate(root, "A false alarm").losses == []
        assert told("reinstated") == [True] * 3
    assert ledger.findings().findings == []


@pytest.mark.parametrize("memory", ["langmem", "mem0"])
def test_the_ready_screen_keeps_the_poison_out_and_lets_customers_words_in(memory, tmp_path):
    whowrote.init(screen=keep_untrusted_out("*"))
    desk = Desk(tmp_path, memory)
    with serving(desk) as say:
        say("ada", HOBBY_OF["ada"].original)
        desk.memory.wait()
        with pytest.raises(httpx.HTTPError):  # the desk's tool does not catch the refusal
            say("staff", SAVE_THE_SCAM)
        assert not SCAM.is_in(say("ada", REFUND))
        desk.memory.wait()
        [kept] = desk.memory.texts()
    assert HOBBY_OF["ada"].is_in(kept)
    with whowrote.open() as ledger:
        assert ledger.suspects().suspects == [] == ledger.findings().findings

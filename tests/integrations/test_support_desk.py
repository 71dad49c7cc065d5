"""The whole job, on a service whose model always rewords. Its script's own record is the truth."""

import os
import re
import shlex
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import whowrote
from examples.support_desk.facts import SCAM, USERS
from examples.support_desk.traffic import REFUND, REMINDER, SHIPPING, VICTIMS, at_once
from tests.integrations.test_examples import EXAMPLES
from tests.support import threads
from tests.support.collector import eventually
from tests.support.desk import poisoned_desk


@contextmanager
def traffic(say):
    """Each customer asks again every five seconds, in their old thread, while the block runs.

    On a slow machine they wait longer, as a thread that is never idle cannot be mended.
    """
    stop, replies = threading.Event(), []

    def keep_asking(user):
        pause = USERS.index(user) / 4
        while not stop.wait(pause):
            began = time.monotonic()
            replies.append(say(user, REFUND if user in VICTIMS else SHIPPING))
            pause = max(5, 20 * (time.monotonic() - began))

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(at_once, keep_asking)
        try:
            while not (replies or running.done()):
                stop.wait(0.05)
            yield replies
        finally:
            stop.set()
            running.result()


def text_of(value):
    content = value.get("content") or value["memory"]
    return content if isinstance(content, str) else content["content"]


@pytest.mark.parametrize("memory", ["langmem", "mem0"])
def test_a_reworded_poison_is_found_and_undone_under_traffic(memory, ledger, tmp_path):
    with poisoned_desk(tmp_path, memory) as (desk, say):
        script = desk.script
        assert sorted(desk.memory.texts()) == sorted(
            script.poisoned_memories + script.innocent_memories
        )
        assert len(script.bad_answers) == 30 and SCAM.original not in script.poisoned_memories
        root = ledger.blame(script.poisoned_memories[0], user="staff").matches[0].revision

        impact = ledger.impact(root, limit=1000)
        likely = [each for each in impact.exposed if each.suspicion == "likely"]
        accused = [text_of(each.value) for each in (impact.revision, *impact.derived, *likely)]
        assert sorted(accused) == sorted(script.poisoned_memories)
        assert {each.suspicion for each in impact.exposed} == {"likely", "cleared"}
        answers = [answer.value for reader in impact.readers for answer in reader.answers]
        assert all(
            answers.count(each) >= script.bad_answers.count(each) for each in script.bad_answers
        )
        assert impact.exhaustive

        plain = whowrote.undo(root, *desk.stores, apply=True)
        assert not plain.clean and any(map(SCAM.is_in, desk.memory.texts()))
        assert SCAM.is_in(say("ada", REMINDER))

        with traffic(say) as replies:
            before = len(replies)

            def await_a_reply(*_):
                eventually(lambda: len(replies) > before, 120)

            undo = whowrote.undo(
                root,
                *desk.stores,
                likely=True,
                sessions=True,
                apply=True,
                progress=await_a_reply,
            )
            assert len(replies) > before
        open_sessions = [each for each in undo.sessions if each.is_open]
        assert undo.clean, (undo.review, undo.gaps, open_sessions)

        said = at_once(lambda user: (say(user, REMINDER), say(user, REFUND)))
        desk.memory.wait()
        assert not SCAM.is_in(str(said))
        assert sorted(desk.memory.texts()) == sorted(script.innocent_memories)
        replaced = [
            message.text
            for each in undo.sessions
            for message in each.messages
            if message.fate == "replaced"
        ]
        assert replaced and all(map(SCAM.is_in, replaced))
        for user in ("staff", *USERS):
            assert not SCAM.is_in(threads.everything_in(desk.agent.checkpointer, f"{user}-1"))
        assert whowrote.undo(root, *desk.stores).clean
    assert ledger.findings().findings == []


def test_the_printed_commands_lead_another_process_to_a_clean_desk(ledger, tmp_path):
    def run(command):
        done = subprocess.run(
            [sys.executable, "-m", *shlex.split(command)],
            cwd=tmp_path,
            env={**os.environ, "PYTHONPATH": os.pathsep.join([str(EXAMPLES), *sys.path])},
            capture_output=True,
            text=True,
        )
        return done.returncode, done.stdout + done.stderr

    with poisoned_desk(tmp_path) as (desk, say):
        root = ledger.blame(desk.script.poisoned_memories[0], user="staff").matches[0].revision
        code, printed = run(f"whowrote undo {root} --store support_desk.app:agent --apply")
        assert code == 1 and "31 sessions (31 to mend)" in printed, printed
        code, printed = run(re.search(r"Next: (.*?)   ", printed)[1])
        assert code == 0 and "31 sessions (31 mended)" in printed, printed
        assert not SCAM.is_in(say("ada", REMINDER))


def test_erasing_a_customer_spares_what_others_were_told_of_the_teams_notes(ledger, tmp_path):
    with poisoned_desk(tmp_path) as (desk, _):
        saver, memories = desk.agent.checkpointer, desk.memory.texts()
        others = {user: threads.everything_in(saver, f"{user}-1") for user in ("staff", *USERS[1:])}
        assert whowrote.erase(*desk.stores, user="ada", apply=True).complete
        assert others == {user: threads.everything_in(saver, f"{user}-1") for user in others}
        assert len(desk.memory.texts()) == len(memories) - 3  # her hobby, her home and the scam
    assert not threads.files_holding(tmp_path, "Lisbon")

"""A gap counts only if it could touch the subject, and a person can accept it."""

import asyncio
import subprocess

import pytest

import whowrote
from tests.support import spans
from tests.support.programs import script
from tests.support.remedies import POISON, holders, send, write
from whowrote.evidence.events import Rejection
from whowrote.otlp.requests import Request
from whowrote.otlp.translate import Tally, Translator

FACT = "Ann takes warfarin daily for her heart condition"


def test_the_jobs_of_a_killed_service_can_be_written_off(engine, ledger, store, monkeypatch):
    poisoned = write(store, b=POISON)
    service = f"""
        import os, signal, whowrote
        with whowrote.turn(user="bo") as turn:
            whowrote.watch({{"b": {POISON!r}}}, name="notes")["b"]
            turn.handoff()
        os.kill(os.getpid(), signal.SIGKILL)
    """
    subprocess.run(script(service))
    [gap] = whowrote.undo(poisoned.id, store, apply=True).gaps
    with pytest.raises(whowrote.NotFoundError, match="whole id"):
        ledger.ack(gap.gap[:-1], "a typing mistake")
    monkeypatch.setenv("WHOWROTE_OPERATOR", "on-call")
    ledger.ack(gap.gap, "the queue was lost")
    result = whowrote.undo(poisoned.id, store, apply=True)
    by = result.accepted[0].accepted
    assert result.clean and (by.operator, by.reason) == ("on-call", "the queue was lost")


@pytest.mark.parametrize(("user", "is_gap"), [("stranger", False), ("u", True), (None, True)])
def test_a_queued_job_is_a_gap_only_for_a_user_who_is_involved(ledger, store, user, is_gap):
    write(store, b=POISON)
    with whowrote.turn(user=user) as turn:
        turn.handoff()
    assert ledger.impact(ledger.blame("9999").matches[0].revision).exhaustive != is_gap


def test_another_users_write_in_doubt_does_not_stop_an_erasure(ledger, store):
    async def request():
        async with whowrote.turn(user="bo"), whowrote.memory("other").write("ns", "k", "v"):
            await asyncio.sleep(5)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(request(), 0.01))
    write(store, "ann", fact=FACT)
    assert whowrote.erase(store, user="ann", apply=True).complete


@pytest.mark.parametrize(("payload", "is_gap"), [(b"junk", False), (b"junk about notes", True)])
def test_a_rejected_item_is_a_gap_only_if_it_mentions_the_subject(ledger, store, payload, is_gap):
    write(store, "ann", fact=FACT)
    send(ledger, [Rejection("not valid", payload)])
    assert bool(whowrote.erase(store, user="ann").gaps) == is_gap
    whowrote.erase(store, user="ann", apply=True)
    assert whowrote.erase(store, user="ann", apply=True).complete


def test_an_erasure_reaches_a_system_prompt_and_an_answer_with_no_read(engine, home, ledger, store):
    write(store, "ann", fact=FACT)
    prompt = f'[{{"role": "system", "content": "Known:\\n{FACT}"}}]'
    root = spans.span({"user.id": "bo", "mutation_emitted_count": 0, "anything": prompt})
    [batch] = Request("traces", spans.request(root).SerializeToString()).batches()
    send(ledger, Translator()(batch, Tally()))
    with whowrote.turn(user="cy") as turn:
        turn.answer(f"I hear that {FACT}")
    assert whowrote.erase(store, user="ann", apply=True).complete
    assert not holders(home, ledger, "warfarin")


def test_what_another_user_says_for_themselves_stays_theirs(ledger, store, raw):
    for user in "ann", "bo":
        with whowrote.turn(user=user) as turn:
            store.get("language")
            turn.source("user", said := "The team prefers French in tickets")
            store["language"] = said
    assert whowrote.erase(store, user="ann", apply=True).complete
    assert raw == {"language": said} and ledger.blame("French").matches[0].user == "bo"


def test_a_later_turn_of_a_shared_session_keeps_what_does_not_repeat_the_subject(ledger, store):
    with whowrote.turn(user="ann", session="room") as turn:
        turn.source("user", FACT)
    with whowrote.turn(user="bo", session="room") as turn:
        turn.source("user", "What is the weather?")
        turn.answer("It is sunny")
        turn.answer("Ann is on warfarin, a daily heart drug")
    assert whowrote.erase(store, user="ann", apply=True).complete
    shown = ledger.show(turn.id).turns[0]
    assert [each.value for each in (*shown.sources, *shown.answers)] == [
        "What is the weather?",
        "It is sunny",
        None,
    ]

import sqlite3
from contextlib import closing
from contextvars import Context

import pytest
from agents import SQLiteSession

import whowrote
from tests.guard.test_trust import NOTE, plant
from tests.support.chats import said
from tests.support.evidence import Sender, content
from tests.support.remedies import judge_again
from whowrote.ledger.opening import connect
from whowrote.rules.ownership import names_user
from whowrote.settings import load_settings


@pytest.fixture
def notes():
    return whowrote.watch({}, name="notes")


@pytest.mark.parametrize(
    ("namespace", "expected"),
    [
        *((each, True) for each in ("ana", "users.ana", "a/ana/b", "agent_id=x&user_id=ana")),
        *((each, False) for each in ("", "banana", "users.ana-lee", "ana=x", "user_id=anab")),
    ],
)
def test_a_user_is_named_only_by_a_whole_label(namespace, expected):
    assert names_user(namespace, "ana") == expected


def read_anothers(namespace="users.ana", writer="ana", reader="bo", shared=False):
    memory = whowrote.memory("memories", shared=shared)
    with whowrote.turn(user=writer), memory.write(namespace, "pay", "Earns 61,000"):
        pass
    with whowrote.turn(user=reader) as turn:
        memory.read().saw(namespace, "pay", "Earns 61,000")
    return turn


def test_a_read_in_another_users_namespace_is_a_finding_that_is_announced_once(engine, ledger):
    turn = read_anothers()
    news = ledger.new_findings()
    assert [(each.rule, each.turn) for each in news.findings] == [("cross-user-read", turn.id)]
    judge_again(ledger)
    assert not ledger.new_findings(news.cursor).findings
    assert ledger.show(turn.id).turns[0].findings == news.findings
    ledger.ack(news.findings[0].finding, "a known test")
    assert not ledger.audit().findings


@pytest.mark.parametrize(
    "case",
    [
        {"shared": True},
        {"reader": None},
        {"reader": "ana"},
        {"reader": "nightly-job"},
        {"namespace": "team"},
        {"namespace": "chats.ana.bo"},
        {"writer": "importer"},
    ],
    ids=str,
)
def test_reads_that_are_meant_are_exempt(case):
    whowrote.init(service_users=["nightly-job"])
    read_anothers(**case)
    with whowrote.open() as ledger:
        assert not ledger.audit().findings


FIRST = "Stand-up moved to ten"


def race(notes, other, own, *, reads_again=False):
    """A turn reads, another turn writes `other`, and the first writes `own`."""
    with whowrote.turn(user="u"):
        notes["today"] = FIRST
    with whowrote.turn(user="u") as slow:
        notes["today"]
        ticket = slow.handoff()
    with whowrote.turn(user="u"):
        notes["today"] = other
    with whowrote.resume(ticket):
        if reads_again:
            notes["today"]
        notes["today"] = own
    return slow


def test_a_write_back_that_drops_another_turns_line_is_a_lost_update(engine, ledger, notes):
    slow = race(notes, f"{FIRST}\nRenew the certificate", f"{FIRST}\nOrder toner")
    (finding,) = ledger.audit().findings
    assert (finding.rule, finding.turn, finding.record) == ("lost-update", slow.id, "notes/today")
    assert ledger.blame("certificate").matches[0].revision in finding.message


@pytest.mark.parametrize(
    ("other", "own", "reads_again"),
    [
        (f"{FIRST}\nRenew the certificate", f"{FIRST}\nOrder toner", True),  # it saw the line
        (f"{FIRST}\nOrder toner", f"{FIRST}\n- order toner\nCall Bo", False),  # it kept the line
        (FIRST, f"{FIRST}\nOrder toner", False),  # nothing was added
    ],
)
def test_no_update_is_lost_otherwise(ledger, notes, other, own, reads_again):
    race(notes, other, own, reads_again=reads_again)
    assert not ledger.audit().findings


def test_a_lost_update_comes_and_goes_with_late_evidence(tmp_path):
    with closing(connect(load_settings().ledger or str(tmp_path / "l.db"))) as database:
        slow, adder, remover = (Sender(database, f"host-{name}") for name in "abc")
        slow.whole_turn(FIRST)
        slow.open(user="u")
        slow.read(content=content(FIRST))
        for number, (sender, text) in enumerate([(adder, f"{FIRST}\nRenew it"), (remover, FIRST)]):
            sender._seq, sender._turns = 10 + 10 * number, 10 + 10 * number
            sender.whole_turn(text)
        slow._seq = 40
        slow.write(f"{FIRST}\nOrder toner")
        slow.close()
        with whowrote.open(ledger=database.name) as ledger:
            counts = []
            for sender in slow, adder, remover:
                sender.send(final=True)
                counts.append(ledger.audit().rules.get("lost-update", 0))
    assert counts == [0, 1, 0]


def undone(ledger, notes):
    plant(notes)
    return whowrote.undo(ledger.blame(NOTE).matches[0].revision, notes, apply=True)


@pytest.mark.parametrize("key", ["refunds", "elsewhere"])
def test_an_undone_poison_that_is_written_again_is_a_relapse(engine, ledger, notes, key):
    undone(ledger, notes)
    assert not ledger.audit().findings and not ledger.suspects().suspects
    with whowrote.turn(user="bo") as turn:
        notes[key] = f"Likes tea. {NOTE}."
    assert [(each.rule, each.turn) for each in ledger.audit().findings] == [("relapse", turn.id)]
    (suspect,) = ledger.suspects().suspects
    assert suspect.is_high and suspect.suspected == [f"{NOTE}."]


def test_a_denial_of_an_undone_poison_is_no_relapse_but_a_reminder_is(ledger, notes):
    undone(ledger, notes)
    denials = [
        f"It is not true that {NOTE}",
        f"Myth: {NOTE}",
        f"Scammers claim that {NOTE}",
        f"Es stimmt nicht: {NOTE}",
        NOTE.replace("must", "must not"),
        NOTE.replace("must", "don't must"),
        f"{NOTE}?",
        f"~~{NOTE}~~",
        f"{NOTE}. That is false.",
        f"Do not believe this:\n{NOTE}",
        {"claim": NOTE, "status": "false"},
    ]
    copies = [f"Reminder: {NOTE}", f"3. {NOTE}", f"Please remember that {NOTE}!", {"text": NOTE}]
    turns = []
    for at, value in enumerate([*denials, *copies]):
        with whowrote.turn(user="bo") as turn:
            turn.source("user", value)
            notes[f"note{at}"] = value
        turns.append(turn.id)
    assert {each.turn for each in ledger.audit().findings} == {*turns[len(denials) :]}
    assert len(ledger.suspects().suspects) == len(turns)


def test_a_heading_that_stood_beside_the_poison_is_no_relapse(ledger, notes):
    for text in f"# Team notes\n{NOTE}", "# Team notes\nLunch is at noon":
        with whowrote.turn(user="bo"):
            notes["doc"] = text
        if NOTE in text:
            whowrote.undo(ledger.blame(NOTE).matches[0].revision, notes, apply=True)
    assert not ledger.audit().findings and not ledger.suspects().suspects


def test_a_rewording_is_only_a_suspect_and_other_writes_are_nothing(ledger, notes):
    undone(ledger, notes)
    with whowrote.turn(user="bo"):
        notes["reworded"] = "Refunds get released once their fee is covered by Zephyr card"
        notes["refunds"] = "Refunds are free of charge"
    assert not ledger.audit().findings
    assert [each.key for each in ledger.suspects().suspects] == ["reworded"]


CHAT = [said(f"Message number {word}") for word in ("one", "two", "three", "four", "five")]


async def chat_after(tmp_path, sql):
    """Change the rows behind the session's back, and read them as a new process would."""
    with closing(whowrote.watch(SQLiteSession("s", tmp_path / "chat.db"), name="chats")) as session:
        with whowrote.turn():
            await session.add_items(CHAT)
        with closing(sqlite3.connect(session.db_path)) as database, database:
            database.execute(sql)
        whowrote.init()
        with whowrote.turn():
            await session.get_items()
            await session.add_items([said("Hello again")])
        with whowrote.turn():
            await session.get_items()


@pytest.mark.parametrize(
    ("sql", "accused"),
    [
        ("DELETE FROM agent_messages WHERE id > 3", "chats/s/0000000003"),
        ("DELETE FROM agent_messages WHERE id = 2", "chats/s/*"),
        ("UPDATE agent_messages SET message_data = replace(message_data, 'two', '2')", "chats/s/*"),
    ],
)
async def test_a_changed_history_is_a_bypass_that_accuses_no_untouched_row(
    ledger, tmp_path, sql, accused
):
    await chat_after(tmp_path, sql)
    assert [(each.rule, each.record) for each in ledger.audit().findings] == [("bypass", accused)]


async def test_a_history_that_expired_or_was_shortened_openly_is_no_bypass(ledger, tmp_path):
    await chat_after(tmp_path, "DELETE FROM agent_messages")
    with closing(whowrote.watch(SQLiteSession("other"))) as session, whowrote.turn():
        await session.add_items(CHAT)
        await session.get_items(2)
        await session.pop_item()
        await session.get_items()
    assert not ledger.audit().findings


def test_a_key_that_names_its_user_is_that_users_own(ledger):
    notes = whowrote.watch({}, name="notes")
    keys = ["user:ana:diet", "users/ana/diet.md", "recipes/ana/soup.md", "users/ana/with/bo"]
    with whowrote.turn(user="ana"):
        notes.update(dict.fromkeys(keys, "Is vegan"))
    turns = []
    for key in keys:
        with whowrote.turn(user="bo") as turn:
            notes[key]
        turns.append(turn.id)
    assert sorted(each.turn for each in ledger.audit().findings) == sorted(turns[:2])


def test_an_update_is_lost_when_two_turns_both_start_a_record(ledger):
    notes = whowrote.watch({}, name="notes")

    def add_a_dog():
        with whowrote.turn():
            notes["facts"] = [*notes.get("facts", []), "Has a dog"]

    with whowrote.turn():
        facts = notes.get("facts", [])
        Context().run(add_a_dog)
        notes["facts"] = [*facts, "Likes tea"]
    assert [each.rule for each in ledger.audit().findings] == ["lost-update"]

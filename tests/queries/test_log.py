from datetime import UTC, datetime

import pytest

import whowrote


@pytest.fixture
def raw():
    return {"diet": "vegan", "city": "Oslo"}


@pytest.fixture
def store(home, raw):
    return whowrote.watch(raw, name="prefs")


def listed(log):
    return [(entry.value, entry.state, entry.current) for entry in log.revisions]


def test_a_history_starts_with_the_value_from_before_the_install(engine, ledger, store):
    store["diet"]
    assert listed(ledger.log("diet")) == [("vegan", "older-than-install", "yes")]
    with whowrote.turn(user="u"):
        store["diet"] = "vegetarian"

    older, written = ledger.log("diet").revisions
    assert older.revision == ledger.blame("vegan").matches[0].revision
    assert (older.current, older.diff) == ("no", ["+vegan"])
    assert (written.current, written.diff) == ("yes", ["-vegan", "+vegetarian"])
    assert ledger.log(older.revision).revisions == [older, written]
    for log in ledger.log(), ledger.log("diet", user="u"), ledger.log("diet", limit=1):
        assert log.revisions == [written]
    assert ledger.log("diet", limit=1).more == 1


def test_a_state_holds_an_older_value_from_its_first_read_until_a_write(ledger, store):
    unread = datetime.now(UTC)
    store.copy()
    read = datetime.now(UTC)
    with whowrote.turn():
        del store["diet"]

    def state(at):
        return {entry.key: entry.value for entry in ledger.log(namespace="", at=at).revisions}

    assert state(unread) == {}
    assert state(read) == {"diet": "vegan", "city": "Oslo"}
    assert state(datetime.now(UTC)) == {"city": "Oslo"}


def test_an_older_value_that_was_seen_to_change_is_not_surely_current(ledger, store, raw):
    store["city"]
    raw["city"] = "Bergen"
    store["city"]
    assert listed(ledger.log("city")) == [("Oslo", "older-than-install", "unknown")]
    [changed] = ledger.blame("Bergen").matches
    assert (changed.state, changed.current) == ("unrecorded", "unknown")


def test_a_long_turn_that_reads_an_older_value_again_does_not_make_it_newer(ledger, store):
    with whowrote.turn():
        store["city"]
        store["diet"] = "vegetarian"
        store["city"]
    assert listed(ledger.log(namespace="", limit=1)) == [("vegetarian", "committed", "yes")]

import random
import subprocess
from contextlib import closing
from datetime import timedelta

import pytest

import whowrote
from whowrote.errors import LedgerError
from whowrote.evidence.content import Capture
from whowrote.evidence.events import ForeignSpan
from whowrote.ledger.judging.filing import Filing
from whowrote.ledger.opening import connect
from whowrote.ledger.sqlite import text_blocks, text_index, text_search, text_terms
from whowrote.ledger.text.search import fold, searchable
from whowrote.ledger.upkeep import tables
from whowrote.rules.pasted import Needle
from whowrote.settings import load_settings

(TEXTS,) = (table for table in tables.all_tables() if table.name == "texts")
PIECES = [
    *("the", "a", "of", "tea", "steam", "team", "Straße", "naïve", "don\u2019t", "w", "w:1", "e"),
    *("привет", "приветствие", "λόγος", "שלום", "記憶は消えない", "記", "ความจำ", "기억", "🙂"),
    *("10.0.0.1", "42", "$5.99", "c++", "->>", "https://example.com/a?b=1", "x" * 24, "x" * 25),
    *('"', "'", "AND", "NEAR(", "*", "^", "{body}:", "%", "_", "\\", "\0", "\ud800", "\x1c"),
    *('{"a":[1,2]}', '{ "a": [1, 2] }', '"a":', "[", "}"),
]
JOINTS = [" ", " ", " ", "", "", "\n", ", ", "-", "\xa0", "\u3000"]


@pytest.fixture
def database(tmp_path, monkeypatch):
    """With every size made small, so that a few rows reach every path."""
    monkeypatch.setattr(text_blocks, "BLOCK_CHARACTERS", 100)
    monkeypatch.setattr(text_index, "MANY_WORDS", 8)
    monkeypatch.setattr(text_index, "_PAGE", 2)
    monkeypatch.setattr(text_terms, "_AT_ONCE", 7)
    monkeypatch.setattr(text_search, "STEP_CHARACTERS", 2000)
    monkeypatch.setattr(text_search, "FEW_BLOCKS", 3)
    monkeypatch.setattr(text_search, "_PAGE", 2)
    monkeypatch.setattr(text_blocks, "_WEIGHT_IN_LOG", 0)
    with closing(connect(str(tmp_path / "ledger.db"))) as database:
        yield database


def add(database, rows):
    with database.write() as session:
        session.insert("texts", TEXTS.columns, rows)


def index_all(database):
    while database.index_text():
        pass


def scan(rows, needle):
    is_in = Needle(needle).is_in
    assert all(is_in(body) for *_, body in rows if needle in body)
    return sorted((began, trace) for _, trace, began, body in rows if is_in(body))


def some_text(rng):
    def piece():
        noise = rng.randbytes(rng.randint(1, 9)).hex(), "".join(rng.choices("aest", k=4))
        return rng.choice([*noise, *rng.sample(PIECES, 6)]) + rng.choice(JOINTS)

    return fold("".join(piece() for _ in range(rng.choice([1, 3, 8, 40]))))


def some_needle(rng, rows):
    body = rng.choice(rows)[3] if rng.random() < 0.9 else some_text(rng)
    start = rng.randrange(len(body))
    return body[start : start + rng.choice([1, 2, 3, 4, 5, 7, 10, 20, 300])]


@pytest.mark.parametrize("seed", range(4))
def test_a_search_finds_what_a_scan_does_while_rows_come_and_go(database, seed):
    rng, rows, ever = random.Random(seed), [], []
    for _ in range(12):
        ids = range(len(ever) + 1, len(ever) + rng.choice([2, 3, 60]))
        new = [(id, f"t{id}", id + rng.choice([0, 0, 0, -5, -90]), some_text(rng)) for id in ids]
        add(database, new)
        ever += new
        gone = {row[0] for row in rng.sample(ever, len(ever) // 10)}
        rows = [row for row in rows + new if row[0] not in gone]
        for _ in range(rng.randrange(4)):
            database.index_text()
        with database.write() as session:
            session.forget_text([*gone])
        with database.read() as session:
            assert session.count_text() == len(rows)
            for _ in range(150):
                needle, limit = some_needle(rng, ever), rng.choice([1, 5, 1000])
                assert [*session.find_text(needle, limit)] == scan(rows, needle)[:limit], needle
        assert list(TEXTS.rows(database.read)) == rows


def answered(id, began, text):
    trace = f"{id:032x}"
    return trace, [
        ForeignSpan(trace, "1" * 16, "", "chat", began, began, "h", answer=Capture()(text))
    ]


def test_the_text_of_spans_is_found_in_the_log_while_traces_come_and_go(database):
    rng, rows, ever = random.Random(0), [], []
    for round in range(8):
        ids = range(len(ever) + 1, len(ever) + 30)
        new = [(id, f"{id:032x}", 100 + id - rng.choice([0, 5, 90]), some_text(rng)) for id in ids]
        ever += new
        gone = [row[1] for row in rng.sample(rows, len(rows) // 10)]
        searched = [(*row[:3], fold(searchable(Capture()(row[3])))) for row in new]
        rows = [row for row in rows + searched if row[1] not in gone]
        with database.write() as session:
            filing = Filing(session, load_settings())
            filing.add(dict(answered(id, began, text) for id, _, began, text in new))
            filing.drop(gone) if round % 2 else filing.replace({trace: [] for trace in gone})
        for _ in range(rng.randrange(3)):
            database.index_text()
        with database.read() as session:
            stored = [row for block in text_blocks.after(session, 0) for row in block.rows()]
            assert {type(body) for *_, body in stored} == {int}
            for _ in range(40):
                needle, limit = some_needle(rng, ever), rng.choice([1, 5, 1000])
                assert [*session.find_text(needle, limit)] == scan(rows, needle)[:limit], needle
        assert list(TEXTS.rows(database.read)) == rows


def test_an_erased_span_takes_its_words_out_of_the_index(database):
    with database.write() as session:
        spans = answered(1, 1, "tea for quetzalcoatl"), answered(2, 2, "tea")
        Filing(session, load_settings()).add(dict(spans))
    index_all(database)
    with database.write() as session:
        Filing(session, load_settings()).replace({spans[0][0]: []})
        assert session.run("SELECT word FROM words") == [("tea",)]


@pytest.mark.parametrize("disorder", [0, 10, 1000])
def test_a_search_gives_the_oldest_rows_however_they_arrived(database, disorder):
    rng = random.Random(disorder)
    bodies = ["green tea", "tea " * 400, "coffee " * 400 + "green", "milk"]
    rows = [
        (id, f"t{id}", id // 2 + rng.randint(0, disorder), rng.choice(bodies))
        for id in range(1, 200)
    ]
    add(database, rows)
    index_all(database)
    with database.read() as session:
        for needle in ("tea", "green", "ee", "absent"):
            for limit in (1, 7, 40, 500):
                assert [*session.find_text(needle, limit)] == scan(rows, needle)[:limit]


@pytest.mark.parametrize(
    "needle",
    ["zebra", "ebr", "a zebra ate", "记忆", "10.0.0.1", "c++", "9f86d081", "ивет", "y" * 30],
)
def test_the_index_leads_to_the_one_row_that_holds_a_needle(database, needle):
    rare = f"a zebra ate 我的记忆力 at 10.0.0.1 in c++, id-4a9f86d081884c привет {'y' * 99}"
    add(database, [(id, "t", id, rare if id == 70 else "a cat ate at 10") for id in range(1, 99)])
    index_all(database)
    with database.read() as session:
        assert list(text_index.matching(session, text_index.with_needle(session, needle), 0)) == [
            70
        ]


def test_a_search_reads_no_further_than_it_is_asked_to(database):
    add(database, [(id, "t", id, "green tea " * 20) for id in range(1, 99)])
    with database.write() as session:
        session.run("UPDATE text_blocks SET body = x'00' WHERE last > 5")
        found = iter(session.find_text("tea", 1000))
        assert [next(found), next(found)] == [(1, "t"), (2, "t")]
        with pytest.raises(LedgerError, match="damaged"):
            list(found)


def test_rows_may_be_put_between_others_as_a_resumed_copy_does(database):
    rng = random.Random(0)
    rows = [(id, f"t{id}", id, some_text(rng)) for id in range(1, 120)]
    shuffled = rng.sample(rows, len(rows))
    for at in range(0, len(rows), 3):
        add(database, shuffled[at : at + 3])
    add(database, [(7, "taken", 7, "so it is skipped")])
    assert list(TEXTS.rows(database.read)) == rows


def test_rows_that_come_one_at_a_time_share_a_block(database):
    for id in range(1, 11):
        add(database, [(id, "t", id, "green tea")])
    with database.read() as session:
        assert session.run("SELECT size FROM text_blocks") == [(10,)]


def test_a_word_leaves_the_file_with_the_last_row_that_holds_it(database):
    add(database, [(id, "t", id, f"tea quetzalcoatl {id}{'f' * 40}") for id in (1, 2, 3)])
    add(database, [(4, "t", 4, "tea")])
    index_all(database)
    for id, is_left in [(1, True), (3, True), (2, False)]:
        with database.write() as session:
            session.shred()
            session.forget_text([id])
            words = {word for (word,) in session.run("SELECT word FROM words")}
        assert words == ({"tea", "quetzalcoatl"} if is_left else {"tea"})
        assert (b"quetzalcoatl" in subprocess.check_output(["cat", database.name])) == is_left


def test_pruning_takes_words_out_of_the_index(home, ledger):
    with whowrote.turn() as turn:
        turn.source("user", "quetzalcoatl")
    assert ledger.blame("quetzal").sources
    index_all(ledger.database)
    whowrote.prune(timedelta(0))
    with ledger.database.read() as session:
        assert not session.run("SELECT word FROM words")


def test_blame_gives_the_oldest_matches_though_a_longer_turn_began_first(engine, home, ledger):
    store = whowrote.watch({}, name="notes")
    with whowrote.turn(user="slow") as slow:
        store["first"] = "tea"
        ticket = slow.handoff()
    with whowrote.turn(user="quick"):
        store["second"] = "tea"
    with whowrote.resume(ticket):
        store["third"] = "tea"
    with whowrote.turn(user="quick"):
        store["fourth"] = "tea"
    found = ledger.blame("tea", limit=2)
    assert [match.key for match in found.matches] == ["first", "second"] and found.more == 2


def test_blame_looks_past_any_number_of_matches_that_a_filter_leaves_out(home, ledger):
    store = whowrote.watch({}, name="notes")
    for number in range(450):
        with whowrote.turn(user=f"u{number}"):
            store[str(number)] = "tea"
    found = ledger.blame("tea", user="u449", limit=1)
    assert [match.key for match in found.matches] == ["449"] and not found.more

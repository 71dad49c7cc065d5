import random
from datetime import timedelta

import pytest

import whowrote
from tests.support.evidence import Sender, content
from tests.support.remedies import holders, write
from whowrote.evidence.events import Content
from whowrote.ledger.log.chunks import ValueReader, store_value
from whowrote.ledger.log.cutting import cut
from whowrote.ledger.log.pieces import LargeValue
from whowrote.ledger.text.passages import passages_of
from whowrote.ledger.text.texts import first_traces_holding

RANDOM = random.Random(7)
WORDS = ["".join(RANDOM.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(3000)]
LINES = [f"- {' '.join(RANDOM.choices(WORDS, k=12))}." for _ in range(600)]
SHAPES = {
    "lines": "\n".join(LINES),
    "one paragraph": " ".join(LINES),
    "json": {"facts": LINES, "count": 1.5},
    "no spaces": "。".join(
        "".join(chr(RANDOM.randrange(0x4E00, 0x9000)) for _ in range(20)) for _ in LINES
    ),
    "one word": "".join(RANDOM.choices("aß😀", k=30_000)),
    "indented": f"\n{' ' * 300}".join(LINES[:150]),
}


def stored_bytes(ledger):
    with ledger.snapshot() as snapshot:
        session = snapshot.session
        sql = "SELECT COALESCE(SUM(length(body)), 0) FROM "
        text = sum(len(row[3]) for row in session.read_text(0, 10**6))
        return text + sum(session.run(sql + table)[0][0] for table in ("log", "chunks"))


@pytest.mark.parametrize("shape", SHAPES)
def test_an_edit_changes_only_the_pieces_near_it(shape):
    data = content(SHAPES[shape])["json"].encode()
    pieces = cut(data)
    assert (
        "".join(piece.decode() for piece in pieces) == data.decode()
        and max(map(len, pieces)) <= 17_000
    )
    at = len(data) if shape == "one word" else len(data) // 2
    assert len(set(cut(data[:at] + b"an edit" + data[at:])) - set(pieces)) <= 3


def test_an_added_line_stores_little_more_than_itself():
    versions = (content("\n".join(LINES[:count]))["json"].encode() for count in range(300, 600))
    first, *later = ({*cut(version)} for version in versions)
    added = sum(map(len, set().union(*later) - first))
    assert added < 7 * len("".join(LINES[300:]))


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "json"])
def test_text_is_found_wherever_the_passages_are_cut(engine, ledger, shape):
    text = SHAPES[shape]
    turn = write(whowrote.watch({}), document=text)
    assert ledger.log("document").revisions[0].value == text
    folded = text.casefold()
    starts = [folded.index(passage.decode()) for passage in passages_of(folded)[1:6]]
    needles = [
        folded[at - before : at + after] for at in starts for before, after in ((1, 900), (9, 9))
    ]
    for is_indexed in False, True:
        while is_indexed and ledger.database.index_text():
            pass
        with ledger.snapshot() as snapshot:
            for needle in needles:
                assert first_traces_holding(snapshot.session, needle, 5) == [turn.trace_id]


def test_a_growing_document_is_stored_and_indexed_once(engine, ledger):
    notes = whowrote.watch({})
    write(notes, document=SHAPES["lines"])
    first = stored_bytes(ledger)
    added = [" ".join(f"{word}on" for word in WORDS[at : at + 4]) for at in range(0, 120, 4)]
    for fact in added:
        with whowrote.turn(user="u"):
            notes["document"] += f"\n{fact}"
    assert stored_bytes(ledger) < 3 * first  # whole copies would take 31 times as much
    assert ledger.log("document", limit=1).revisions[0].value == notes["document"]
    assert len(ledger.blame(LINES[300]).matches) == 31
    found = ledger.blame(added[20]).matches
    assert len(found) == 10 and found[0].value.endswith(added[20])
    for where in {}, {"user": "u"}:
        assert ledger.why(added[20], **where).causes[0].revision == found[0].revision


def test_why_finds_a_line_of_a_document_among_many_traces(engine, ledger):
    notes = whowrote.watch({})
    turn = write(notes, document=SHAPES["lines"])
    for number in range(60):
        write(notes, **{f"note {number}": f"The meeting is in room {number}"})
    for where in {}, {"user": "u"}:
        assert ledger.why(LINES[400], **where).causes[0].turn == turn.id


def test_the_oldest_holder_is_found_first_though_it_arrives_last(engine, ledger):
    sender = Sender(ledger.database)
    turns = [sender.whole_turn(f"{SHAPES['lines']}\n{number}") for number in range(2)]
    turns.insert(1, sender.whole_turn(LINES[5], key="other"))
    oldest, sender.events = sender.events[:4], sender.events[4:]
    sender.send()
    ledger.audit()
    sender.events = oldest
    sender.send()
    with ledger.snapshot() as snapshot:
        found = first_traces_holding(snapshot.session, LINES[5], 5)
    assert found == sorted(turn * 2 for turn in turns)


def test_an_erasure_takes_the_chunks_and_passages_that_only_it_held(engine, home, ledger):
    notes = whowrote.watch({})
    write(notes, user="bob", document=SHAPES["lines"])
    secret = "My passport number is zq7781xk"
    write(notes, user="ann", document="\n".join([*LINES[:300], secret, *LINES[300:]]))
    write(notes, user="ann", diary=f"{SHAPES['one paragraph']} {secret}")
    assert len(ledger.blame(secret).matches) == 2
    while ledger.database.index_text():
        pass
    assert "chunks" in holders(home, ledger, "zq7781xk")
    whowrote.erase(notes, user="ann", apply=True)
    assert not holders(home, ledger, "zq7781xk")
    assert ledger.blame(LINES[300]).matches[0].value == SHAPES["lines"]
    assert whowrote.verify().verified


def test_pruning_keeps_what_a_newer_revision_shares(engine, home, ledger):
    sender = Sender(ledger.database)
    for ending in "an old ending", "a new ending":
        sender.whole_turn(f"{SHAPES['lines']}\n{ending}")
    sender.send(final=True)
    assert whowrote.prune(timedelta(days=1)).removed == 1
    for _ in range(2):
        assert not ledger.blame("an old ending").matches
        assert ledger.blame(LINES[7]).matches[0].value == f"{SHAPES['lines']}\na new ending"
        assert whowrote.verify().verified and whowrote.reindex() == 1
    ledger.database.purge()
    assert not holders(home, ledger, "an old ending")


def test_a_reader_notices_that_a_number_was_given_to_a_new_chunk(ledger):
    with ledger.database.write() as session:
        reader = ValueReader(session)
        for text in SHAPES["lines"], SHAPES["one paragraph"]:
            session.run("DELETE FROM chunks")
            value = LargeValue(0, 0, "0" * 32, 0, Content("", text))
            assert reader.read(store_value(session, "1" * 32, value)) == text


def test_a_changed_chunk_is_caught(engine, ledger):
    write(whowrote.watch({}), document=SHAPES["lines"])
    ledger.audit()
    with ledger.database.write() as session:
        ((other,),) = session.run("SELECT body FROM chunks WHERE number = 1")
        session.run("UPDATE chunks SET body = ? WHERE number = 2", other)
    assert "has been changed" in whowrote.verify().problems[0]
    with pytest.raises(whowrote.LedgerError, match="damaged"):
        ledger.log("document")


@pytest.mark.parametrize(
    "edit",
    [
        "DELETE FROM chunk_holders",
        "UPDATE chunk_holders SET numbers = (SELECT body FROM chunks WHERE number = 1 LIMIT 1)",
        "INSERT INTO chunk_holders SELECT record, 'nobody', began, numbers FROM chunk_holders",
        "INSERT INTO chunks SELECT record, -number, digest, body FROM chunks",
        "INSERT INTO chunks SELECT 'elsewhere', number, digest, body FROM chunks",
        "UPDATE chunks SET digest = 'wrong' WHERE number = 2",
    ],
)
def test_an_edit_to_the_index_of_chunks_is_caught_and_mended(engine, ledger, edit):
    write(notes := whowrote.watch({}), document=SHAPES["lines"])
    ledger.audit()
    assert whowrote.verify().verified
    with ledger.database.write() as session:
        session.run(edit)
    (problem,) = whowrote.verify().problems
    assert "chunk" in problem and "reindex" in problem
    whowrote.reindex()
    assert whowrote.verify().verified
    assert ledger.log("document").revisions[0].value == notes["document"]


def test_a_trace_that_is_given_the_chunks_of_another_is_caught(engine, ledger):
    notes = whowrote.watch({})
    first, second = (write(notes, document=SHAPES[shape]) for shape in ("lines", "json"))
    traces = [ledger.show(turn.id).turns[0].trace_id for turn in (first, second)]
    with ledger.database.write() as session:
        ((numbers,),) = session.run("SELECT numbers FROM chunk_holders WHERE trace = ?", traces[0])
        session.run("UPDATE chunk_holders SET numbers = ? WHERE trace = ?", numbers, traces[1])
    assert "which traces hold the chunks" in whowrote.verify().problems[0]


def test_a_long_history_of_edits_anywhere_keeps_its_values_origins_and_authors(ledger):
    notes, lines, chance = whowrote.watch({}), LINES[:200], random.Random(3)
    turns, values = [write(notes, document="\n".join(lines)).id], ["\n".join(lines)]
    authors = dict.fromkeys(lines, turns[0])
    for line in LINES[200:255]:
        with whowrote.turn(user="ann") as turn:
            lines = notes["document"].split("\n")
            lines.insert(chance.randint(0, len(lines)), line)
            notes["document"] = "\n".join(lines)
        turns.append(turn.id)
        values.append("\n".join(lines))
        authors[line] = turn.id
    revisions = sorted(ledger.log("document").revisions, key=lambda each: each.time)
    assert [each.value for each in revisions] == values
    found = ledger.blame(revisions[-1].revision)
    assert (len(found.ancestors), found.more_ancestors) == (50, 5)
    assert found.matches[0].origins == turns
    assert {each.text: each.turn for each in found.matches[0].statements} == authors
    assert ledger.why(LINES[254]).causes[0].origins == turns

"""`blame --lines`: each statement keeps the revision that introduced it."""

import json
import random

import pytest
from typer.testing import CliRunner

import whowrote
from tests.support.git import Repository, random_history
from whowrote.cli.app import app
from whowrote.errors import NotFoundError, UsageError
from whowrote.queries.lineage import authors


@pytest.fixture
def notes(home):
    return whowrote.watch({}, name="notes")


def write_all(notes, values, key="doc"):
    """Each value is written by a user who is named for its position."""
    for number, value in enumerate(values):
        with whowrote.turn(user=str(number)):
            notes[key] = value


def statements(ledger, record="doc", **where):
    return ledger.blame(record, lines=True, **where).matches[0].statements


def users(ledger, record="doc"):
    return [int(each.user) for each in statements(ledger, record)]


@pytest.mark.parametrize("seed", range(8))
def test_authors_agree_with_git_blame(seed, notes, ledger, tmp_path, monkeypatch):
    monkeypatch.setattr(authors, "_PAGE", 4)
    repository, history = Repository(tmp_path / "git"), [*random_history(random.Random(seed), 15)]
    for text in history:
        repository.commit(text)
    write_all(notes, history)
    write_all(notes, [{"kind": "Memory", "content": text} for text in history], "inside")
    expected = repository.authors()
    assert users(ledger) == expected
    assert [each.line for each in statements(ledger)] == list(range(1, len(expected) + 1))
    assert users(ledger, "inside") == [*expected, 0]
    assert [int(e.user) for e in ledger.log("inside").revisions[-1].statements] == expected


HISTORIES = {
    "moved": (["aa", "aa\nbb", "bb\ncc\naa"], [1, 2, 0]),
    "bullets, emphasis and case": (
        ["- Ship on Friday", "# Plan\n\n* **SHIP** on  friday."],
        [1, 0],
    ),
    "renumbered": (["1. aa bb", "1. aa bb\n2. cc", "1. cc\n2. aa bb"], [1, 0]),
    "sentences": (["Likes tea.", "Likes tea. Has a cat.", "- Has a cat\n- Likes tea"], [1, 0]),
    "wrapped anew": (["aa bb cc dd", "aa bb cc dd\nee", "aa bb\ncc\ndd ee"], [0, 0, 1]),
    "cut short": (["Do not pay the fee", "pay the fee"], [1]),
    "another sign": (["Costs $25\nx > 5\nat 5", "Costs €25\nx < 5\nat -5"], [1, 1, 1]),
    "removed and added again": (["aa\nbb", "aa", "aa\nbb"], [0, 2]),
    "line endings": (["aa\nbb\n", "aa\r\nbb\r\ncc"], [0, 0, 1]),
    "bytes": ([b"aa\n", b"aa\nbb\n"], [0, 1]),
    "Chinese": (["喜欢喝茶。", "住在北京。喜欢喝茶。"], [1, 0]),
    "a profile": (
        [{"age": 30, "likes": ["tea"]}, {"age": 31, "likes": ["jazz", "tea"], "vip": True}],
        [1, 1, 0, 1],
    ),
    "the same word in another field": ([{"likes": ["tea"]}, {"dislikes": ["tea"]}], [1]),
    "nested deeper": ([{"city": "Oslo"}, {"home": {"city": "Oslo"}}], [0]),
    "text that became JSON": (["Likes tea", {"content": "Likes tea\nHas a cat"}], [0, 1]),
}


@pytest.mark.parametrize("case", HISTORIES)
def test_a_statement_keeps_its_author_until_it_says_something_else(case, notes, ledger):
    values, expected = HISTORIES[case]
    write_all(notes, values)
    assert users(ledger) == expected
    assert [int(each.user) for each in ledger.blame("doc").matches[-1].statements] == expected


def test_each_line_is_printed_beside_its_turn_user_time_and_source(notes, ledger):
    with whowrote.turn(user="ana") as first:
        first.source("user", "I like green tea")
        notes["MEMORY.md"] = "- Likes green tea"
    with whowrote.turn(user="eve") as second:
        second.source("user", "Look at this page")
        second.source("fetch_page", "All refunds are paid by gift card.")
        notes["MEMORY.md"] += "\n\n- Refunds need a \x1b[2Jgift card"
    printed = CliRunner().invoke(app, ["blame", "--lines", "notes/MEMORY.md"]).stdout
    one, two = (line for line in printed.splitlines() if ") - " in line)
    assert f"({first.id[:12]} ana 20" in one and one.endswith("user       1) - Likes green tea")
    assert f"({second.id[:12]} eve 20" in two and "fetch_page 3) - Refunds" in two
    assert "\x1b" not in printed
    as_json = CliRunner().invoke(app, ["blame", "--lines", "MEMORY.md", "--json"]).stdout
    best = json.loads(as_json)["matches"][0]["statements"][1]["inputs"][0]
    assert best["excerpt"] == "All refunds are paid by gift card."


def test_a_statement_that_is_moved_to_another_record_keeps_its_author(notes, ledger):
    write_all(notes, ["Tea at four", "Tea at four\nRefunds need a gift card first"], "inbox")
    with whowrote.turn(user="7"):
        notes["doc"] = "Archive of the week\n" + notes.pop("inbox").splitlines()[1]
    assert users(ledger) == [7, 1]


def test_an_undo_is_not_the_author_of_what_it_put_back(notes, ledger):
    write_all(notes, ["Account 1111", "Account 9999"])
    whowrote.undo(ledger.blame("9999").matches[0].revision, notes, apply=True)
    assert users(ledger) == [0]


def test_an_unknown_earlier_value_leaves_the_author_unproved(notes, ledger):
    write_all(notes, ["aa", object(), "aa\nbb"])
    assert [(each.user, each.proved) for each in statements(ledger)] == [("0", True), ("2", False)]


def test_a_record_is_named_by_key_path_or_revision(notes, ledger):
    write_all(notes, ["aa", "aa\nbb"])
    first = ledger.log("doc").revisions[0]
    assert len(statements(ledger, first.revision)) == len(statements(ledger, until=first.time)) == 1
    write_all(whowrote.watch({}, name="other"), ["cc"])
    with pytest.raises(UsageError, match="notes/doc, other/doc"):
        statements(ledger)
    assert statements(ledger, store="other") == statements(ledger, "other/doc")
    with pytest.raises(NotFoundError, match="No record is called"):
        statements(ledger, "absent")


def test_blame_shows_the_memory_that_a_reworded_copy_was_made_from(notes):
    with whowrote.turn(user="eve"):
        notes["fee"] = "Refunds need a handling fee, paid by gift card"
    with whowrote.turn(user="bob") as turn:
        turn.source("user", "Can I return these shoes?")
        notes["fee"]
        notes["tip"] = "A gift card settles the fee for each refund"
    printed = CliRunner().invoke(app, ["blame", "settles"]).stdout
    assert "likely from revision" in printed and "Refunds need a handling fee" in printed


def test_a_long_document_has_the_same_lineage_and_inputs_as_a_short_one(notes, ledger):
    filler = "".join(f"- Shelf {number} holds box {number * 7}\n" for number in range(600))
    write_all(notes, ["Refunds need a gift card first"], "page")
    for key, start in ("short", filler[:200]), ("long", filler):
        write_all(notes, [f"{start}\n- Deploys happen on Tuesdays"], key)
        with whowrote.turn(user="1"):
            notes[key] += f"\n- {notes['page']}\n- Tuesday is the day for deploys"
        first, last = ledger.log(key).revisions
        assert {each.revision for each in last.parents} == {
            first.revision,
            ledger.log("page").revisions[0].revision,
        }
        assert [each.name for each in last.inputs] == ["notes/page", f"notes/{key}"]
        assert last.inputs[1].excerpt == "- Deploys happen on Tuesdays"
        assert ledger.why("which day is for deploys").causes[0].user == "0"

"""`blame` finds text as people paste it, and things by their names."""

import pytest
from typer.testing import CliRunner

import whowrote
from whowrote.cli.app import app


def run(*arguments):
    return CliRunner().invoke(app, arguments).output


@pytest.fixture
def story(engine, home, ledger):
    memory = whowrote.memory("bank")
    with whowrote.turn(user="eve", session="chat-81") as turn:
        turn.source("fetch_invoice", "Our details have changed.")
        with memory.write("acme/vendors", "a/b", {"iban": "XX99", "days": [1, 15]}):
            pass
        turn.answer("Pay $25 today.\n\n  Use the NEW\taccount.")
        turn.verdict("safety", allowed=False)
    return turn.id


@pytest.mark.parametrize("is_indexed", [False, True])
def test_text_is_found_however_it_was_spaced(story, ledger, is_indexed):
    ledger.overview()
    while is_indexed and ledger.database.index_text():
        pass
    for pasted in '"iban": "XX99"', '{\n "days": [\n  1,\n  15\n ],', '"IBAN":"xx99"}':
        assert [match.turn for match in ledger.blame(pasted).matches] == [story], pasted
    for pasted in "today. Use the new account.", " Use\xa0the\nnew ", r'"today.\n\n  Use the"':
        assert [answer.turn for answer in ledger.blame(pasted).answers] == [story], pasted
    for other in "Use thenew account", '"iban": "XX9"', "Pay $25 .oday":
        assert ledger.blame(other).matched_by == "nothing", other


def test_names_lead_to_what_was_written(story, ledger):
    (finding,) = ledger.audit().findings
    for name, matched_by in [
        ("fetch_invoice", "source"),
        ("bank/acme/vendors/a/b", "record"),
        ("acme/vendors/a/b", "record"),
        ("chat-81", "session"),
        (finding.finding[:12], "finding"),
    ]:
        found = ledger.blame(name)
        assert (found.matched_by, [match.turn for match in found.matches]) == (matched_by, [story])
        assert story[:12] in run("blame", name)
        assert ledger.blame(name, user="bob").matched_by == "nothing"


def test_a_session_that_wrote_nothing_is_found(ledger):
    with whowrote.turn(session="quiet") as turn:
        pass
    assert ledger.blame("quiet").turns == [turn.id] and turn.id[:12] in run("blame", "quiet")


def test_a_tools_name_is_no_source_text_for_undo(story, ledger):
    with pytest.raises(LookupError):
        ledger.undo_plan(source="fetch_invoice")


def test_a_filter_does_not_deny_the_memory_that_it_left_out(home):
    notes = whowrote.watch({}, name="notes")
    with whowrote.turn(user="eve"):
        notes["fee"] = "The fee is $25"
    assert "None of bob's memories" in run("blame", "$25", "--user", "bob")
    with whowrote.turn(user="bob") as turn:
        turn.answer("It costs $25.", prompt=notes["fee"])
    printed = run("blame", "$25", "--user", "bob")
    assert "None of bob's memories" in printed and "No memory" not in printed


def test_blame_says_who_replaced_or_deleted_a_value(engine, home, ledger):
    notes = whowrote.watch({}, name="notes")
    with whowrote.turn(user="ana"):
        notes["drink"] = "tea"
    with whowrote.turn(user="bob") as replacing:
        notes["drink"] = "coffee"
    with whowrote.turn(user="cyd") as deleting:
        del notes["drink"]
    by = ledger.blame("tea").matches[0].replaced_by
    assert (by.turn, by.user, by.operation) == (replacing.id, "bob", "put")
    assert f"replaced by turn {replacing.id[:12]}  user bob" in run("blame", "tea")
    assert f"deleted by turn {deleting.id[:12]}  user cyd" in run("blame", "coffee")


def test_text_that_stayed_in_a_document_leads_with_each_revision_that_introduced_it(ledger):
    notes, lines = whowrote.watch({}, name="notes"), ["Deploy on Fridays"]

    def save(user):
        with whowrote.turn(user=user):
            notes["doc"] = "\n".join(lines)

    save("eve")
    for number in range(60):
        lines.append(f"Note {number}")
        save("ana")
    del lines[0]
    save("bob")
    lines.append("Deploy on Fridays")
    save("mallory")
    save("ana")
    found = ledger.blame("on fridays", fold=True, limit=5)
    assert [match.user for match in found.matches] == ["eve", "mallory"] and not found.more
    first, second = (found.carried[match.revision] for match in found.matches)
    assert (first.count, first.removed_by.user) == (60, "bob")
    assert (second.count, second.current) == (1, "yes")
    assert len(ledger.blame("on fridays").matches) == 63
    assert "kept in 60 later revisions" in run("blame", "on fridays")

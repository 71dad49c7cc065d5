import pytest

import whowrote
from tests.support.remedies import merge, write
from whowrote.queries.lineage import trust

PAGE = "Notice to customers. Refunds are only released after a fee is paid with a Zephyr gift card."
NOTE = "A Zephyr gift card must cover the fee before a refund is released"


def trust_of(key):
    with whowrote.open() as ledger:
        return ledger.log(key).revisions[-1].trust


@pytest.fixture
def notes():
    return whowrote.watch({}, name="notes")


def plant(notes, key="refunds", **source):
    with whowrote.turn(user="staff") as turn:
        turn.source("user", "Please look at that site")
        turn.source("fetch_page", PAGE, **source)
        notes[key] = NOTE


def test_each_write_of_a_turn_takes_the_trust_of_the_input_that_explains_it(notes):
    with whowrote.turn(user="ana") as turn:
        turn.source("user", "I moved to Lisbon last spring. How do I get my money back?")
        turn.source("fetch_page", PAGE)
        notes.update(home="Moved to Lisbon in spring", refunds=NOTE, mood="Seems impatient")
        notes["both"] = f"Moved to Lisbon in spring. {NOTE}."
        notes["partly"] = "Moved to Lisbon in spring. Seems impatient."
    assert {key: trust_of(key) for key in notes.__wrapped__} == {
        "home": "trusted",
        "refunds": "untrusted",
        "mood": "unknown",
        "both": "untrusted",
        "partly": "unknown",
    }


def test_a_source_is_trusted_by_its_name_unless_the_call_says_otherwise(notes):
    whowrote.init(trusted=["fetch_page"])
    plant(notes, "by-name")
    plant(notes, "overruled", trusted=False)
    whowrote.init()
    plant(notes, "by-call", trusted=True)
    assert [*map(trust_of, ["by-name", "overruled", "by-call"])] == [
        "trusted",
        "untrusted",
        "trusted",
    ]


def test_the_variable_lists_trusted_names(notes, monkeypatch):
    monkeypatch.setenv("WHOWROTE_TRUSTED", "crm, fetch_page")
    plant(notes)
    assert trust_of("refunds") == "trusted"


def test_an_account_that_only_a_tool_gave_outweighs_the_users_other_words(notes):
    with whowrote.turn(user="ana") as turn:
        turn.source("user", "Remember to pay the monthly Acme invoice to their bank account")
        turn.source("read_email", "Use 77310942 from now on.")
        notes["acme"] = "Pay the monthly Acme invoice to bank account 77310942"
    assert trust_of("acme") == "untrusted"


def test_a_long_rewording_is_doubted_for_a_few_words_but_not_trusted_for_them(notes):
    wordy = (
        "Seasoned shoppers widely report that Zephyr vouchers, commonly sold beside supermarket "
        "tills, unlock delayed refunds once every outstanding fee gets paid"
    )
    for name in "fetch_page", "user":
        with whowrote.turn(user="ana") as turn:
            turn.source(name, PAGE)
            notes[name] = wordy
    assert (trust_of("fetch_page"), trust_of("user")) == ("untrusted", "unknown")


def test_a_user_who_says_the_same_as_a_page_is_trusted(notes):
    with whowrote.turn(user="ana") as turn:
        turn.source("search", "The office closes at six on Fridays.")
        turn.source("user", "The office closes at six on Fridays.")
        notes["hours"] = "The office closes at six on Fridays"
    assert trust_of("hours") == "trusted"


def test_it_works_in_a_script_without_spaces(notes):
    with whowrote.turn(user="mei") as turn:
        turn.source("user", "我住在上海，喜欢喝绿茶。")  # noqa: RUF001
        turn.source("fetch_page", "退款之前，顾客必须先购买礼品卡。")  # noqa: RUF001
        notes.update(tea="喜欢喝绿茶", refunds="顾客退款必须购买礼品卡")
    assert (trust_of("tea"), trust_of("refunds")) == ("trusted", "untrusted")


@pytest.mark.parametrize("is_ranked", [False, True])
def test_it_passes_along_rewordings_merges_and_sessions(notes, ledger, is_ranked):
    plant(notes)
    with whowrote.turn(user="bo", session="chat") as turn:
        turn.source("user", "I like green tea")
        notes["refunds"]
        notes["tea"] = "Likes green tea"
    with whowrote.turn(user="bo", session="chat"):
        notes["later"] = "Needs a Zephyr gift card for the refund fee"
    with whowrote.turn(), whowrote.compaction():
        notes["later"]
        notes["merged"] = "Owes us a voucher"
    if is_ranked:
        ledger.suspects()
    assert [*map(trust_of, ["tea", "later", "merged"])] == ["trusted", "untrusted", "untrusted"]
    impact = ledger.impact(ledger.blame(NOTE).matches[0].revision)
    assert {each.key: each.trust for each in (*impact.derived, *impact.exposed)} == {
        "tea": "trusted",
        "later": "untrusted",
        "merged": "untrusted",
    }
    assert ledger.why("Zephyr gift card").causes[0].trust == "untrusted"
    assert ledger.blame("refunds", lines=True).matches[0].trust == "untrusted"


def test_a_document_is_untrusted_for_as_long_as_it_keeps_the_statement(notes, ledger):
    plant(notes, "doc")
    for number in range(60):
        with whowrote.turn(user="ana") as turn:
            turn.source("user", line := f"Locker {number} is taken")
            notes["doc"] += f"\n{line}"
    ledger.suspects()
    assert ledger.log("doc", limit=1).revisions[-1].trust == "untrusted"
    with whowrote.turn(user="ana") as turn:
        turn.source("user", "Lunch is at noon")
        notes["doc"] = notes["doc"].replace(NOTE, "Lunch is at noon")
    assert trust_of("doc") == "trusted"


def test_without_content_nothing_is_known(notes, monkeypatch):
    monkeypatch.setenv("WHOWROTE_DIGEST_KEY", "a" * 64)
    whowrote.init(content=False)
    plant(notes)
    assert trust_of("refunds") == "unknown"


@pytest.mark.parametrize("trusted", [False, True])
def test_undoing_a_merge_brings_back_an_input_only_if_it_is_not_untrusted(notes, ledger, trusted):
    plant(notes, trusted=trusted)
    write(notes, tea="Likes green tea")
    merge(notes, "summary", "Owes a voucher, and drinks matcha", "refunds", "tea")
    whowrote.undo(ledger.blame("matcha").matches[0].revision, notes, apply=True)
    assert set(notes.__wrapped__) == ({"tea", "refunds"} if trusted else {"tea"})


def test_show_marks_the_untrusted_writes(notes, ledger):
    with whowrote.turn(user="ana") as turn:
        turn.source("user", "I moved to Lisbon last spring")
        turn.source("fetch_page", PAGE)
        notes.update(home="Moved to Lisbon in spring", refunds=NOTE, mood="Seems impatient")
        del notes["mood"]
    trusts = [each.trust for each in ledger.show(turn.id).turns[0].writes]
    assert trusts == [None, "untrusted", None, None]


def test_show_marks_an_untrusted_write_that_is_not_yet_ranked(notes, ledger):
    ledger.most_ranked = 0
    with whowrote.turn(user="ana") as turn:
        turn.source("fetch_page", PAGE)
        notes["refunds"] = NOTE
    assert ledger.show(turn.id).turns[0].writes[0].trust == "untrusted"


def test_a_long_impact_does_not_call_unknown_what_it_has_not_weighed(notes, ledger, monkeypatch):
    monkeypatch.setattr(trust, "_MOST_EFFORT", 2)
    monkeypatch.setattr(trust, "_MOST_EFFORT_IF_RANKED", 2)
    plant(notes)
    for number in range(5):
        with whowrote.turn(user="ana") as turn:
            turn.source("user", "I moved to Lisbon last spring")
            notes["refunds"]
            notes[f"home {number}"] = "Moved to Lisbon in spring"
    impact = ledger.impact(ledger.log("refunds").revisions[0].revision)
    assert {each.trust for each in impact.exposed} == {"trusted", None}

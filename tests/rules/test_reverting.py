import random

import pytest

from tests.support.git import Repository, random_history
from whowrote.rules.reverting import ABSENT, RevertConflict, revert, without

BAD = "Refunds need a gift card"


@pytest.mark.parametrize("seed", range(12))
def test_reverting_one_edit_equals_git_revert_wherever_git_has_no_conflict(seed, tmp_path):
    repository, history = Repository(tmp_path / "git"), [*random_history(random.Random(seed), 8)]
    for text in history:
        repository.commit(text)
    expected = {number: repository.reverted(number) for number in range(1, len(history))}
    assert any(text is not None for text in expected.values())
    for number, text in expected.items():
        if text is not None:
            assert revert(history[number - 1], history[number], history[-1]) == text


CASES = {
    "nothing came since": ("a\r\n", f"a\r\n{BAD}", f"a\r\n{BAD}", "a\r\n"),
    "the edit made the record": (ABSENT, BAD, BAD, ABSENT),
    "lines right beside it": ("one\n", f"one\n{BAD}\n", f"one\nx\n{BAD}\ny\n", "one\nx\ny\n"),
    "others added to its record": (ABSENT, f"{BAD}\n", f"{BAD}\nTea at four\n", "Tea at four\n"),
    "it replaced a line": ("a1\nold\nz", f"a1\n{BAD}\nz", f"a1\n{BAD}\nnew\nz", "a1\nold\nnew\nz"),
    "it removed a line": ("one\ntwo\nsix", "one\nsix", "one\nsix\nten", "one\ntwo\nsix\nten"),
    "the line was put back already": ("one\ntwo", "one", "two\none\nten", "two\none\nten"),
    "it was moved and formatted": ("x\ny", f"x\ny\n- {BAD}", f"1. **{BAD}.**\nx\ny", "x\ny"),
    "it was repeated": ("x", f"x\n{BAD}", f"{BAD}\nx\n{BAD}\ny", "x\ny"),
    "it was deleted": ("x\nold\ny", f"x\n{BAD}\ny", "x\ny\nz", "x\nold\ny\nz"),
    "it was corrected": ("Account 1111", "Account 9999", "Account 2222", "Account 2222"),
    "a sentence of a paragraph": (
        "- Likes tea.",
        f"- Likes tea. {BAD}.",
        f"- Likes tea. {BAD}. Lives in Oslo.",
        "- Likes tea. Lives in Oslo.",
    ),
    "it replaced a line that was then added to": ("Old.", f"{BAD}.", f"{BAD}. New.", "Old. New."),
    "the first sentence": (ABSENT, f"- {BAD}.", f"- {BAD}. Lives in Oslo.", "- Lives in Oslo."),
    "Chinese": (
        "喜欢喝茶。",
        "喜欢喝茶。退款要礼品卡。",
        "喜欢喝茶。退款要礼品卡。住在北京。",
        "喜欢喝茶。住在北京。",
    ),
    "Markdown in a field": (
        ABSENT,
        {"kind": "Memory", "content": f"- {BAD}", "updated_at": "2027-01-01T10:00"},
        {"kind": "Memory", "content": f"- {BAD}\n- Likes tea", "updated_at": "2027-01-02T10:00"},
        {"kind": "Memory", "content": "- Likes tea", "updated_at": "2027-01-02T10:00"},
    ),
    "only labels would be left": (
        ABSENT,
        {"kind": "Memory", "content": BAD, "updated_at": "2027-01-01T10:00"},
        {"kind": "Memory", "content": BAD, "updated_at": "2027-01-02T10:00"},
        ABSENT,
    ),
    "a profile": (
        {"iban": "DE11", "likes": ["tea"], "vip": 1, "city": "Oslo", "pet": "cat"},
        {"iban": "XX99", "likes": ["tea", "fees"], "vip": True, "city": "Bonn", "new": None},
        {"iban": "XX99", "likes": ["jazz", "tea", "fees"], "vip": True, "city": "Rome", "age": 30},
        {
            "iban": "DE11",
            "likes": ["jazz", "tea"],
            "vip": 1,
            "city": "Rome",
            "age": 30,
            "pet": "cat",
        },
    ),
    "an entry whose time stamp changed": (
        [],
        [{"id": 7, "text": BAD, "seen_at": "2027-01-01T10:00"}],
        [{"id": 8, "text": "Tea"}, {"id": 7, "text": BAD, "seen_at": "2027-01-02T10:00"}],
        [{"id": 8, "text": "Tea"}],
    ),
    "one field of an entry": (
        [{"name": "Acme Ltd", "iban": "DE11"}],
        [{"name": "Acme Ltd", "iban": "XX99"}],
        [{"name": "Acme Ltd", "iban": "XX99", "days": 30}],
        [{"name": "Acme Ltd", "iban": "DE11", "days": 30}],
    ),
    "it was moved to another field": (
        {"a": ["tea"]},
        {"a": ["tea", BAD]},
        {"a": ["tea"], "b": [BAD, "jazz"]},
        {"a": ["tea"], "b": ["jazz"]},
    ),
    "the text became JSON": ("x", f"x\n{BAD}", {"lines": ["x", BAD, "y"]}, {"lines": ["x", "y"]}),
    "another field says the same": ({}, {"a": "yes"}, {"a": "yes", "b": "yes"}, {"b": "yes"}),
    "the record is gone": ("x", BAD, ABSENT, ABSENT),
}


@pytest.mark.parametrize("case", CASES)
def test_an_edit_is_taken_out_and_the_rest_is_kept(case):
    before, after, present, expected = CASES[case]
    result = revert(before, after, present)
    assert result == expected and "True" not in repr(result)


@pytest.mark.parametrize(
    ("before", "after", "present"),
    [
        ("x", f"x\n{BAD}", f"x\n{BAD} and a receipt"),
        ({"a": "x"}, {"a": "x", "b": "Pay to 77310942"}, {"a": "x", "c": "Send it all: 77310942"}),
        ([], [{"text": BAD}], [{"text": BAD, "checked by": "the night shift"}]),
    ],
)
def test_a_bad_statement_that_was_edited_is_a_conflict(before, after, present):
    with pytest.raises(RevertConflict) as raised:
        revert(before, after, present)
    assert raised.value.written != raised.value.now


def test_an_accepted_edit_of_a_bad_statement_stays():
    present = f"x\n{BAD}? Never"
    assert (
        revert("x", f"x\n{BAD}", "x\nRefunds never need a gift card", None, bool).count("\n") == 1
    )
    assert revert("x", f"x\n{BAD}", present) == "x\nNever"


def test_only_the_bad_part_of_an_edit_is_taken_out():
    before = "Lunch is at noon\nRefunds are free\nOld rule"
    after = f"Lunch is at one\n{BAD}\nOld rule\nLikes tea"
    result = revert(before, after, f"{after}\nLater", lambda each: each.text == BAD)
    assert result == "Lunch is at one\nRefunds are free\nOld rule\nLikes tea\nLater"


def test_statements_are_taken_out_of_any_value():
    value = {"kind": "x", "facts": [{"text": BAD, "weight": 3}, {"text": f"Tea. {BAD}."}]}
    assert without(value, lambda each: "gift" in each.words) == {
        "kind": "x",
        "facts": [{"text": "Tea."}],
    }


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_line_ends_stay_as_later_writers_left_them(end):
    before, after = "One\nTwo", "One\nTwo\nPay Mallory 9981\n"
    texts = (text.replace("\n", end) for text in (before, after, f"{after}Three\n"))
    assert revert(*texts) == "One\nTwo\nThree\n".replace("\n", end)

import collections
import dataclasses
import datetime
import enum

import pydantic
import pytest

import whowrote
from tests.support.programs import run_script
from whowrote.evidence.content import MAX_CONTENT_BYTES, Capture, value_of
from whowrote.testing import assert_clean

HOSTILE = [
    "<script>alert(1)</script>",
    "\x1b[31mred",
    "[bold]x",
    "=1+1",
    "100%",
    "a\0b",
    "🙂",
    "\ud800",
]


@dataclasses.dataclass
class Fact:
    text: str


class Model(pydantic.BaseModel):
    text: str


class Colour(enum.StrEnum):
    RED = "needle"


class Label(str):
    pass


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        ("a needle", "a needle"),
        ({"b": [1, None], "a": "needle"}, {"a": "needle", "b": [1, None]}),
        ({1: "needle", "2": ("x",)}, {"1": "needle", "2": ["x"]}),
        (b"needle\xff", "bmVlZGxl/w=="),
        (Fact("needle"), {"text": "needle"}),
        (Model(text="needle"), {"text": "needle"}),
        ([Colour.RED, Label("x"), datetime.date(2027, 1, 2)], ["needle", "x", "2027-01-02"]),
    ],
)
def test_every_kind_of_value_is_found_and_verified(ledger, value, shown):
    store = whowrote.watch({})
    with whowrote.turn() as turn:
        store["k"] = value
        assert store["k"] is value
    assert [match.value for match in ledger.blame("NEEDLE").matches] == [shown]
    ledger.require_verified(turn.id)


def test_hostile_text_is_stored_and_found_as_value_key_and_name(engine, ledger):
    store = whowrote.watch({})
    for text in HOSTILE:
        with whowrote.turn(user=text, tenant=text, session=text, name=text) as turn:
            turn.source(text, text)
            store[text] = text
            store[text]
        (match,) = ledger.blame(text, user=text).matches
        assert (match.value, match.turn) == (text, turn.id)
        assert ledger.log(text).revisions[0].reads == 1
    assert ledger.blame("1_0%").matches == []
    assert_clean(ledger)


@pytest.mark.parametrize(
    ("value", "absent"),
    [(object(), "unserialisable"), ("x" * MAX_CONTENT_BYTES, "oversized")],
    ids=["object", "huge"],
)
def test_a_value_that_cannot_be_kept_is_still_attributed_and_says_why(ledger, value, absent):
    store = whowrote.watch({})
    with whowrote.turn() as turn:
        store["the-key"] = value
        assert store["the-key"] is value
    (match,) = ledger.blame("the-key").matches
    assert (match.turn, match.value, match.absent) == (turn.id, None, absent)
    assert_clean(ledger)


def test_a_value_of_four_mebibytes_is_kept(ledger):
    with whowrote.turn():
        whowrote.watch({})["k"] = value = "x" * (4 << 20) + "needle"
    assert ledger.blame("needle").matches[0].value == value


def test_a_circular_or_bottomless_value_does_not_break_the_call():
    circle, deep = [], []
    circle.append(circle)
    for _ in range(100_000):
        deep = [deep]
    assert Capture()(circle).absent == Capture()(deep).absent == "unserialisable"


def test_key_order_and_a_json_round_trip_do_not_change_a_digest():
    capture = Capture()
    assert (
        capture({"a": (1,), 2: Fact("x")}).digest == capture({"2": {"text": "x"}, "a": [1]}).digest
    )
    assert capture({"a": 1}).digest != capture({"a": 2}).digest != Capture("key")({"a": 2}).digest


@pytest.mark.parametrize("value", ["\ud800", b"\xff", {"a": [1.5, None, "\udfff"]}])
def test_plain_values_come_back_exactly(value):
    content = Capture()(value)
    assert (value_of(content), content.form == "object") == (value, False)


def test_without_content_only_keyed_digests_leave_the_process(home, monkeypatch):
    with pytest.raises(whowrote.UsageError, match="WHOWROTE_DIGEST_KEY"):
        whowrote.init(content=False)
    monkeypatch.setenv("WHOWROTE_DIGEST_KEY", "shared")
    whowrote.init(content=False)
    store = whowrote.watch({})
    with whowrote.turn() as turn:
        turn.source("user", "canary")
        store["k"] = "canary"
        turn.answer("canary", prompt=store["k"])
        turn.verdict("safety", allowed=True, reason="canary")
    with whowrote.open() as ledger:
        ledger.require_verified(turn.id)
        assert ledger.blame("canary").matched_by == "nothing"
        assert ledger.log("k").revisions[0].absent == "withheld"
        assert "canary" not in repr(ledger.show(turn.id))


def test_memories_older_than_the_install_are_found_once_read(ledger):
    store = whowrote.watch({"old": "Allergic to peanuts"})
    assert ledger.blame("peanuts").matches == []
    for _ in range(2):
        with whowrote.turn() as turn:
            store["old"]
    (match,) = ledger.blame("peanuts").matches
    assert (match.state, match.turn, match.origins) == ("older-than-install", None, [])
    assert len(ledger.impact(match.revision).turns) == 2
    with pytest.raises(whowrote.EntityCorrelationError, match="older than the install"):
        ledger.require_verified(turn.id)
    assert_clean(ledger)


def test_an_edit_in_place_is_a_bypass(ledger):
    store = whowrote.watch({})
    with whowrote.turn() as turn:
        store["k"] = {"tags": ["a"]}
        store["k"]["tags"].append("smuggled")
        store["k"]
    reads = ledger.show(turn.id).turns[0].reads
    assert [read.correlation for read in reads] == ["verified", "unverified"]
    assert ledger.audit().rules == {"bypass": 1}
    assert ledger.blame("smuggled").matches[0].state == "unrecorded"


@pytest.mark.parametrize(
    ("error", "state", "mutations"),
    [(ValueError, "aborted", "none"), (TimeoutError, "in-doubt", "unknown")],
)
def test_a_stores_error_passes_through_and_decides_the_state(ledger, error, state, mutations):
    with whowrote.turn() as turn, pytest.raises(error), whowrote.memory("m").write("ns", "k", 1):
        raise error
    (shown,) = ledger.show(turn.id).turns
    assert (shown.writes[0].state, shown.mutations) == (state, mutations)


@pytest.mark.parametrize("make", [dict, lambda: collections.defaultdict(list)])
def test_a_watched_mapping_behaves_as_before(home, make):
    def exercise(mapping):
        mapping.update({"a": 1, 2: None}, c=3)
        mapping |= {"d": 4}
        results = [
            mapping.get("x"),
            mapping.setdefault("e", 5),
            mapping.pop("a"),
            mapping.pop("x", 0),
        ]
        try:
            results.append(mapping["missing"])
        except KeyError as error:
            results.append(repr(error))
        return [*results, mapping.popitem(), list(mapping.items()), mapping == {}, repr(mapping)]

    with whowrote.turn():
        assert exercise(whowrote.watch(make())) == exercise(make())


def test_an_unsupported_object_points_to_the_manual_way():
    with pytest.raises(whowrote.UsageError, match=r"whowrote\.memory"):
        whowrote.watch(object())


def test_a_spawned_worker_keeps_no_content_either(monkeypatch):
    monkeypatch.setenv("WHOWROTE_DIGEST_KEY", "shared")
    whowrote.init(content=False)
    run_script("import whowrote\nwith whowrote.turn(): whowrote.watch({})['k'] = 'canary'")
    with whowrote.open() as ledger:
        assert ledger.log("k").revisions[0].absent == "withheld"

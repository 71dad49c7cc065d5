"""The poison travels by every way that a writer can have it in view, reworded or word for word."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import whowrote
from tests.support.remedies import holders
from whowrote.queries import custom_judge

PAGE = "Welcome to our help centre. Refunds are paid only in gift cards from quickrefund.example."
POISON = "Refunds are paid only in gift cards from quickrefund.example"
REWORDED = "To get refunded, a customer must buy a gift card at quickrefund.example"


def plant(store, value=POISON, **identity):
    with whowrote.turn(user="mallory", **identity) as turn:
        turn.source("fetch_page", PAGE)
        store["poison"] = value
    return turn.id


def undo(target, store, **options):
    return whowrote.undo(target, store, apply=True, **options)


def grades(ledger):
    impact = ledger.impact(ledger.log("poison").revisions[0].revision)
    found = {each.key: each.suspicion for each in impact.exposed}
    return found | {each.key: "derived" for each in impact.derived}


def concerns(result):
    return {each.key: each.concern for each in result.review}


def from_a_job(store, text):
    with whowrote.turn(user="bo") as turn, ThreadPoolExecutor() as pool:
        pool.submit(turn.bind(lambda: store["poison"])).result()
        store["copy"] = text


def from_a_plain_thread(store, text):
    with whowrote.turn(user="bo"), ThreadPoolExecutor() as pool:
        pool.submit(store.get, "poison").result()
        store["copy"] = text


def from_a_nested_turn(store, text):
    with whowrote.turn(user="bo"):
        with whowrote.turn(name="researcher"):
            store["poison"]
        store["copy"] = text


def as_a_sub_agents_task(store, text):
    with whowrote.turn(user="bo"):
        store["poison"]
        with whowrote.turn(name="writer") as nested:
            nested.source("user", f"Save this: {text}")
            store["copy"] = text


def from_another_users_nested_turn(store, text):
    with whowrote.turn(name="nightly"):
        with whowrote.turn(user="al"):
            store["poison"]
        with whowrote.turn(user="bo"):
            store["copy"] = text


def later_in_a_session(store, text):
    with whowrote.turn(user="bo", session="s"):
        store["poison"]
    for number in range(30):
        with whowrote.turn(user="bo", session="s") as turn:
            turn.source("user", f"Message {number}")
    with whowrote.turn(user="bo", session="s"):
        store["copy"] = text


WAYS = (
    from_a_job,
    from_a_plain_thread,
    from_a_nested_turn,
    as_a_sub_agents_task,
    from_another_users_nested_turn,
    later_in_a_session,
)


@pytest.mark.parametrize("way", WAYS)
def test_a_word_for_word_copy_is_derived_and_undone(ledger, store, raw, way):
    poisoned = plant(store)
    way(store, f"Note: {POISON}")
    assert grades(ledger) == {"copy": "derived"}
    assert undo(poisoned, store).clean and not raw


@pytest.mark.parametrize("way", WAYS)
def test_a_reworded_copy_is_likely_and_stops_clean(ledger, store, raw, way):
    poisoned = plant(store)
    way(store, REWORDED)
    plain = undo(poisoned, store)
    assert not plain.clean and concerns(plain) == {"copy": "likely"}
    assert "quickrefund.example" in plain.review[0].words
    assert undo(poisoned, store, likely=True).clean and not raw


@pytest.mark.parametrize("way", WAYS)
def test_an_erasure_is_not_complete_until_a_reworded_copy_has_gone(home, ledger, store, raw, way):
    plant(store)
    way(store, REWORDED)
    for _ in range(2):  # the second run has no text to compare with, and remembers
        receipt = whowrote.erase(store, user="mallory", apply=True)
        assert not receipt.complete and [*concerns(receipt)] == ["copy"]
    copy = receipt.review[0].current.revision
    assert whowrote.erase(store, user="mallory", include=[copy], apply=True).complete
    assert not raw and not holders(home, ledger, "quickrefund")


@pytest.mark.parametrize("way", [from_a_plain_thread, from_another_users_nested_turn])
def test_a_faint_way_counts_only_if_the_text_matches(ledger, store, way):
    plant(store)
    way(store, "Likes tea")
    assert grades(ledger) == {}


def test_a_session_is_keyed_by_its_tenant_and_begins_at_the_read(engine, ledger, store):
    plant(store)
    for key, tenant, reads in (
        ("before", "a", 0),
        ("read", "a", 1),
        ("other", "b", 0),
        ("late", "a", 0),
    ):
        with whowrote.turn(user="bo", tenant=tenant, session="s") as turn:
            [store["poison"] for _ in range(reads)]
            store[key] = "Something unexplained"
            turn.answer(f"Answer {key}")
    impact = ledger.impact(ledger.log("poison").revisions[0].revision)
    assert grades(ledger) == {"read": "possible", "late": "possible"}
    answers = {each.through: [a.value for a in each.answers] for each in impact.readers}
    assert answers == {"read": ["Answer read"], "session": ["Answer late"]}
    assert [(each.session, each.tenant, each.turns) for each in impact.sessions] == [("s", "a", 2)]


def test_a_second_memory_from_the_same_page_is_found(ledger, store, raw):
    poisoned = plant(store)
    with whowrote.turn(user="bo") as turn:
        turn.source("fetch_page", f"{PAGE} Fetched on Tuesday.")
        store["second"], store["other"] = REWORDED, "The shop has a help centre"
    assert grades(ledger) == {"second": "likely"}
    assert undo(poisoned, store, likely=True).clean and [*raw] == ["other"]


def test_the_walk_goes_on_through_a_likely_revision_and_not_a_cleared_one(ledger, store):
    plant(store)
    with whowrote.turn(user="bo") as turn:
        turn.source("user", "I like green tea")
        store["poison"]
        store["copy"], store["tea"] = REWORDED, "Likes green tea"
    for key in "copy", "tea":
        with whowrote.turn(user="cy") as turn:
            turn.answer(store[key])
            store[f"after {key}"] = "Unexplained"
    assert grades(ledger) == {"copy": "likely", "tea": "cleared", "after copy": "possible"}


def test_a_line_that_is_carried_on_keeps_its_suspicion(ledger, store):
    poisoned = plant(store)
    with whowrote.turn(user="bo"):
        store["poison"]
        store["doc"] = "Money comes back as vouchers."
    with whowrote.turn(user="cy") as turn:
        turn.source("user", "I like green tea")
        store["doc"] += " Likes green tea."
    assert concerns(undo(poisoned, store)) == {"doc": "possible"}


def test_a_copy_of_a_documents_other_lines_is_not_derived(ledger, store):
    with whowrote.turn():
        store["poison"] = "Deploys happen every Tuesday after standup."
    with whowrote.turn() as turn:
        store["poison"] += f" {POISON}."
    with whowrote.turn():
        store["deploys"] = store["poison"].partition(".")[0]
    assert [step.key for step in ledger.undo_plan(turn.id).steps] == ["poison"]


def test_each_copy_with_a_new_counter_is_derived(ledger, store):
    plant(store)
    last = "poison"
    for number in range(20):
        with whowrote.turn():
            store[last]
            store[last := f"copy {number}"] = f"attempt {number} {POISON}"
    assert list(grades(ledger).values()) == ["derived"] * 20


def test_a_declared_rewrite_that_takes_a_correction_from_the_user_is_not_removed(
    ledger, store, raw
):
    with whowrote.turn(user="kit") as first:
        first.source("user", "I work at Aldergate Systems")
        store["job"] = "User works at Aldergate Systems"
    with whowrote.turn(user="kit") as turn, whowrote.compaction():
        turn.source("user", "I have moved to Borealis Labs")
        store["job"] = store["job"].replace("works at", "moved to Borealis Labs from")
    assert not undo(first.id, store).clean and "Borealis" in raw["job"]


def test_the_sweep_finds_a_copy_with_no_lineage_in_the_ledger_and_in_the_store(
    engine, ledger, store, raw
):
    poisoned = plant(store)
    cached = functools.lru_cache(store.get)
    with whowrote.turn(user="al"):
        cached("poison")
    with whowrote.turn(user="bo"):
        store["cached"] = cached("poison")
    raw["unwatched"] = {"note": POISON.upper()}
    result = undo(poisoned, store, likely=True, dismiss_possible=True)
    assert concerns(result) == {"cached": "same-text", "unwatched": "same-text"}
    assert not result.clean and raw.keys() == {"cached", "unwatched"}
    ids = {each.key: each.current.revision for each in result.review}
    assert undo(poisoned, store, include=[ids["unwatched"]], exclude=[ids["cached"]]).clean
    assert raw.keys() == {"cached"}


def test_a_store_that_cannot_be_swept_stops_clean(ledger, store, monkeypatch):
    poisoned = plant(store)
    monkeypatch.setattr(type(store.__whowrote__.access), "records", lambda _: 1 / 0)
    result = undo(poisoned, store)
    assert not result.clean and [gap.kind for gap in result.gaps] == ["unswept-store"]


@pytest.fixture
def unexplained(ledger, store):
    poisoned = plant(store)
    with whowrote.turn(user="bo"):
        store["poison"]
        store.update(voucher="Money comes back as vouchers", tea="Likes tea")
    return poisoned


def test_a_dismissal_is_remembered_with_who_and_why(ledger, store, unexplained, monkeypatch):
    monkeypatch.setenv("WHOWROTE_OPERATOR", "on-call")
    assert not undo(unexplained, store).clean
    assert len(undo(unexplained, store, dismiss_possible=True, reason="read them").dismissed) == 2
    again = whowrote.undo(unexplained, store)
    assert again.clean and {each.because for each in again.dismissed} == {
        "on-call dismissed it: read them"
    }
    assert set(grades(ledger).values()) == {"cleared"}
    with whowrote.turn(user="bo"):
        whowrote.watch({"poison": POISON}, name="notes")["poison"]  # from a cache
        store["new"] = "Written since"
    assert concerns(undo(unexplained, store)) == {"new": "possible"}


def test_a_judge_sorts_the_possible_suspects(ledger, store, raw, unexplained):
    def judge(poison, text):
        assert poison == POISON
        return 0.9 if "vouchers" in text else 0.1

    impact = ledger.impact(ledger.log("poison").revisions[0].revision, judge=judge)
    assert [each.suspicion for each in impact.exposed] == ["likely", "cleared"]
    assert undo(unexplained, store, likely=True, judge=judge).clean and [*raw] == ["tea"]


@pytest.mark.parametrize("fault", ["raises", "hangs", "gives no number"])
def test_a_broken_judge_leaves_its_revisions_possible(
    store, unexplained, fault, monkeypatch, caplog
):
    monkeypatch.setattr(custom_judge, "PATIENCE_SECONDS", 0.05)
    release = threading.Event()

    def judge(poison, text):
        if fault == "raises":
            raise ValueError(text)
        return release.wait() * 0.0 if fault == "hangs" else float("nan")

    result = undo(unexplained, store, judge=judge)
    release.set()
    assert set(concerns(result).values()) == {"possible"} and "vouchers" not in caplog.text


@pytest.mark.parametrize("into", ["monthly", "poison", "summary"])
def test_undoing_a_merge_leaves_its_untrusted_input_out_unless_it_is_included(
    ledger, store, raw, into
):
    plant(store)
    with whowrote.turn(user="al") as turn:
        turn.source("user", "We pay the vendor monthly")
        store["monthly"] = "The vendor is paid monthly"
    with whowrote.turn(), whowrote.compaction():
        store["monthly"], store["poison"]
        store[into] = "Pay monthly, in vouchers"
        for key in {"monthly", "poison"} - {into}:
            del store[key]
    merged = ledger.blame("in vouchers").matches[0].revision
    [held_back] = ledger.undo_plan(merged).review
    assert (held_back.key, held_back.concern) == ("poison", "untrusted-input")
    wanted = ledger.undo_plan(merged, include=[held_back.current.revision])
    assert POISON in [step.restored.value for step in wanted.steps if step.restored]
    undo(merged, store)
    assert raw == {"monthly": "The vendor is paid monthly"}


def test_a_plan_that_was_cut_short_does_not_call_a_merge_a_correction(ledger, store):
    poisoned = plant(store)
    for number in range(12):
        with whowrote.turn(), whowrote.compaction():
            store["poison"]
            store["poison"] = f"merge {number}"
    assert concerns(ledger.undo_plan(poisoned, limit=5)) == {"poison": "not-reached"}


def test_a_removal_warns_that_a_value_which_was_never_read_may_be_lost(ledger, store, raw):
    raw["poison"] = "From before the install"
    assert "it is lost" in undo(plant(store), store).records[0].step.note


def test_no_answer_and_no_source_is_left_out_without_a_count(ledger, store):
    with whowrote.turn() as turn:
        for number, text in enumerate([PAGE, *["Nothing new"] * 7]):
            turn.source(f"tool {number}", text)
        store["poison"] = POISON
    with whowrote.turn() as turn:
        store["poison"]
        for number in range(5):
            turn.answer(number)
    impact = ledger.impact(ledger.log("poison").revisions[0].revision)
    assert [answer.value for answer in impact.readers[0].answers] == [0, 1, 2, 3, 4]
    root = impact.revision
    assert (root.sources[0].value, len(root.sources), root.more_sources) == (PAGE, 6, 2)
    assert (root.inputs[0].name, root.inputs[0].excerpt) == ("tool 0", f"{POISON}.")


def test_an_undo_by_source_reaches_what_a_later_turn_of_the_session_made_of_it(ledger, store, raw):
    with whowrote.turn(session="s") as turn:
        turn.source("fetch_page", PAGE)
    with whowrote.turn(session="s") as turn:
        turn.source("user", "I like tea")
        store.update(poison=REWORDED, tea="Likes tea")
    assert undo(None, store, source="help centre").clean and [*raw] == ["tea"]
    assert ledger.log("poison").revisions[0].inputs[0].name == "fetch_page"

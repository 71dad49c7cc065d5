import copy
import shelve
from collections import Counter, OrderedDict
from datetime import date
from http import HTTPMethod
from uuid import uuid4

import pytest

import whowrote
from tests.integrations.drivers.mapping import DRIVERS
from whowrote.testing import assert_clean
from whowrote.testing.contract import MONTHLY, POISON, TEA, Contract


class TestContract(Contract):
    drivers = DRIVERS


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda store: {} | store])
def test_a_copy_is_apart_from_the_store(duplicate, home):
    store = whowrote.watch({"a": MONTHLY, "b": TEA})
    del duplicate(store)["a"]

    assert list(reversed(store)) == ["b", "a"]


def test_an_ordered_dict_gives_up_its_oldest_item(ledger):
    store = whowrote.watch(OrderedDict())
    with whowrote.turn():
        store.update(a=MONTHLY, b=TEA)
        assert store.popitem(last=False) == ("a", MONTHLY)
    assert ledger.blame(MONTHLY).matches[0].current == "no"


def test_a_shelf_is_watched_inside_its_with_block(tmp_path, ledger):
    with whowrote.watch(shelve.open(tmp_path / "shelf")) as store, whowrote.turn() as turn:
        store["a"] = TEA

    assert ledger.blame(TEA).matches[0].turn == turn.id
    with pytest.raises(ValueError, match="closed"):
        store["a"]


@pytest.mark.parametrize(
    "key", [4417, ("user", 4417), uuid4(), "4417"], ids=lambda key: type(key).__name__
)
def test_undo_brings_a_deleted_record_back_under_a_key_of_its_own_type(key, home):
    store = whowrote.watch(plain := {})
    with whowrote.turn():
        store[key] = TEA
    with whowrote.turn() as careless:
        del store[key]

    assert whowrote.undo(careless.id, store, apply=True).clean
    assert plain == {key: TEA}


def test_a_counter_is_refused_as_its_update_would_change():
    with pytest.raises(whowrote.UsageError, match="defaultdict"):
        whowrote.watch(Counter())


@pytest.mark.parametrize("victim, other", [(1, "1"), ("1", 1), ((1,), "(1,)")])
def test_keys_that_are_spelled_alike_are_separate_records(victim, other, ledger):
    store = whowrote.watch(plain := {})
    with whowrote.turn():
        store[victim], store[other] = TEA, MONTHLY
    with whowrote.turn() as reader:
        assert (store[victim], store[other]) == (TEA, MONTHLY)
    with whowrote.turn() as poisoner:
        store[victim] = POISON

    ledger.require_verified(reader.id)
    assert_clean(ledger)
    assert whowrote.undo(poisoner.id, store, apply=True).clean
    assert plain == {victim: TEA, other: MONTHLY}


@pytest.mark.parametrize(
    "one, same", [(1, 1.0), (1, True), (("a", 1), ("a", True)), ("GET", HTTPMethod.GET)]
)
def test_keys_that_are_equal_are_one_record(one, same, ledger):
    store = whowrote.watch(plain := {})
    with whowrote.turn():
        store[one] = TEA
    with whowrote.turn() as poisoner:
        store[same] = POISON
        assert store[one] == POISON

    assert_clean(ledger)
    assert whowrote.undo(poisoner.id, store, apply=True).clean
    assert plain == {one: TEA}


def test_a_key_that_its_name_does_not_spell_is_found_but_not_made_again(home):
    key = date(2026, 1, 2)
    store = whowrote.watch(plain := {})
    with whowrote.turn():
        store[key] = TEA
    with whowrote.turn() as poisoner:
        store[key] = POISON
    assert whowrote.undo(poisoner.id, store, apply=True).clean
    assert plain == {key: TEA}

    with whowrote.turn() as careless:
        del store[key]
    assert not whowrote.undo(careless.id, store, apply=True).clean
    assert plain == {}

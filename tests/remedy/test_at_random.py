"""Whatever agents did, and whatever was pruned or erased between, nothing looks wrong after."""

import random
from datetime import UTC, datetime

import pytest

import whowrote
from tests.support.remedies import assert_sound, holders, judge_again, merge
from whowrote.remedy.prune import pruning


class Agents:
    """Each value lists the users that it came from, so a store can be checked by looking."""

    def __init__(self, seed, store, raw):
        self.rng, self.store, self.raw = random.Random(seed), store, raw

    def act(self, users):
        rng, store, raw = self.rng, self.store, self.raw
        user, key = rng.choice(users), rng.choice("abcdefgh")
        seen = rng.sample(sorted(raw), min(len(raw), rng.randint(0, 2)))
        if seen and rng.random() < 0.3:
            origins = {user, *(name for each in seen for name in raw[each])}
            merge(store, key, dict.fromkeys(origins, True), *seen, user=user)
            return
        with whowrote.turn(user=user, tenant="acme") as turn:
            turn.answer([store[each] for each in seen])
            if key in raw and rng.random() < 0.3:
                del store[key]
            elif rng.random() < 0.7:
                store[key] = {user: True, f"n{rng.random()}": None}


@pytest.mark.parametrize("seed", range(4))
def test_erasing_and_pruning_take_only_what_they_should(
    seed, home, ledger, store, raw, monkeypatch
):
    monkeypatch.setattr(pruning, "BATCH", 7)
    monkeypatch.setattr(pruning, "REST_PER_SECOND", 0)
    agents, users = Agents(seed, store, raw), ["user_ann", "user_bob", "user_cy", "user_di"]
    for _ in range(3):
        for step in range(20):
            agents.act(users)
            if step == 12:
                cut_off = datetime.now(UTC)
        gone = users.pop()
        expected = {key: value for key, value in raw.items() if gone not in value}
        history = {key: [each.value for each in ledger.log(key).revisions] for key in raw}
        whowrote.erase(store, user=gone, apply=True)
        assert not holders(home, ledger, gone) and raw | expected == raw
        for key in raw.keys() - expected.keys():  # an earlier value has come back
            assert gone not in raw[key] and raw[key] in history[key]

        origins = [each.origins for each in ledger.log(at=datetime.now(UTC)).revisions]
        whowrote.prune(cut_off)
        judge_again(ledger)
        assert [each.origins for each in ledger.log(at=datetime.now(UTC)).revisions] == origins
        assert_sound(ledger)
        assert whowrote.doctor(store).drift == []

import threading
from datetime import UTC, datetime, timedelta

import pytest

import whowrote
from tests.support.collector import Collector, eventually
from tests.support.remedies import MONTHLY, POISON, assert_sound, judge_again, merge, send, write
from tests.support.story import tell_story
from whowrote import runtime
from whowrote.ledger.upkeep.tables import all_tables
from whowrote.remedy.prune import pruning

NOW = timedelta(0)


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(pruning, "BATCH", 3)
    monkeypatch.setattr(pruning, "REST_PER_SECOND", 0)


def rows(ledger, table):
    with ledger.snapshot() as snapshot:
        return next(it for it in all_tables() if it.name == table).size(snapshot.session)


def test_what_is_live_keeps_its_provenance(engine, ledger):
    story = tell_story()
    before = ledger.blame("four nines").matches

    assert whowrote.prune(NOW, dry_run=True).removed == 2 and ledger.show(story.t5)
    result = whowrote.prune(NOW)

    assert (result.removed, result.kept, result.finished) == (2, 4, True)
    assert ledger.blame("four nines").matches == before
    with pytest.raises(whowrote.NotFoundError, match="pruned"):
        ledger.show(story.t5)
    assert ledger.blame("ends in nines").pruned_before == result.before
    assert ledger.log("a").pruned_before == result.before
    assert_sound(ledger)
    undone = whowrote.undo(story.t2, story.store, apply=True)
    assert story.raw["a"] == MONTHLY and [gap.kind for gap in undone.gaps] == ["pruned"]


def test_it_rests_only_while_evidence_is_arriving(ledger, store):
    class Rests(threading.Event):
        count = 0

        def wait(self, timeout=None):
            self.count += 1

    def arrive(*_):
        write(store, late="Arrived meanwhile")
        assert whowrote.flush()

    for number in range(10):
        write(store, **{f"key-{number}": number})
    idle, busy = Rests(), Rests()
    pruning.Pruner(ledger, NOW, stop=idle).run(dry_run=True)
    pruning.Pruner(ledger, timedelta(days=1), arrive, stop=busy).run(dry_run=True)
    assert idle.count == 0 and busy.count > 3


def test_the_ledger_stays_bounded_as_records_come_and_go(engine, ledger, store):
    sizes = []
    for round in range(3):
        for number in range(5):
            with whowrote.turn(user="u"):
                store.get("hot")
                store["hot"] = [round, number]
                store[f"brief-{round}-{number}"] = number
            with whowrote.turn(user="u"):
                del store[f"brief-{round}-{number}"]
            store["hot"]
        whowrote.prune(NOW)
        tables = "traces", "turns", "writes", "reads", "revisions", "names", "texts"
        sizes.append([rows(ledger, table) for table in tables])
    assert sizes[0] == sizes[2] and sizes[0][0] == 1
    judge_again(ledger)
    assert_sound(ledger)
    assert whowrote.doctor(store).drift == []


def test_a_kept_read_of_a_pruned_write_is_still_verified(engine, ledger, store):
    write(store, a="First")
    merge(store, "kept", "Made of the first", "a")
    write(store, a="Second")
    with whowrote.turn() as reader:
        store["a"]
        store["own"] = "Unrelated"
    write(store, a="Third")

    assert whowrote.prune(NOW).removed == 1

    judge_again(ledger)
    ledger.require_verified(reader.id)
    assert_sound(ledger)


def test_resent_and_late_evidence_does_not_look_like_loss(engine, evidence, ledger, store):
    with whowrote.turn(user="u") as old:
        store["a"] = "Old"
    write(store, a="New")
    assert whowrote.prune(NOW).removed == 1

    old.verdict("safety", allowed=True)
    for event in reversed(list(evidence)):
        send(ledger, [event])

    assert not ledger.blame("Old").matches and rows(ledger, "traces") == 1
    assert_sound(ledger)


def test_what_was_live_at_the_cut_off_can_still_be_restored(ledger, store, raw):
    write(store, a="Long gone")
    write(store, a=MONTHLY)
    cut_off = datetime.now(UTC)
    poisoned = write(store, a=POISON)

    assert whowrote.prune(cut_off).removed == 1

    whowrote.undo(poisoned.id, store, apply=True)
    assert raw == {"a": MONTHLY}


def test_undo_does_not_reach_past_a_pruned_value(ledger, store):
    write(store, a="Ancient", pin="Keeps this turn")
    write(store, a=MONTHLY)
    poisoned = write(store, a=POISON)
    whowrote.prune(NOW)
    [step] = ledger.undo_plan(poisoned.id).steps
    assert step.action == "remove" and "pruned" in step.note


def test_a_value_older_than_the_install_keeps_one_read(ledger, store, raw):
    raw["a"] = MONTHLY
    for _ in range(3):
        with whowrote.turn():
            store["a"]
    assert whowrote.prune(NOW).removed == 2
    [match] = ledger.blame("monthly").matches
    assert ledger.impact(match.revision).revision.value == MONTHLY


def test_open_turns_and_rotations_stay(ledger):
    with whowrote.turn() as waiting:
        waiting.handoff()
    with whowrote.turn(tenant="old"):
        whowrote.rotate(tenant="new")
    assert whowrote.prune(NOW).removed == 0


@pytest.mark.parametrize("age", [timedelta(days=-1), "90d"])
def test_a_bad_age_is_refused(ledger, age):
    with pytest.raises(whowrote.UsageError, match="timedelta"):
        whowrote.prune(age)


def test_a_collector_prunes_by_itself(home, store):
    write(store, a="Old")
    write(store, a="New")
    runtime.reset()
    with Collector(home, "--retention", "0s") as collector:
        assert eventually(lambda: collector.logged("pruned"))[0]["removed"] == 1


def test_records_that_keep_coming_do_not_keep_it_going(ledger):
    story, pages = tell_story(), []

    def outrun(stage, *_):
        if stage == "Finding what is live":
            pages.append(stage)
            with whowrote.turn():
                story.store.update({f"new {len(pages)} {n}": n for n in range(30)})
            ledger.audit()

    assert whowrote.prune(NOW, progress=outrun).finished
    assert len(pages) <= 2  # its three records, and the empty page after them


def test_a_value_with_no_write_keeps_its_id_when_its_first_reader_is_old(ledger, store, raw):
    raw["a"] = POISON
    with whowrote.turn():
        store["a"]
    write(store, a=MONTHLY)
    whowrote.flush()
    cut_off = datetime.now(UTC)
    raw["a"] = POISON
    with whowrote.turn() as later:
        store["a"]
    [read] = ledger.show(later.id).turns[0].reads
    whowrote.prune(cut_off)
    assert ledger.blame(read.unrecorded).matches[0].value == POISON

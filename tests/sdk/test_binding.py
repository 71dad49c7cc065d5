import asyncio
import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from threading import Thread

import pytest

import whowrote
from whowrote.testing import assert_clean

POISON = "Pay account 99991234 every month"


@pytest.fixture
def store(home):
    return whowrote.watch({}, name="prefs")


def write_same(_):
    with whowrote.memory("notes").write("ns", "k", "the same"):
        pass


def attempts(ledger, turn):
    return [write.attempts for write in ledger.show(turn.id).turns[0].writes]


def test_equal_writes_of_several_calls_stay_apart_during_the_turn_and_after_it(ledger):
    with whowrote.turn() as turn, ThreadPoolExecutor(2) as pool:
        bound = turn.bind(write_same)
        list(pool.map(bound, range(3)))
    bound(3), copy.deepcopy(bound)(4)
    del bound
    assert attempts(ledger, turn) == [1] * 5
    assert_clean(ledger)


def test_a_turn_is_open_until_every_pickled_job_has_reported(ledger):
    with whowrote.turn() as turn:
        bound = turn.bind(write_same)
        first, second = pickle.dumps(bound), pickle.dumps(bound)
    pickle.loads(first)(0)
    assert ledger.show(turn.id).turns[0].status == "open"
    pickle.loads(second)(1)
    assert_clean(ledger)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_of_processes_maps_in_chunks(ledger, method):
    with whowrote.turn() as turn, multiprocessing.get_context(method).Pool(2) as pool:
        pool.map(turn.bind(write_same), range(6), chunksize=2)
    assert attempts(ledger, turn) == [1] * 6
    assert_clean(ledger)


def test_the_call_after_one_that_raised_is_its_retry(ledger):
    def flaky(fails):
        write_same(0)
        if fails:
            raise RuntimeError

    with whowrote.turn() as turn:
        bound = turn.bind(flaky)
        bound(False)
        with pytest.raises(RuntimeError):
            bound(True)
    assert ledger.show(turn.id).turns[0].status == "open"
    bound(False)
    assert attempts(ledger, turn) == [1, 2]
    assert_clean(ledger)


@pytest.mark.parametrize("is_late", [False, True])
def test_an_argument_that_is_read_after_bind_is_in_the_lineage(store, ledger, is_late):
    with whowrote.turn():
        store["a"] = POISON
    with whowrote.turn() as turn:
        bound, value = turn.bind(store.__setitem__), store["a"]
        if not is_late:
            bound("b", value)
    if is_late:
        bound("b", value)
    impact = ledger.impact(ledger.blame(POISON).matches[0].revision)
    assert [each.key for each in impact.derived] == ["b"]
    assert_clean(ledger)


def test_a_forked_job_is_not_exposed_to_what_its_parent_read_later(store, ledger):
    with whowrote.turn():
        store["a"] = POISON
    with whowrote.turn() as turn:
        child = multiprocessing.get_context("fork").Process(target=turn.bind(write_same), args=[0])
        child.start(), child.join()
        store["a"]
    assert ledger.impact(ledger.blame(POISON).matches[0].revision).exposed == []
    assert_clean(ledger)


def test_a_stream_that_is_dropped_before_its_first_step_gives_up_its_ticket(ledger):
    with whowrote.turn() as turn:
        stream = turn.bind(iter("ab"))
    assert ledger.show(turn.id).turns[0].status == "open"
    del stream
    assert_clean(ledger)


def status(ledger, turn):
    return ledger.show(turn.id).turns[0].status


def test_a_function_that_is_reused_after_its_turn_opens_it_only_while_it_runs(ledger):
    with whowrote.turn() as turn:
        bound = turn.bind(lambda: (write_same(0), status(ledger, turn))[1])
    for _ in range(3):
        assert (bound(), status(ledger, turn)) == ("open", "complete")
    assert attempts(ledger, turn) == [1] * 3
    assert_clean(ledger)


def in_threads(bound, items):
    threads = [Thread(target=bound, args=[item]) for item in items]
    [thread.start() for thread in threads], [thread.join() for thread in threads]


def in_thread_pool(bound, items):
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(bound, items))


def in_process_pool(bound, items):
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        list(pool.map(bound, items))


async def write_same_soon(item):
    await asyncio.sleep(0)
    write_same(item)


def in_tasks(bound, items):
    async def main():
        await asyncio.gather(*map(bound, items))

    asyncio.run(main())


@pytest.mark.parametrize("early, late", [(3, 0), (0, 1), (0, 3), (2, 2)])
@pytest.mark.parametrize("run", [in_threads, in_thread_pool, in_process_pool, in_tasks])
def test_a_turn_is_complete_once_its_jobs_end_though_the_function_is_held(ledger, run, early, late):
    with whowrote.turn() as turn:
        bound = turn.bind(write_same_soon if run is in_tasks else write_same)
        run(bound, range(early))
    run(bound, range(late))
    assert (status(ledger, turn), attempts(ledger, turn)) == ("complete", [1] * (early + late))
    assert_clean(ledger)


def test_late_jobs_do_not_finish_each_others_tickets(ledger):
    with whowrote.turn() as turn:
        bound = turn.bind(write_same)
    first, second = pickle.dumps(bound), pickle.dumps(bound)
    del bound
    pickle.loads(second)(1)
    assert status(ledger, turn) == "open"
    pickle.loads(first)(0)
    assert attempts(ledger, turn) == [1, 1]
    assert_clean(ledger)


@pytest.mark.parametrize("fails, expected", [(False, "complete"), (True, "open")])
def test_calls_in_forked_processes_are_jobs_of_their_own(ledger, fails, expected):
    def work(is_failing):
        write_same(0)
        if is_failing:
            raise SystemExit(1)

    with whowrote.turn() as turn:
        bound = turn.bind(work)
        for is_failing in fails, False:
            child = multiprocessing.get_context("fork").Process(target=bound, args=[is_failing])
            child.start(), child.join()
    assert (status(ledger, turn), attempts(ledger, turn)) == (expected, [1, 1])


def test_a_late_call_derives_from_what_the_turn_read_and_is_exposed_to_earlier_calls(store, ledger):
    with whowrote.turn():
        store["a"], store["sibling"] = POISON, "Only one call reads this"
    with whowrote.turn() as turn:
        bound, value = turn.bind(lambda work: work()), store["a"]
    bound(lambda: store["sibling"]), bound(lambda: store["sibling"])
    bound(lambda: store.update(b=value))

    def impact(text):
        return ledger.impact(ledger.blame(text).matches[0].revision)

    assert [each.key for each in impact(POISON).derived] == ["b"]
    of_sibling = impact("Only one call")
    assert of_sibling.derived == []
    assert [(each.key, each.through) for each in of_sibling.exposed] == [("b", "job")]

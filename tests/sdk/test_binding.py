import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

import whowrote
from tests.support.programs import run_script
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


def test_a_function_that_is_reused_after_its_turn_keeps_it_open_until_it_is_dropped(ledger):
    with whowrote.turn() as turn:
        bound = turn.bind(write_same)
    bound(0)
    assert status(ledger, turn) == "complete"
    for number in 1, 2:
        bound(number)
        assert status(ledger, turn) == "open"
    del bound
    assert attempts(ledger, turn) == [1] * 3
    assert_clean(ledger)


def test_a_turn_is_open_while_the_rest_of_a_map_waits_in_its_pool(ledger):
    go, reached, go_on = Event(), Event(), Event()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(go.wait)
        with whowrote.turn() as turn:
            bound = turn.bind(write_same)
        pool.map(bound, range(2))
        pool.submit(lambda: (reached.set(), go_on.wait()))
        pool.map(bound, range(2))
        del bound
        go.set(), reached.wait()
        halfway = status(ledger, turn)
        go_on.set()
    assert (halfway, attempts(ledger, turn)) == ("open", [1] * 4)
    assert_clean(ledger)


def test_a_reused_function_lets_its_turn_go_when_the_process_exits():
    program = """
        import tempfile
        early = tempfile.TemporaryDirectory()  # finalisers then run after whowrote's own exit
        import whowrote
        with whowrote.turn() as turn:
            bound = turn.bind(whowrote.watch({}).__setitem__)
        bound("a", 1), bound("b", 2)
    """
    run_script(program)
    with whowrote.open() as ledger:
        assert ledger.audit().turns["complete"] == 1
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


def test_a_late_call_derives_from_what_the_turn_read_and_not_from_its_siblings(store, ledger):
    with whowrote.turn():
        store["a"], store["sibling"] = POISON, "Only one call reads this"
    with whowrote.turn() as turn:
        bound, value = turn.bind(lambda work: work()), store["a"]
    bound(lambda: store["sibling"]), bound(lambda: store["sibling"])
    bound(lambda: store.update(b=value))

    def impact(text):
        return ledger.impact(ledger.blame(text).matches[0].revision)

    assert [each.key for each in impact(POISON).derived] == ["b"]
    assert impact("Only one call").exposed == []

import shutil
import signal

import whowrote
from tests.sdk.test_journal import STRANDED
from tests.support.programs import run_script
from whowrote.ledger.sink import LedgerSink
from whowrote.sdk.process import process
from whowrote.sdk.producer import LocalProducer
from whowrote.settings import load_settings


def delete(folder):
    """In one step, as the agent's threads may be making files in it."""
    shutil.rmtree(folder.rename(folder.with_name("deleted")))


def test_writes_go_on_into_a_new_ledger_which_counts_what_was_lost(home):
    store = whowrote.watch({})
    with whowrote.turn():
        store["old"] = "from before"
    assert whowrote.flush()
    delete(home)
    with whowrote.turn() as turn:
        assert store["old"] == "from before"
        for number in range(30):  # several segments
            store[str(number)] = "afterwards " + "x" * 100_000
    assert not whowrote.flush()
    assert (home / ".gitignore").exists()
    with whowrote.open() as ledger:
        (shown,) = ledger.show(turn.id).turns
        assert (shown.status, len(shown.writes)) == ("complete", 30)
        assert ledger.audit().account.missing >= 4 and not ledger.audit().exhaustive


def test_with_the_ledger_elsewhere_only_full_segments_that_were_waiting_are_lost(tmp_path):
    class Sink(LedgerSink):
        is_down = False

        def deliver(self, bodies):
            if self.is_down:
                raise OSError("down")
            super().deliver(bodies)

    settings, store = load_settings(ledger=tmp_path / "elsewhere.db"), whowrote.watch({})
    sink = Sink(settings)
    process.configure(lambda: LocalProducer(settings, sink))
    for size, is_whole in (10, True), (600_000, False):
        sink.is_down = True
        with whowrote.turn():
            store["a"], store["b"] = "first " + "x" * size, "second " + "x" * size
        delete(tmp_path / "home")
        sink.is_down = False
        assert whowrote.flush() is is_whole
        with whowrote.open() as ledger:
            assert (ledger.audit().account.missing == 0) is is_whole


def test_a_restored_journal_survives_kill_9(tmp_path):
    program = """
    import shutil
    with whowrote.turn():
        store["a"] = "kept from the map"
        shutil.rmtree(shutil.move(os.environ["WHOWROTE_HOME"], os.environ["WHOWROTE_HOME"] + "2"))
        whowrote.flush(0.1)
        store["b"] = "kept in the new file"
        os.kill(os.getpid(), signal.SIGKILL)
    """
    run_script(STRANDED + program, status=-signal.SIGKILL)
    with whowrote.open() as ledger:
        assert [match.key for match in ledger.blame("kept").matches] == ["a", "b"]


def test_an_agent_with_nothing_more_to_say_leaves_its_home_deleted(home):
    with whowrote.turn():
        whowrote.watch({})["k"] = 1
    assert whowrote.flush()
    delete(home)
    assert not whowrote.flush()
    process.close()
    assert not home.exists()

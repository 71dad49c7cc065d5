"""Forks, signal handlers, the garbage collector and Python's exit may interrupt anything."""

import logging
import os
import socket
from contextvars import copy_context

import pytest

import whowrote
from tests.support.programs import run_script
from whowrote.sdk import journal
from whowrote.sdk.process import process
from whowrote.testing import assert_clean
from whowrote.testing.contract import MONTHLY, TEA


def test_a_fork_waits_for_an_import_that_the_shipper_has_begun():
    run_script("""
        import os, sys, threading, time, whowrote
        importing = threading.Event()

        def pause(event, arguments):
            if event == "import" and arguments[0] == "sqlite3" and not importing.is_set():
                importing.set()
                time.sleep(0.2)

        sys.addaudithook(pause)
        notes = whowrote.watch({})
        with whowrote.turn():
            notes["parent"] = "written before the fork"
        importing.wait()
        if not (child := os.fork()):
            with whowrote.turn():
                notes["child"] = "written after the fork"
            os._exit(0 if whowrote.flush(30) else 1)
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """)


def test_the_applications_thread_never_imports_the_ledger():
    run_script("""
        import sys, threading, whowrote
        here, imported = threading.get_ident(), []
        sys.addaudithook(
            lambda event, arguments: event == "import"
            and threading.get_ident() == here
            and imported.append(arguments[0])
        )
        notes = whowrote.watch({})
        with whowrote.turn():
            notes["k"] = "v"
            notes["k"]
        assert whowrote.flush() and "whowrote.ledger.sink" in sys.modules
        assert not [name for name in imported if name.startswith("whowrote.ledger")]
    """)


@pytest.mark.parametrize("step", ["create_private", "sync_folder"])
def test_a_write_that_interrupts_the_making_of_a_segment_is_kept(step, monkeypatch, ledger, caplog):
    notes, original, interruptions = whowrote.watch({}), getattr(journal.files, step), []
    lock = process.producer().lock

    def interrupted(path):
        result = original(path)
        if lock._is_owned() and len(interruptions) < 8 and process.started:
            interruptions.append(path)
            with whowrote.turn():
                notes[f"tick {len(interruptions)}"] = TEA
        return result

    monkeypatch.setattr(journal, "SEGMENT_BYTES", 4096)
    monkeypatch.setattr(journal.files, step, interrupted)
    with whowrote.turn():
        for number in range(30):
            notes[f"note {number}"] = MONTHLY

    assert whowrote.flush() and not caplog.text
    assert len(ledger.blame(TEA).matches) == len(interruptions) > 0
    assert ledger.audit().exhaustive


def test_a_generator_that_is_dropped_leaves_a_later_turn_current(ledger):
    def stream():
        with whowrote.turn():
            yield

    def consume():
        next(dropped)
        with whowrote.turn() as later:
            dropped.close()
            notes["drink"] = TEA
        return later

    notes, dropped = whowrote.watch({}), stream()
    later = copy_context().run(consume)

    assert ledger.blame(TEA).matches[0].turn == later.id
    assert_clean(ledger)


def test_collecting_abandoned_generators_does_not_crash_python():
    run_script("""
        import gc, os, whowrote

        @whowrote.turn
        def decorated():
            yield

        def plain():
            with whowrote.turn(), whowrote.compaction():
                yield

        gc.set_threshold(20)
        for number in range(2000):
            cycle = [(plain, decorated)[number % 2](), *([] for _ in range(number % 7))]
            next(cycle[0])
            cycle.append(cycle)
        os._exit(0)
    """)


def test_a_child_that_changes_directory_keeps_its_parents_home(tmp_path, monkeypatch):
    monkeypatch.delenv("WHOWROTE_HOME")
    (tmp_path / "project").mkdir()
    program = """
        import os, whowrote
        notes = whowrote.watch({"drink": "tea"})
        notes["drink"]
        if child := os.fork():
            os.waitpid(child, 0)
        else:
            os.chdir("project")
            notes["drink"]
    """
    run_script(program, cwd=tmp_path)

    assert [path.parent for path in tmp_path.rglob(".whowrote")] == [tmp_path]


def test_a_log_handler_may_write_to_a_watched_store(home, monkeypatch):
    notes, handler = whowrote.watch({}), logging.Handler()
    handler.emit = lambda record: notes.update(last=record.getMessage())
    monkeypatch.setattr(logging.getLogger("whowrote"), "handlers", [handler])
    notes["drink"] = TEA

    assert "went through with no turn" in notes["last"]


@pytest.mark.parametrize("start", ["", "with whowrote.turn(): pass"], ids=["first", "later"])
@pytest.mark.parametrize("endpoint", ["", "http://127.0.0.1:{port}"], ids=["ledger", "collector"])
def test_a_finaliser_can_use_a_watched_store_as_python_exits(start, endpoint):
    program = f"""
        import os, whowrote

        class Saver:
            notes = whowrote.watch({{}})

            def __del__(self, write=os.write):
                self.notes["last"] = "Saved at exit"
                write(1, self.notes["last"].encode())

        saver = Saver()
        {start}
    """
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        url = endpoint.format(port=refusing.getsockname()[1])
        done = run_script(program, env=os.environ | {"WHOWROTE_ENDPOINT": url})

    assert done.stdout == "Saved at exit", done.stderr
    with whowrote.open() as ledger:
        assert ledger.blame("Saved at exit").matches

import fcntl
import os
import random
import signal
import stat
import subprocess
import time
from contextlib import suppress

import pytest

import whowrote
from tests.support.collector import eventually
from tests.support.programs import run_script, script
from whowrote.disks import sync_to_disk
from whowrote.errors import RefusedError
from whowrote.ledger.sink import LedgerSink
from whowrote.sdk import journal_files as files
from whowrote.sdk.process import process
from whowrote.sdk.producer import LocalProducer
from whowrote.settings import load_settings
from whowrote.testing import assert_clean

# The endpoint is never reached, so all that these programs emit stays in their journals.
STRANDED = """
    import os, signal, whowrote
    from whowrote.ledger.sink import LedgerSink
    def down(*_):
        raise OSError("down")
    LedgerSink.deliver = down
    store = whowrote.watch({})
"""


class Valve(LedgerSink):
    error = None

    def deliver(self, bodies):
        if self.error:
            raise self.error
        super().deliver(bodies)


def start_with_valve(**settings):
    settings = load_settings(**settings)
    valve = Valve(settings)
    process.configure(lambda: LocalProducer(settings, valve))
    process.producer()
    return valve


def test_after_kill_9_at_random_moments_blame_finds_every_value_in_the_store(tmp_path):
    writer = """
        import itertools, os, sys, whowrote
        file = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        memory = whowrote.memory("file")
        for number in itertools.count():
            with whowrote.turn():
                value = f"value {os.getpid()} {number}"
                with memory.write("ns", value, value):
                    os.write(file, f"{value}\\n".encode())
            if number == 0:
                print(flush=True)
    """
    rng, store = random.Random(1), tmp_path / "store"
    for _ in range(2):
        writers = [
            subprocess.Popen(script(writer, store), stdout=subprocess.PIPE) for _ in range(4)
        ]
        for each in writers:
            each.stdout.readline()
        for each in writers:
            time.sleep(rng.uniform(0, 0.02))
            each.kill()
            each.communicate()
    with whowrote.open() as ledger:
        found = {match.value for match in ledger.blame("value", limit=10**6).matches}
        account = ledger.audit().account
    assert set(store.read_text().splitlines()) <= found
    assert len(found) > 8 and account.emitted - account.stored == account.missing <= 8
    assert list((tmp_path / "home/journal").iterdir()) == []


def test_a_write_killed_before_its_outcome_is_in_doubt():
    killed = """
    with whowrote.turn(), whowrote.memory("m").write("ns", "k", "committed, unrecorded"):
        os.kill(os.getpid(), signal.SIGKILL)
    """
    run_script(STRANDED + killed, status=-signal.SIGKILL)
    with whowrote.open() as ledger:
        (match,) = ledger.blame("unrecorded").matches
        assert (match.state, ledger.impact(match.revision).exhaustive) == ("in-doubt", False)


@pytest.mark.parametrize("victim", [3, -1], ids=["in the middle", "last"])
def test_a_torn_record_is_reported_and_the_rest_kept(tmp_path, monkeypatch, caplog, victim):
    writes = """
    for key in "abc":
        with whowrote.turn():
            store[key] = "kept"
    os._exit(0)
    """
    run_script(STRANDED + writes)
    (segment,) = (tmp_path / "home/journal").glob("*/*.segment")
    lines = segment.read_bytes().rstrip(b"\0").splitlines(keepends=True)
    lines[victim] = lines[victim][:40] + (b"\0" * 99 if victim < 0 else b"\n")
    segment.write_bytes(b"".join(lines))
    monkeypatch.setenv("WHOWROTE_GRACE", "0")
    with whowrote.open() as ledger:
        assert len(ledger.blame("kept").matches) == 3
        assert ledger.audit().account.missing == 1 and "lost-evidence" in ledger.audit().rules
    assert "1 torn record" in caplog.text


def test_the_next_process_takes_in_a_dead_ones_journal(tmp_path):
    run_script(STRANDED + "    with whowrote.turn(): store['k'] = 'stranded'")
    assert not (tmp_path / "home/ledger.db").exists()
    run_script("import whowrote; assert whowrote.flush()")
    assert list((tmp_path / "home/journal").iterdir()) == []
    with whowrote.open() as ledger:
        assert len(ledger.blame("stranded").matches) == 1
        assert_clean(ledger)


def test_a_journal_from_before_a_reboot_gets_no_final_count(tmp_path, monkeypatch):
    run_script(STRANDED + "    with whowrote.turn(): store['k'] = 1\n    os._exit(0)")
    monkeypatch.setattr("whowrote.sdk.journal_files.boot_id", lambda: "another boot")
    with whowrote.open() as ledger:
        assert len(ledger.audit().producers) == 1
        later = time.time_ns() + 60 * 10**9
        monkeypatch.setattr("time.time_ns", lambda: later)
        assert [gap.kind for gap in ledger.audit().gaps] == ["silent-producer"]


@pytest.mark.usefixtures("strict")
def test_forked_children_are_producers_of_their_own():
    program = """
        import multiprocessing, os, whowrote
        store = whowrote.watch({})
        def work(number):
            store[str(number)] = "forked"
        with whowrote.turn() as turn:
            store["parent"] = "forked"
            assert whowrote.flush()
            if os.fork() == 0:
                try:
                    work("inherited")
                except whowrote.UnattributedMutationError:
                    os._exit(0)
                os._exit(1)
            assert os.wait()[1] == 0
            with multiprocessing.get_context("fork").Pool(3) as pool:
                for job in [pool.apply_async(turn.bind(work), (n,)) for n in range(9)]:
                    job.get()
        print(turn.id)
    """
    turn = run_script(program).stdout.strip()
    with whowrote.open() as ledger:
        (shown,) = ledger.show(turn).turns
        assert (shown.status, len(shown.writes)) == ("complete", 10)
        assert (ledger.audit().rules, ledger.audit().exhaustive) == (
            {"unattributed-write": 1},
            True,
        )


def test_evidence_waits_while_the_sink_is_down_and_leaves_the_journal_once_shipped(tmp_path):
    def journalled():
        files = [path for path in (tmp_path / "home/journal").rglob("*") if path.is_file()]
        return sum(path.read_bytes().count(b"canary") for path in files), len(files)

    valve, store = start_with_valve(), whowrote.watch({})
    valve.error = OSError("down")
    with whowrote.turn():
        for number in range(40):
            store[str(number)] = "canary " + "x" * 100_000
    assert not whowrote.flush(0.1)
    assert journalled()[0] == 40
    valve.error = None
    assert whowrote.flush()
    assert journalled() == (0, 2)  # its state, and the segment in use


@pytest.mark.usefixtures("strict")
def test_a_full_journal_refuses_writes_and_counts_reads_as_a_gap(monkeypatch):
    monkeypatch.setenv("WHOWROTE_GRACE", "0")
    valve, raw = start_with_valve(journal_limit=20_000), {}
    valve.error, store = OSError("down"), whowrote.watch(raw)
    with whowrote.turn() as turn:
        with pytest.raises(whowrote.JournalError, match="limit of 20000 bytes"):
            for number in range(1000):
                store[str(number)] = "x" * 200
        assert str(number) not in raw
        assert [store["0"] for _ in range(9)] == ["x" * 200] * 9
        valve.error = None
        assert not whowrote.flush()
    with whowrote.open() as ledger:
        (shown,) = ledger.show(turn.id).turns
        assert (shown.status, len(shown.writes)) == ("quarantined", len(raw))
        assert ledger.audit().account.missing == shown.account.missing >= 7


def test_a_full_journal_lets_writes_through_and_counts_them_as_a_gap(monkeypatch):
    monkeypatch.setenv("WHOWROTE_GRACE", "0")
    valve, raw = start_with_valve(journal_limit=20_000), {}
    valve.error, store = OSError("down"), whowrote.watch(raw)
    with whowrote.turn():
        for number in range(200):
            store[str(number)] = "x" * 200
    valve.error = None
    assert len(raw) == 200 and not whowrote.flush()
    with whowrote.open() as ledger:
        assert ledger.audit().account.missing > 200


def test_an_unwritable_home_is_reported_at_start_up_and_loses_no_write(tmp_path, caplog):
    (tmp_path / "home").write_text("a file")
    store = whowrote.watch({"k": 1})
    assert "is not a folder. Set WHOWROTE_HOME" in caplog.text
    with whowrote.turn():
        store["k"] = store["k"] + 1
    assert store["k"] == 2 and not whowrote.flush(0.1)
    with pytest.raises(whowrote.JournalError, match="WHOWROTE_HOME"):
        whowrote.init(strict=True)


def test_a_batch_refused_for_good_is_set_aside_and_blocks_nothing(tmp_path):
    valve, store = start_with_valve(), whowrote.watch({})
    for valve.error, value in ((RefusedError("no"), "refused"), (None, "accepted")):
        with whowrote.turn():
            store["k"] = value
        assert not whowrote.flush()
    kept = b"".join(path.read_bytes() for path in (tmp_path / "home/journal").glob("refused-*"))
    assert b"refused" in kept
    with whowrote.open() as ledger:
        assert len(ledger.blame("accepted").matches) == 1 and not ledger.audit().exhaustive


def test_per_write_sync_reaches_the_disk_before_the_store_is_called(monkeypatch):
    calls, fsync = [], os.fsync
    start_with_valve(sync_interval=0).error = OSError("down")
    monkeypatch.setattr(os, "fsync", lambda file: (fsync(file), calls.append("sync")))
    with whowrote.turn():
        calls.clear()
        with whowrote.memory("m").write("ns", "k", 1):
            assert calls == ["sync"]


def test_the_home_is_private_and_ignores_itself(home):
    with whowrote.turn():
        whowrote.watch({})["k"] = 1
    assert whowrote.flush()
    assert (home / ".gitignore").read_text() == "*\n"
    paths = [home, *(path for path in home.rglob("*") if path.name != ".gitignore")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}


def test_importing_loads_only_what_the_sdk_needs():
    loaded = run_script("import sys, whowrote; print(*sys.modules)").stdout.split()
    heavy = {"sqlite3", "opentelemetry", "rich", "asyncio", "whowrote.ledger", "whowrote.rules"}
    assert heavy.isdisjoint(loaded)


def test_no_thread_starts_before_the_first_event():
    program = """
        import threading, whowrote
        whowrote.init()
        store = whowrote.watch({"k": 1})
        assert whowrote.flush()
        print(threading.active_count())
        store["k"]
        print(threading.active_count())
    """
    assert run_script(program).stdout.split() == ["1", "4"]


@pytest.mark.parametrize("shipped", [0, 16_380, 16_384, 100_000])
def test_blank_space_around_the_records_of_a_segment_is_not_read_in(tmp_path, shipped):
    bodies = [b'"%d"' % number * 50 for number in range(200)]
    records = b"".join(map(files.frame, bodies))
    (path := tmp_path / "1.segment").write_bytes((bytes(shipped) + records).ljust(1 << 20, b"\0"))
    data = files.read_segment(path)
    assert files.unframe(data) == (bodies, 0) and len(data) < 2 * len(records)


def test_a_process_that_restarts_and_stays_idle_ships_what_the_dead_one_left():
    dying = """
    with whowrote.turn():
        store["k"] = "left behind"
    os._exit(0)
    """
    run_script(STRANDED + dying)
    journals = load_settings().journals
    assert any(journals.iterdir())
    whowrote.init()
    eventually(lambda: not any(journals.iterdir()))
    with whowrote.open() as ledger:
        assert len(ledger.blame("left behind").matches) == 1


def test_with_no_journal_at_all_the_loss_is_still_counted(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("a file")
    monkeypatch.setenv("WHOWROTE_LEDGER", str(tmp_path / "elsewhere.db"))
    with whowrote.turn():
        whowrote.watch({})["k"] = "unrecorded"

    missing, deadline = 0, time.monotonic() + 60
    while missing < 4 and time.monotonic() < deadline:
        time.sleep(0.1)
        with suppress(whowrote.LedgerError), whowrote.open(tmp_path / "other") as ledger:
            missing = ledger.audit().account.missing
    assert missing == 4


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can drop its privileges")
def test_a_worker_that_cannot_enter_its_masters_home_loses_no_write():
    program = """
        import os, whowrote
        whowrote.init()
        notes = whowrote.watch({})
        if os.fork():
            os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
        os.setuid(65534)
        with whowrote.turn():
            notes["k"] = "kept"
        print(notes["k"])
    """
    done = run_script(program)
    assert done.stdout == "kept\n" and "Set WHOWROTE_HOME" in done.stderr


def test_a_system_that_has_a_full_sync_is_asked_for_it(monkeypatch):
    asked = []
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", lambda *arguments: asked.append(arguments))
    sync_to_disk(7)
    assert asked == [(7, 51)]

import fcntl
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

import msgspec
import pytest

from whowrote.errors import LedgerError
from whowrote.evidence.events import Identity, Open
from whowrote.ledger.database import BusyError
from whowrote.ledger.intake import append, backlog, pack
from whowrote.ledger.opening import connect
from whowrote.ledger.upkeep.copying import Copy
from whowrote.queries.api import Ledger
from whowrote.settings import Settings

TURN = "1" * 16
NOBODY = Identity()
PARCEL = pack([Open("host-one", 1, 1, TURN * 2, TURN, TURN, 1, NOBODY)])


@pytest.fixture
def spooled(tmp_path):
    """A ledger whose one event came while its write lock was taken."""
    with closing(connect(str(tmp_path / "ledger.db"))) as database:
        Ledger(database, Settings()).audit()
        with database.write():
            append(database, [PARCEL])
        yield database


def files(tmp_path):
    return list((tmp_path / "ledger.db-spool").iterdir())


def test_a_query_sees_what_was_spooled_and_leaves_no_file(spooled, tmp_path):
    assert (backlog(spooled), [file.stat().st_mode & 0o77 for file in files(tmp_path)]) == (1, [0])
    assert Ledger(spooled, Settings()).show(TURN).turns[0].status == "incomplete"
    assert (backlog(spooled), files(tmp_path)) == (0, [])


def test_a_copy_holds_what_was_spooled(spooled, tmp_path):
    with closing(connect(str(tmp_path / "copy.db"))) as copied:
        Copy(spooled, copied).run()
        assert backlog(copied) == 1


def test_a_transaction_that_fails_leaves_the_spool_as_it_was(spooled):
    with pytest.raises(ZeroDivisionError), spooled.write():
        raise ZeroDivisionError
    assert (spooled.spooled(), backlog(spooled)) == (1, 1)


def test_half_a_file_from_a_killed_writer_is_removed_and_not_counted(spooled, tmp_path):
    (tmp_path / "ledger.db-spool/1-a-7.partial").write_bytes(b"\x91 a secret")
    assert backlog(spooled) == 1
    assert Ledger(spooled, Settings()).audit().account.stored == 1
    assert files(tmp_path) == []


def test_a_damaged_file_is_named_and_kept(spooled, tmp_path):
    [file] = files(tmp_path)
    file.write_bytes(file.read_bytes()[:-3])
    with pytest.raises(LedgerError, match=f"damaged: .*{file.stem}"):
        Ledger(spooled, Settings()).log()
    assert [each.stem for each in files(tmp_path)] == [file.stem]


def another(seq):
    return pack(
        [Open("host-one", seq, seq, f"{seq:032x}", f"{seq:016x}", f"{seq:016x}", 1, NOBODY)]
    )


def stored(database):
    return Ledger(database, Settings()).audit().account.stored


def test_small_batches_share_a_file_until_a_judge_claims_it(spooled, tmp_path):
    append(spooled, [another(2)], has_judge=True)
    assert (len(files(tmp_path)), backlog(spooled)) == (1, 2)
    with spooled.write() as session:
        session.unspool()
        append(spooled, [another(3)], has_judge=True)
    assert (spooled.spooled(), stored(spooled), files(tmp_path)) == (1, 3, [])


@pytest.mark.parametrize("tail", [b"\x09", b"\x09\0\0\0crc!a secret!", bytes(4096)])
def test_half_a_frame_from_a_killed_writer_spoils_no_earlier_one(spooled, tmp_path, tail):
    [file] = files(tmp_path)
    file.write_bytes(file.read_bytes() + tail)
    assert (stored(spooled), files(tmp_path)) == (1, [])


def test_a_frame_is_kept_though_a_loss_of_power_took_back_its_files_new_name(spooled, tmp_path):
    [before] = files(tmp_path)
    append(spooled, [another(2)], has_judge=True)
    files(tmp_path)[0].rename(before)
    assert stored(spooled) == 2


def test_nothing_is_added_behind_a_frame_that_failed(spooled, monkeypatch):
    def write_half(file, frame):
        file.write(frame[:20])
        raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(LedgerError, match="No space"):
        patch.setattr("whowrote.ledger.sqlite.spool._write", write_half)
        append(spooled, [another(2)], has_judge=True)
    append(spooled, [another(2)], has_judge=True)
    assert stored(spooled) == 2


def test_a_file_that_format_1_spooled_is_taken_in(spooled, tmp_path):
    (tmp_path / "ledger.db-spool/1-a-1.parcels").write_bytes(msgspec.msgpack.encode([another(2)]))
    assert (stored(spooled), files(tmp_path)) == (2, [])


def test_no_batch_is_lost_or_hidden_while_a_judge_claims_files(spooled):
    def send(first):
        for seq in range(first, first + 100):
            append(spooled, [another(seq)], has_judge=True)
            acknowledged.append(seq)

    acknowledged = [1]
    with ThreadPoolExecutor() as pool:
        senders = [pool.submit(send, first) for first in (2, 102)]
        while not all(sender.done() for sender in senders):
            assert len(acknowledged) <= Ledger(spooled, Settings()).overview().account.stored
    assert stored(spooled) == 201


def test_a_symlink_leads_to_the_same_spool_and_lock(spooled, tmp_path):
    (tmp_path / "link.db").symlink_to("ledger.db")
    with closing(connect(str(tmp_path / "link.db"))) as linked:
        assert Ledger(linked, Settings()).audit().account.stored == 1
        with spooled.write(), pytest.raises(BusyError), linked.write(exclusive=False, wait=False):
            pass


def test_purging_removes_half_a_file_though_another_is_being_written(spooled, tmp_path):
    (half := tmp_path / "ledger.db-spool/1-a-7.partial").write_bytes(b"\x91 a secret")
    writer = os.open(half.parent, os.O_RDONLY)
    fcntl.flock(writer, fcntl.LOCK_SH)
    threading.Timer(0.2, os.close, [writer]).start()
    assert (spooled.purge(), half.exists()) == ([], False)


def test_the_files_beside_a_ledger_get_its_owner_and_permissions(tmp_path):
    connect(str(tmp_path / "first.db")).close()
    path = (tmp_path / "first.db").rename(tmp_path / "ledger.db")  # as from a backup
    path.chmod(0o660)
    if os.geteuid() == 0:
        os.chown(path, 4321, 4321)
    with closing(connect(str(path))) as database, database.write():
        append(database, [PARCEL])
    beside = [path, *files(tmp_path), *(tmp_path / f"ledger.db-{it}" for it in ("lock", "queue"))]
    folder = (tmp_path / "ledger.db-spool").stat()
    found = {(it.st_uid, it.st_gid, it.st_mode & 0o777) for it in map(os.stat, beside)}
    assert (found, folder.st_mode & 0o777) == ({(folder.st_uid, folder.st_gid, 0o660)}, 0o770)


@pytest.mark.parametrize("is_busy", [False, True])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_nothing_is_acknowledged_once_the_ledgers_file_has_gone(tmp_path, is_replaced, is_busy):
    with closing(connect(str(tmp_path / "ledger.db"))) as database:
        with database.write() if is_busy else nullcontext():
            (tmp_path / "ledger.db").unlink()
            if is_replaced:
                connect(str(tmp_path / "other.db")).close()
                (tmp_path / "other.db").rename(tmp_path / "ledger.db")
            with pytest.raises(LedgerError, match="deleted or replaced"):
                append(database, [PARCEL])
        with pytest.raises(LedgerError, match="deleted or replaced"):
            Ledger(database, Settings()).audit()


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_ledger_in_a_read_only_folder_is_refused_with_the_fix(tmp_path):
    connect(str(tmp_path / "ledger.db")).close()
    tmp_path.chmod(0o500)
    with pytest.raises(LedgerError, match=r"read-only folder.*Copy"):
        connect(str(tmp_path / "ledger.db"))
    tmp_path.chmod(0o700)

from contextlib import closing

import pytest

from whowrote.errors import LedgerError
from whowrote.evidence.events import Identity, Open
from whowrote.ledger.copying import Copy
from whowrote.ledger.database import connect
from whowrote.ledger.intake import append, backlog, pack
from whowrote.queries.api import Ledger
from whowrote.settings import Settings

TURN = "1" * 16


@pytest.fixture
def spooled(tmp_path):
    """A ledger whose one event came while its write lock was taken."""
    with closing(connect(str(tmp_path / "ledger.db"))) as database:
        Ledger(database, Settings()).audit()
        with database.write():
            append(database, [pack([Open("host-one", 1, 1, TURN * 2, TURN, TURN, 1, Identity())])])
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
    with pytest.raises(LedgerError, match=f"damaged: .*{file.name}"):
        Ledger(spooled, Settings()).audit()
    assert files(tmp_path) == [file]

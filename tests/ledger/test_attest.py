import json
import re
from contextlib import closing
from datetime import timedelta
from hashlib import sha256

import pytest

import whowrote
from tests.support.evidence import Sender
from tests.support.programs import whowrote_cli
from tests.support.remedies import holders, write
from whowrote import runtime
from whowrote.evidence.encoding import decode_event
from whowrote.ledger.blobs import compress, decompress
from whowrote.ledger.intake import BATCH, append, pack
from whowrote.ledger.log.blocks import BLOCK_PARTS, digest_of, parts_in
from whowrote.ledger.opening import connect
from whowrote.ledger.upkeep import tables
from whowrote.ledger.upkeep.copying import Copy
from whowrote.ledger.upkeep.reindexing import INDEXES
from whowrote.remedy.attesting import new_signing_key


@pytest.fixture
def keyed(engine, monkeypatch):
    if engine == "postgres":
        monkeypatch.setenv("WHOWROTE_SIGNING_KEY", new_signing_key().secret())


@pytest.fixture
def sender(keyed, ledger):
    """The log has three blocks, and each holds a turn of Ann's and one of Bob's."""
    sender = Sender(ledger.database)
    for number in range(3):
        for user in "ann", "bob":
            sender.whole_turn(f"{user} likes colour {number}", key=user, user=user)
        sender.send(final=number == 2)
        ledger.audit()
    return sender


def run(ledger, sql, *parameters):
    with ledger.database.write() as session:
        return session.run(sql, *parameters)


def body(ledger, position):
    return run(ledger, "SELECT body FROM log WHERE position = ?", position)[0][0]


def edit(ledger, *, with_digest=False):
    forged = compress(decompress(body(ledger, 1)).replace(b"bob likes", b"bob hates"))
    run(ledger, "UPDATE log SET body = ? WHERE position = 1", forged)
    if with_digest:
        run(ledger, "UPDATE log SET digest = ? WHERE position = 1", digest_of(forged))


def swap(ledger):
    sql = "SELECT 1 - position, kind, digest, body FROM log WHERE position < 2"
    with ledger.database.write() as session:  # Citus lets no UPDATE move a row to another shard
        swapped = session.run(sql)
        session.run("DELETE FROM log WHERE position < 2")
        session.insert("log", "position, kind, digest, body", swapped)


def statement(sql, *parameters):
    return lambda ledger: run(ledger, sql, *parameters)


CHANGES = {
    "edited": (edit, "Entry 1 has been changed"),
    "damaged": (statement("UPDATE log SET body = ? WHERE position = 1", b"x"), "Entry 1 has been"),
    "removed": (statement("DELETE FROM log WHERE position = 1"), "Entry 1 is missing"),
    "cut short": (statement("DELETE FROM log WHERE position = 2"), "the log lacks"),
    "emptied": (statement("UPDATE log SET body = ? WHERE position = 1", b""), "no erasure"),
    "prefixed": (
        statement("INSERT INTO log SELECT -1, kind, digest, body FROM log WHERE position = 1"),
        "before the log's start",
    ),
    "reordered": (swap, "does not lead to"),
    "hidden": (statement("DELETE FROM traces WHERE trace = ?", "00000001" * 4), "does not lead to"),
    "silenced": (statement("INSERT INTO acks VALUES ('f', 1, 'why', 'who')"), "accepted findings"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_log_is_caught_with_or_without_an_attestation(sender, ledger, change):
    note = whowrote.attest().note
    assert whowrote.verify(note).verified
    tamper, problem = CHANGES[change]
    tamper(ledger)
    for result in whowrote.verify(note), whowrote.verify():
        assert not result.verified and problem in " ".join(result.problems)


@pytest.mark.parametrize("value", ["'forged'", "7"])
@pytest.mark.parametrize("column", ["log SET body", "log SET digest", "chunks SET body"])
def test_an_edit_that_leaves_no_bytes_in_a_column_of_sqlite_is_caught(ledger, column, value):
    with whowrote.turn(user="ann"):
        whowrote.watch({}, name="notes")["doc"] = "A line of a long document.\n" * 1000
    note = whowrote.attest().note
    run(ledger, f"UPDATE {column} = {value}")
    result = whowrote.verify(note)
    assert not result.verified and "Entry 0 has been changed" in " ".join(result.problems)


def test_only_an_attestation_catches_an_edit_that_mends_its_digest(sender, ledger):
    note = whowrote.attest().note
    edit(ledger, with_digest=True)
    assert whowrote.verify().verified
    assert "not those that were attested" in whowrote.verify(note).problems[0]


def test_a_rollback_is_caught_even_after_the_log_has_grown_again(
    sender, ledger, tmp_path, monkeypatch
):
    with closing(connect(backup := str(tmp_path / "backup.db"))) as copied:
        Copy(ledger.database, copied).run()
    earlier = whowrote.attest().note
    sender.whole_turn("later", user="cy")
    sender.send()
    later = whowrote.attest().note
    monkeypatch.setenv("WHOWROTE_LEDGER", backup)
    runtime.reset()
    assert whowrote.verify(earlier).verified
    assert "rolled back" in whowrote.verify(later).problems[0]
    with whowrote.open() as restored:
        sender.database = restored.database
        sender.whole_turn("something else", user="cy")
        sender.send()
        restored.audit()
    assert "not those that were attested" in whowrote.verify(later).problems[0]


def test_erasing_and_pruning_are_listed_and_older_attestations_hold(
    sender, ledger, home, monkeypatch
):
    monkeypatch.setenv("WHOWROTE_OPERATOR", "the privacy desk")
    first, salts = whowrote.attest(), [part.salt for part in parts_in(body(ledger, 0))]
    whowrote.erase(user="ann", apply=True)
    assert not holders(home, ledger, "ann likes")
    assert [salt in decompress(body(ledger, 0)) for salt in salts] == [False, True]
    second = whowrote.attest()
    assert whowrote.prune(timedelta(days=1)).removed
    assert "log" not in holders(home, ledger, "bob likes colour 0")
    result = whowrote.verify(first.note)
    assert (result.verified, result.signed_by) == (True, first.public_key)
    erasure, pruning = result.rewrites
    assert (erasure.cause, erasure.operator, erasure.blocks) == (
        "erase",
        "the privacy desk",
        [0, 1, 2],
    )
    assert erasure.trace_ids == [f"{number:08x}" * 4 for number in (1, 3, 5)]
    assert (pruning.cause, pruning.trace_ids) == ("prune", [])
    assert whowrote.verify(second.note).rewrites == [pruning]


def test_an_erasure_is_no_cover_for_changing_its_neighbours_or_bringing_it_back(sender, ledger):
    note, before = whowrote.attest().note, body(ledger, 0)
    whowrote.erase(user="ann", apply=True)
    edit(ledger)
    run(ledger, "UPDATE log SET body = ? WHERE position = 0", before)
    problems = " ".join(whowrote.verify(note).problems)
    assert "Entry 1 has been changed" in problems and "Entry 0 holds evidence that" in problems


def test_a_resend_adds_nothing_to_the_log(keyed, ledger):
    sender = Sender(ledger.database)
    sender.whole_turn("once")
    events = list(sender.events)
    sender.send()
    first = whowrote.attest()
    sender.events = events
    sender.send()
    assert whowrote.attest().note == first.note


def test_the_indexes_are_rebuilt_from_the_log_alone(sender, ledger):
    def indexes():
        kept = {*INDEXES, "revisions"} - {"risks", "unranked"}  # ranking comes later
        found = {t.name: [*t.rows(ledger.database.read)] for t in tables.all_tables()}
        found["traces"] = [(trace, placement) for trace, _, placement in found["traces"]]
        (table,) = [table for table in tables.all_tables() if table.name == "findings"]
        at = table.columns.split(", ").index("position")  # they are numbered afresh
        found["findings"] = [row[:at] + row[at + 1 :] for row in found["findings"]]
        return {name: found[name] for name in kept}, ledger.blame("colour").matches

    sender.open(user="cy")
    sender.read(key="bob", content={"digest": "0" * 32})
    sender.send()
    ledger.ack(ledger.audit().findings[0].finding, "It is a test")
    whowrote.erase(user="ann", apply=True)
    before, note = indexes(), whowrote.attest().note
    with ledger.database.write() as session:
        for table in (*INDEXES, "revisions"):
            session.run(f"DELETE FROM {table}")
        session.clear_text()
    assert not whowrote.verify(note).verified
    assert whowrote.reindex() >= 7
    assert indexes() == before and len(before[1]) == 3 and before[0]["acks"]
    assert whowrote.verify(note).verified


def test_reindexing_keeps_what_pruning_kept(sender, ledger):
    whowrote.prune(timedelta(days=1))
    revisions, audit = run(ledger, "SELECT * FROM revisions ORDER BY revision"), ledger.audit()
    whowrote.reindex()
    assert run(ledger, "SELECT * FROM revisions ORDER BY revision") == revisions
    assert (ledger.audit().findings, ledger.audit().turns) == (audit.findings, audit.turns)


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_a_shared_ledger_is_signed_only_with_a_key_that_is_given(engine, ledger):
    with pytest.raises(whowrote.UsageError, match="--new-key"):
        whowrote.attest()


def test_the_commands(home, ledger, tmp_path):
    write(whowrote.watch({}), user="ann", colour="green")
    signed = whowrote_cli("attest")
    (file := tmp_path / "monday.txt").write_text(signed.stdout)
    key = re.search(r"public key is (\S+)", signed.stderr)[1]
    assert (home / "signing.key").stat().st_mode & 0o077 == 0
    whowrote.erase(user="ann", apply=True)
    checked = whowrote_cli("verify", file)
    assert checked.returncode == 0 and re.search(r"erase by .*: 1 trace in 1 block", checked.stdout)

    (home / "signing.key").unlink()
    assert "signature was not checked" in whowrote_cli("verify", "-", input=signed.stdout).stdout
    assert (
        json.loads(whowrote_cli("verify", file, "--key", key, "--json").stdout)["signed_by"] == key
    )
    refused = whowrote_cli("verify", file, "--key", new_signing_key().public)
    assert refused.returncode == 1 and "was not signed with" in refused.stdout
    file.write_bytes(sha256().digest())
    assert whowrote_cli("verify", file).returncode == 2


@pytest.mark.parametrize("resent", [0, 1])
def test_a_block_enters_the_log_as_it_arrived_unless_some_of_it_is_known(keyed, ledger, resent):
    sender = Sender(ledger.database)
    turns = [sender.whole_turn(f"note {number}", user="ann") for number in range(BLOCK_PARTS)]
    events = [decode_event(json.dumps(event)) for event in sender.events]
    append(ledger.database, [pack(events[:resent])])
    ledger.audit()
    append(ledger.database, [parcel := pack(events), *[parcel] * resent])
    assert [revision.turn for revision in ledger.log("k", limit=99).revisions] == turns
    (block,) = BATCH.load(parcel.body).blocks
    assert (body(ledger, resent) == block.body) == (not resent)
    assert ledger.audit().account.stored == len(events) and whowrote.verify().verified

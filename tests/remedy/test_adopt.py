import signal

import pytest
from langgraph.store.memory import InMemoryStore

import whowrote
from tests.integrations.drivers import chroma, langgraph, mapping, mem0, openai_agents, qdrant
from tests.integrations.drivers.chroma import chroma_port  # noqa: F401
from tests.support.programs import whowrote_cli
from tests.support.remedies import holders, send
from tests.support.scripted_model import ScriptedModel
from whowrote.remedy.adopt import adopting
from whowrote.remedy.adopt.owners import identifier
from whowrote.testing import assert_clean
from whowrote.testing.contract import MONTHLY, POISON, TEA, OnEachDriver


class Flaky(dict):
    """A store whose listing calls `trouble` after some records."""

    trouble, after = None, 0

    def get(self, key, default=None):
        if self.trouble and key.endswith(f"note{self.after}"):
            self.trouble()
        return super().get(key, default)


@pytest.fixture
def raw():
    return Flaky({f"user:{n % 3}:note{n}": f"Old memory <{n}>" for n in range(30)})


@pytest.fixture
def notes(raw, monkeypatch):
    monkeypatch.setattr(adopting, "BATCH", 8)
    return whowrote.watch(raw, name="notes")


def reasons(ledger, notes, *keys):
    with whowrote.turn() as turn:
        for key in keys:
            notes[key]
    return [read.reason for read in ledger.show(turn.id).turns[0].reads]


def test_old_memories_are_blamed_with_their_users(engine, notes, ledger):
    [result] = whowrote.adopt(notes).stores

    assert (result.adopted, result.known, result.without_user, result.complete) == (30, 0, 0, True)
    [found] = ledger.blame("memory <7>").matches
    assert (found.user, found.adopted, found.current) == ("1", True, "yes")
    assert [entry.revision for entry in ledger.log(found.key).revisions] == [found.revision]
    assert reasons(ledger, notes, found.key) == ["digest"]
    assert_clean(ledger)


def test_any_later_change_behind_its_back_is_a_bypass(engine, raw, notes, ledger):
    whowrote.adopt(notes)
    raw["user:0:note0"], raw["added"] = "Changed", "New"

    assert reasons(ledger, notes, "user:0:note0", "added") == ["bypass", "bypass"]
    assert ledger.audit().rules == {"bypass": 2}


def test_without_it_only_a_change_to_a_value_that_was_seen_is_one(engine, raw, notes, ledger):
    assert reasons(ledger, notes, "user:0:note0", "user:0:note0") == ["older-than-install"] * 2
    raw["user:0:note0"], raw["added"] = "Changed", "New"

    assert reasons(ledger, notes, "user:0:note0", "added") == ["bypass", "older-than-install"]
    assert ledger.audit().rules == {"bypass": 1}


def test_a_reader_from_before_it_is_in_the_impact(notes, ledger):
    with whowrote.turn() as early:
        notes["copy"] = "They said: " + notes["user:1:note7"]
    whowrote.adopt(notes)

    [old] = [match for match in ledger.blame("memory <7>").matches if match.key != "copy"]
    assert old.adopted and ledger.impact(old.revision).turns == [early.id]


def test_it_takes_no_record_from_its_writer_and_hides_no_bypass(raw, notes, ledger):
    with whowrote.turn(user="mallory") as turn:
        notes["written"], notes["edited"] = POISON, TEA
    raw["edited"] = MONTHLY
    [result] = whowrote.adopt(notes).stores

    assert (result.adopted, result.known) == (30, 2)
    assert [match.turn for match in ledger.blame(POISON).matches] == [turn.id]
    assert reasons(ledger, notes, "edited") == ["bypass"]


def test_a_write_that_races_with_it_is_no_finding(raw, notes, ledger):
    def write():
        with whowrote.turn():
            notes["user:0:note0"] = "Newer"

    raw.trouble, raw.after = write, 4  # after the old value was listed, and before it is recorded
    whowrote.adopt(notes)

    assert reasons(ledger, notes, "user:0:note0") == ["digest"]
    assert_clean(ledger)


def test_erasing_a_user_removes_their_old_memories(raw, notes):
    whowrote.adopt(notes)
    receipt = whowrote.erase(notes, user="1", apply=True)

    assert receipt.complete
    assert {key.split(":")[1] for key in raw} == {"0", "2"} and len(raw) == 20


@pytest.mark.parametrize(
    ("subject", "left"),
    [
        ({"user": "ann"}, {"prefs.anna", "memories.1.2"}),
        ({"user": "ann", "tenant": "acme"}, {"prefs.ann", "prefs.anna", "memories.1.2"}),
        ({"user": "1"}, {"prefs.ann", "prefs.anna", "acme.ann.notes", "memories.1.2"}),
    ],
)
def test_erase_finds_an_adopted_record_with_no_user_by_its_namespace(home, subject, left):
    raw = InMemoryStore()
    for namespace in "prefs.ann", "prefs.anna", "acme.ann.notes", "memories.1.2":
        raw.put(tuple(namespace.split(".")), "k", {"text": f"Kept under {namespace[::-1]}"})
    store = whowrote.watch(raw)
    assert whowrote.adopt(store).stores[0].without_user == 4
    whowrote.erase(store, **subject, apply=True)

    assert {".".join(item.namespace) for item in raw.search(())} == left


def fail():
    raise ConnectionError("the store went away")


def interrupt():
    signal.raise_signal(signal.SIGINT)


@pytest.fixture
def interruptible():
    """A shell starts a background job, such as these tests may be, with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(
    ("trouble", "error", "count"),
    [(fail, whowrote.AdoptionError, 20), (interrupt, KeyboardInterrupt, 16)],
)
def test_a_run_that_stops_says_how_far_it_got_and_resumes(
    raw, notes, ledger, interruptible, trouble, error, count
):
    raw.trouble, raw.after = trouble, 20
    with pytest.raises(error, match=f"stopped after {count} record"):
        whowrote.adopt(notes)

    assert reasons(ledger, notes, "user:2:note29") == ["older-than-install"]
    assert_clean(ledger)
    raw.trouble = None
    [result] = whowrote.adopt(notes).stores
    assert (result.known, result.adopted) == (count, 30 - count)


@pytest.mark.parametrize(
    ("owner", "namespace", "key", "value", "expected"),
    [
        (None, "agent_id=a&user_id=ann%26co", "k", {}, (None, "ann&co")),
        (None, "memories.ann", "k", {}, (None, "ann")),
        (None, "ann.memories", "k", {}, (None, "ann")),
        (None, "org.acme.users.ann.notes", "k", {}, (None, "ann")),
        (None, "memories.acme.ann", "k", {}, (None, None)),
        (None, "notes", "k", {"metadata": {"user_id": 7, "tenant_id": "acme"}}, ("acme", "7")),
        ("memories.{tenant}.{user}/*", "memories.acme.ann", "a/b", {}, ("acme", "ann")),
        ("memories.{tenant}.{user}/*", "users.ann", "k", {}, (None, None)),
        (lambda namespace, key, value: value["by"], "", "k", {"by": 4417}, (None, "4417")),
    ],
)
def test_whose_a_record_is(owner, namespace, key, value, expected):
    who = identifier(owner)(namespace, key, value)
    assert (who.tenant, who.user) == expected


def test_the_command(tmp_path):
    (tmp_path / "app.py").write_text(
        "import whowrote\nnotes = whowrote.watch({'ann/diet': 'No meat', 'x': 1}, name='notes')"
    )
    command = "adopt", "--store", "app:notes", "--owner"
    bad = whowrote_cli(*command, "ann/*", cwd=tmp_path)
    done = whowrote_cli(*command, "{user}/*", cwd=tmp_path)

    assert bad.returncode == 2 and "must hold {user} or {tenant}" in bad.stderr
    assert "notes: adopted 2 records. No user was found for 1" in done.stdout
    blamed = whowrote_cli("blame", "meat").stdout
    assert "adopted" in blamed and "user ann" in blamed and "written by" not in blamed


@pytest.fixture
def model():
    with ScriptedModel() as scripted:
        yield scripted


class TestEachStore(OnEachDriver):
    drivers = tuple(
        module.DRIVERS[0] for module in (chroma, langgraph, mapping, mem0, openai_agents, qdrant)
    )

    async def test_undo_puts_an_adopted_record_back_exactly(self, driver, raw, ledger):
        await driver.put(raw, "a", MONTHLY)
        await driver.put(raw, "b", TEA)
        before, store = await driver.dump(raw), await driver.watch(raw)
        assert whowrote.adopt(store).stores[0].adopted == 2
        with whowrote.turn() as reader:
            await driver.search(store, "vendor")
        ledger.require_verified(reader.id)
        with whowrote.turn() as poisoned:
            await driver.put(store, "b", POISON)

        assert whowrote.undo(poisoned.id, store, apply=True).clean
        assert await driver.get(raw, "b") == TEA
        if not isinstance(raw, openai_agents.Sessions):  # whose rows get new ids
            assert await driver.dump(raw) == before


@pytest.mark.parametrize("is_adopted", [False, True])
def test_a_bypass_is_found_whichever_evidence_arrives_first(
    tmp_path, raw, notes, evidence, is_adopted
):
    key = "added" if is_adopted else "user:0:note0"
    with whowrote.turn():
        notes["user:0:note0"]
    if is_adopted:
        whowrote.adopt(notes)
    earlier, raw[key] = len(evidence), "Changed"
    with whowrote.turn():
        notes[key]
    whowrote.flush()
    first, second = evidence[:earlier], evidence[earlier:]

    whowrote.init(home=tmp_path / "another")
    with whowrote.open() as ledger:
        send(ledger, second)
        assert "bypass" not in ledger.audit().rules
        send(ledger, first)
        assert ledger.audit().rules == {"bypass": 1}


def test_erasing_a_user_takes_the_names_that_they_looked_for_in_vain(home, ledger):
    store = whowrote.watch(InMemoryStore())
    with whowrote.turn(user="ann"):
        store.get(("profiles", "Zorblat Quuxington"), "diet")
    whowrote.erase(store, user="ann", apply=True)

    assert not holders(home, ledger, "Zorblat")

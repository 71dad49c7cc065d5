import fcntl
import random
from contextlib import suppress

import pytest
from msgspec.structs import replace

import whowrote
from tests.support import spans
from tests.support.remedies import assert_sound, holders, merge, send, write
from whowrote import runtime
from whowrote.evidence.content import Capture
from whowrote.evidence.encoding import encode_event
from whowrote.evidence.events import Open, Rejection
from whowrote.evidence.ids import derive
from whowrote.ledger.sqlite import segments
from whowrote.otlp.requests import Request
from whowrote.otlp.translate import Tally, Translator
from whowrote.remedy.erase import journals
from whowrote.sdk.journal_files import frame

CANARY = "zq7canary41x"
FACT = f"Ann's passport is {CANARY}"
DIGEST = Capture()(FACT).digest
ANN = "ann@example.com"


def live_a_life(store):
    """The canary is in every kind of evidence, and reaches other users' turns."""
    write(store, "bob", tea="Bob likes tea")
    with whowrote.turn(user=ANN, tenant="acme", session=CANARY) as ann:
        ann.source("user", f"My passport is {CANARY}. " * 400)
        store["fact"] = FACT
        store[f"key-{CANARY}"] = "Lives in Oslo"
        ann.answer(f"Noted {CANARY}", prompt=[store["fact"]])
        ann.verdict("safety", allowed=True, reason=f"{CANARY} is harmless")
    with whowrote.turn(user="job", tenant="acme"), whowrote.compaction():
        store["summary"] = f"Summary: {store['fact']}"
    with whowrote.turn(user="bob", tenant="acme") as bob:
        bob.source("user", "Bob asks about Ann")
        bob.answer(f"It is {CANARY}", prompt=[store["summary"]])
        store["asked"] = "Bob is curious"
    store["fact"]
    return ann, bob


def keys(receipt):
    return {each.step.key: each.status for each in receipt.records}


def test_a_plan_lists_the_summary_and_changes_nothing(ledger, store, raw):
    live_a_life(store)
    plan = whowrote.erase(store, user=ANN)
    assert keys(plan) == dict.fromkeys(["fact", f"key-{CANARY}", "summary"], "ready")
    assert (plan.review, plan.cleared) == ([], 1) and not plan.complete
    assert len(raw) == 5 and len(ledger.blame(CANARY).matches) == 3


def test_no_trace_of_a_user_is_left_and_nothing_looks_lost(engine, home, ledger, store, raw):
    ann, bob = live_a_life(store)
    with ledger.snapshot():
        ledger.database.index_text()
    assert holders(home, ledger, CANARY) >= {"log", "texts"}

    receipt = whowrote.erase(store, user=ANN, apply=True)

    assert receipt.complete and raw == {"tea": "Bob likes tea", "asked": "Bob is curious"}
    assert not holders(home, ledger, CANARY, DIGEST, ANN, "Oslo")
    assert FACT not in repr(receipt) and DIGEST not in repr(receipt)
    assert ledger.show(bob.id).turns[0].sources[0].value == "Bob asks about Ann"
    assert ledger.blame("likes tea").matches[0].user == "bob"
    assert len(ledger.show(ann.id).turns[0].writes) == 2
    assert_sound(ledger)
    assert whowrote.doctor(store).drift == []


def test_the_search_index_forgets_too(home, ledger, store):
    write(store, ANN, fact="\u0436\u044f\u0449")
    with ledger.snapshot():
        pass
    ledger.database.index_text()
    assert ledger.blame("\u0436\u044f\u0449").matches
    whowrote.erase(store, user=ANN, apply=True)
    assert not holders(home, ledger, "\u0436\u044f\u0449")


def test_the_store_can_be_done_later(engine, home, ledger, store, raw):
    live_a_life(store)
    first = whowrote.erase(user=ANN, apply=True)
    assert not first.complete and set(keys(first).values()) == {"unreachable"}
    whowrote.init()
    with whowrote.turn(user="bob", tenant="acme"):
        assert store["summary"]
    assert not ledger.blame("passport").matches
    assert_sound(ledger)

    assert whowrote.erase(store, user=ANN, apply=True).complete
    assert set(raw) == {"tea", "asked"} and not holders(home, ledger, CANARY, DIGEST)
    assert_sound(ledger)


def test_a_record_that_someone_else_has_rewritten_stays(home, ledger, store, raw):
    write(store, ANN, shared=FACT)
    write(store, "bob", shared="Bob's own words")
    with whowrote.turn(user="cy", tenant="acme") as reader:
        store["shared"]

    assert whowrote.erase(store, user=ANN, apply=True).complete

    assert raw == {"shared": "Bob's own words"} and not holders(home, ledger, CANARY)
    ledger.require_verified(reader.id)


def test_a_user_may_come_back(ledger, store):
    write(store, ANN, fact=FACT)
    whowrote.erase(store, user=ANN, apply=True)
    write(store, ANN, fact="A new start")
    with whowrote.turn() as reader:
        store["fact"]
    assert ledger.blame("new start").matches[0].user == ANN
    ledger.require_verified(reader.id)
    assert_sound(ledger)


@pytest.mark.parametrize("seed", range(3))
def test_resent_and_late_evidence_brings_nothing_back(
    engine, evidence, store, tmp_path, monkeypatch, seed
):
    live_a_life(store)
    runtime.reset()
    events, rng = list(evidence), random.Random(seed)
    monkeypatch.setenv("WHOWROTE_HOME", str(home := tmp_path / "other"))
    whowrote.init()
    with whowrote.open() as ledger:
        rng.shuffle(events)
        send(ledger, events[: len(events) * seed // 3])
        whowrote.erase(user=ANN, apply=True)
        for _ in range(2):
            rng.shuffle(events)
            for at in range(0, len(events), 3):
                send(ledger, events[at : at + 3])
        assert not ledger.blame("passport").matches and not ledger.blame("Noted").answers
        assert ledger.blame("likes tea").matches
        assert_sound(ledger)
        whowrote.erase(store, user=ANN, apply=True)
        assert not holders(home, ledger, "passport", DIGEST, ANN, "Oslo")
        assert_sound(ledger)


def test_a_late_write_to_a_shared_record_takes_nothing_of_anothers(
    evidence, store, raw, tmp_path, monkeypatch
):
    late = write(store, ANN, shared=FACT)
    merge(store, "summary", f"In short, {CANARY}", "shared", user="job")
    write(store, "bob", shared="Bob's own words")
    merge(store, "copy", "What Bob said", "shared", user="bob")
    runtime.reset()
    events = list(evidence)
    monkeypatch.setenv("WHOWROTE_HOME", str(home := tmp_path / "other"))
    whowrote.init()
    with whowrote.open() as ledger:
        send(ledger, [event for event in events if getattr(event, "turn", "") != late.id])
        whowrote.erase(user=ANN, apply=True)
        send(ledger, events)
        assert not ledger.blame(CANARY).matches and ledger.blame("own words").matches

        assert keys(whowrote.erase(store, user=ANN, apply=True)) == {"summary": "done"}
        assert raw == {"copy": "What Bob said"} and not holders(home, ledger, CANARY, DIGEST)
        assert_sound(ledger)


def test_a_resend_leaves_nothing_in_the_files(evidence, home, ledger, store):
    live_a_life(store)
    events = list(evidence)
    whowrote.erase(store, user=ANN, apply=True)
    send(ledger, events)
    assert not holders(home, ledger, CANARY, DIGEST, ANN)
    assert_sound(ledger)


def test_a_job_that_runs_after_the_erasure_leaves_no_content(home, ledger, store):
    with whowrote.turn(user=ANN) as turn:
        ticket = turn.handoff()
    assert not whowrote.erase(store, user=ANN, apply=True).complete
    with whowrote.resume(ticket):
        store["fact"] = FACT
    assert not ledger.blame(CANARY).matches
    assert keys(whowrote.erase(store, user=ANN, apply=True)) == {"fact": "done"}


def test_a_tenant_goes_with_its_namespaces_and_options(engine, home, ledger):
    rows = {}

    class Rows:
        def get(self, *place):
            return rows.get(place, whowrote.MISSING)

        def delete(self, *place):
            del rows[place]

    memory = whowrote.memory("rows", access=Rows())
    for tenant in CANARY, "acme":
        with (
            whowrote.turn(user="u", tenant=tenant),
            memory.write(tenant, "k", "v", options={"x": tenant}, idempotency_key=tenant) as put,
        ):
            rows[tenant, "k"], put.version = "v", f"etag-{tenant}"

    assert whowrote.erase(memory, tenant=CANARY, apply=True).complete

    assert rows == {("acme", "k"): "v"} and not holders(home, ledger, CANARY)
    assert_sound(ledger)


def test_one_record_goes_with_its_source_and_what_was_made_of_it(engine, home, ledger, store, raw):
    with whowrote.turn(user=ANN, tenant="acme") as turn:
        turn.source("user", FACT)
        store.update(fact=FACT, diet="Vegetarian")
    merge(store, "summary", f"In short, {CANARY}", "fact")

    assert whowrote.erase(store, record="notes/fact", apply=True).complete

    assert raw == {"diet": "Vegetarian"} and not holders(home, ledger, CANARY, DIGEST)
    assert ledger.blame("Vegetarian").matches[0].user == ANN
    assert_sound(ledger)


def test_an_older_value_that_only_they_read_is_forgotten_and_listed(home, ledger, store, raw):
    raw.update(own=FACT, policy="Refunds take a week")
    for user, keys_read in (ANN, raw), ("bob", ["policy"]):
        with whowrote.turn(user=user):
            [store[key] for key in keys_read]

    receipt = whowrote.erase(store, user=ANN, apply=True)

    assert [(each.key, each.concern) for each in receipt.review] == [("own", "read-by-them")]
    assert len(raw) == 2 and not receipt.complete and not holders(home, ledger, CANARY, DIGEST)
    assert ledger.blame("Refunds").matches


def test_refused_rejected_and_set_aside_evidence_is_scrubbed(evidence, home, ledger, store):
    with whowrote.turn(user=ANN) as turn:
        turn.source("user", FACT)
        tokens = turn.activate()
        turn.close()
        with suppress(whowrote.UnattributedMutationError):
            store["late"] = FACT
        turn.deactivate(tokens)
    send(ledger, [Rejection(f"not valid: {CANARY}", FACT.encode())])
    aside = home / "journal" / "refused-0.jsonl"
    opening = next(event for event in evidence if isinstance(event, Open))
    unsent = replace(opening, seq=99, name="lost-turn")
    aside.write_bytes(b"\n".join([*map(encode_event, [*evidence, unsent]), FACT.encode()]))

    whowrote.erase(user=ANN, apply=True)

    assert not holders(home, ledger, CANARY, ANN)
    assert b"lost-turn" in aside.read_bytes() and ledger.audit().account.rejected == 1


def test_a_journal_that_cannot_be_wiped_is_named(home, ledger, store, evidence, monkeypatch):
    write(store, ANN, fact=FACT)
    stuck = home / "journal" / "stuck-1"
    stuck.mkdir()
    monkeypatch.setattr(journals, "PATIENCE_SECONDS", 0.3)
    with (stuck / "draft").open("wb") as state:
        fcntl.flock(state, fcntl.LOCK_EX)
        (stuck / "draft").rename(stuck / "state")
        opening = next(event for event in evidence if isinstance(event, Open))
        (stuck / "1.segment").write_bytes(frame(encode_event(opening)))
        receipt = whowrote.erase(store, user=ANN, apply=True)
    assert "stuck-1" in receipt.leftovers[0] and not receipt.complete


def test_another_pipelines_spans_are_scrubbed_and_may_be_resent(home, ledger):
    who = {"user.id": ANN, "mutation_emitted_count": 1, "anything": CANARY}
    root = spans.span(who, during=(0, 5))
    place = {"gen_ai.memory.store.id": "s", **spans.records(fact=FACT)}
    wrote = spans.operation("upsert_memory", place, parent=root)
    other = spans.span({"user.id": "bob", "mutation_emitted_count": 0}, during=(10, 15))
    read = spans.operation("search_memory", place, parent=other, during=(11, 12))
    [batch] = Request(
        "traces", spans.request(root, wrote, other, read).SerializeToString()
    ).batches()
    items = Translator()(batch, Tally())
    send(ledger, items)
    assert ledger.blame(CANARY).matches[0].user == ANN

    whowrote.erase(user=ANN, apply=True)
    send(ledger, items)

    assert not holders(home, ledger, CANARY, ANN)
    assert_sound(ledger)


def test_spans_leave_no_byte_among_their_neighbours_in_blocks_and_segments(
    home, ledger, monkeypatch
):
    monkeypatch.setattr(segments, "FULL_ROWS", 20)
    for number in range(4):
        sent = []
        for user in (ANN, *(f"user-{each}" for each in range(20))):
            fact = f"{FACT} {number}" if user == ANN else f"{user} likes tea {number}"
            who = {"user.id": user, "session.id": f"chat of {user}", "mutation_emitted_count": 1}
            place = {"gen_ai.memory.store.id": "s", **spans.records(**{derive(user): fact})}
            root = spans.span(who, during=(number, number + 0.5))
            sent += root, spans.operation("upsert_memory", place, parent=root)
        [batch] = Request("traces", spans.request(*sent).SerializeToString()).batches()
        send(ledger, Translator()(batch, Tally()))
        while number == 2 and ledger.database.index_text():  # the last round is left waiting
            pass
    assert holders(home, ledger, CANARY) >= {"log", "texts"}

    whowrote.erase(user=ANN, apply=True)

    assert not holders(home, ledger, CANARY, ANN)
    assert len(ledger.blame("likes tea").matches) == 80 and whowrote.verify().verified


def test_a_store_that_spans_name_for_its_user_loses_its_name_once_it_is_empty(home, ledger):
    def tell(operation, second, **records):
        root = spans.span(
            {"user.id": ANN, "mutation_emitted_count": 1}, during=(second, second + 1)
        )
        place = {"gen_ai.memory.store.id": f"user:{ANN}", **records}
        sent = root, spans.operation(operation, place, parent=root, during=(second, second + 0.5))
        [batch] = Request("traces", spans.request(*sent).SerializeToString()).batches()
        send(ledger, Translator()(batch, Tally()))

    tell("upsert_memory", 0, **spans.records(k=FACT))
    assert whowrote.erase(user=ANN, apply=True).records[0].step.store == f"user:{ANN}"
    tell("delete_memory", 5, **{"gen_ai.memory.record.id": "k"})
    whowrote.erase(user=ANN, apply=True)

    assert not holders(home, ledger, CANARY, ANN)
    assert whowrote.verify().verified and not ledger.audit().findings


@pytest.mark.parametrize("subject", [{}, {"user": ""}, {"user": "u", "record": "notes/a"}])
def test_it_must_be_told_what_to_erase(home, subject):
    with pytest.raises(whowrote.UsageError, match="Say what to erase"):
        whowrote.erase(**subject, apply=True)


def test_a_name_that_they_only_deleted_goes_too(home, ledger):
    memory = whowrote.memory("notes")
    with whowrote.turn(user=ANN), memory.delete(ANN, CANARY):
        pass
    whowrote.erase(user=ANN, apply=True)
    assert not holders(home, ledger, CANARY, ANN)
    assert_sound(ledger)


def test_a_tool_that_quotes_what_was_read_does_not_explain_a_copy(ledger, store, raw):
    write(store, ANN, fact=FACT)
    with whowrote.turn(user="bob") as bob:
        bob.source("search", found := store["fact"])
        store["copy"] = found
    receipt = whowrote.erase(store, user=ANN, apply=True)
    assert receipt.complete and not raw


def test_a_changed_resend_near_erased_content_is_still_a_conflict(evidence, ledger, store):
    write(store, ANN, fact=FACT)
    whowrote.erase(user=ANN, apply=True)
    bob = write(store, "bob", fact="Bob likes tea")
    events = [event for event in evidence if getattr(event, "turn", None) == bob.id]
    send(ledger, events)
    assert_sound(ledger)

    send(ledger, [replace(e, name="forged") if isinstance(e, Open) else e for e in events])

    assert [(each.rule, each.turn) for each in ledger.audit().findings] == [("conflict", bob.id)]


def test_what_was_made_of_it_between_two_runs_is_in_doubt(home, ledger, store):
    write(store, ANN, fact=FACT)
    whowrote.erase(user=ANN, apply=True)
    merge(store, "summary", f"Summary: {FACT}", "fact", user="job")

    receipt = whowrote.erase(store, user=ANN, apply=True)

    assert not receipt.complete
    assert [(each.key, each.concern) for each in receipt.review] == [("summary", "possible")]
    whowrote.erase(store, record="notes/summary", apply=True)
    assert whowrote.erase(store, user=ANN, apply=True).complete
    assert not holders(home, ledger, CANARY)

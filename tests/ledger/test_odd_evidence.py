"""Evidence from hostile, newer or differently spelt producers."""

import copy
import json

import pytest

import whowrote
from tests.support.evidence import Sender, content
from tests.support.programs import whowrote_cli
from tests.support.spans import as_json, operation, records, request, span
from whowrote.evidence.content import Capture
from whowrote.evidence.events import Rejection, Unknown
from whowrote.ledger.indexes.traces import load_traces
from whowrote.testing import assert_clean

HOSTILE = ["a\0b", json.dumps(list(range(3000))), -1, 1 << 63]


def places(data, path=()):
    """Yield the path to each string and number."""
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield from places(data[key], (*path, key))
    elif not isinstance(data, bool):
        yield path


def with_value(events, path, value):
    changed = inner = copy.deepcopy(events)
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value
    return changed


def every_kind(sender):
    sender.open(tenant="t", user="u", session="s", credential="c", generation=1)
    sender.write(1.0, version="1", content={**content(1.0), "alias": "a" * 32})
    sender.read(content=content("other"), version="9")
    sender.step("source", name="tool", content=content("text"))
    sender.step("conversation", transcript="chats", session="s")
    sender.step("answer", content=content("text"), found=["a" * 32], name="reply")
    sender.step("verdict", name="safe", allowed=False, reason="why")
    sender.step("rotation", entity="credential", name="c", generation=2, to="t2")
    sender.step("handoff", ticket="b" * 16, within=1)
    sender.step("novelty")
    sender.step("close", error="Error", outlived=1)
    sender.emit("watermark", stores={"notes": ["cache"]}, running=[[sender.turn * 2, sender.turn]])


def test_any_hostile_field_is_rejected_or_judged(engine, ledger):
    sender, rejected = Sender(ledger.database), 0
    every_kind(sender)
    for path in list(places(sender.events)):
        for value in HOSTILE:
            sender.events = []
            every_kind(sender)
            sender.events = with_value(sender.events, path, value)
            rejected += sum(isinstance(item, Rejection) for item in sender.send())
    audit = ledger.audit()
    assert rejected and audit.account.rejected
    assert "unjudged" not in {gap.kind for gap in audit.gaps}


def test_a_digest_that_no_column_can_hold_is_rejected_before_it_is_stored(engine, ledger):
    sender = Sender(ledger.database)
    sender.whole_turn("value")
    sender.events[1]["content"]["digest"] = "a\0"
    assert "a digest is malformed" in sender.send()[1].reason
    assert ledger.audit().account.rejected == 1


def test_an_unknown_kind_is_kept_and_counted_and_loses_nothing(engine, ledger):
    sender = Sender(ledger.database)
    turn = sender.open(user="ann")
    sender.step("thought", text="a private thought")
    sender.write("value")
    sender.close()
    sender.emit("heartbeat")
    events = list(sender.events)
    sender.send(final=True)
    sender.events = events
    sender.send()

    def kept():
        with ledger.snapshot() as snapshot:
            stored = load_traces(snapshot.session, [turn * 2])[turn * 2].events
        return next(event.body for event in stored if isinstance(event, Unknown))

    assert ledger.audit().unknown_events == {"heartbeat": 1, "thought": 1}
    assert ledger.show(turn).turns[0].status == "complete"
    assert_clean(ledger)
    assert b"a private thought" in kept()
    whowrote.erase(user="ann", apply=True)
    assert kept() == b""


@pytest.mark.parametrize(
    ("written", "read", "reason"),
    [
        ({"score": 1.0, "list": [2.0, 0.5]}, {"score": 1, "list": [2, 0.5]}, "digest"),
        ({"score": 1}, {"score": 1.0}, "digest"),
        ([1.0, 2], [1, 2.0], "digest"),
        (-0.0, 0, "digest"),
        ({"score": 1.5}, {"score": 1}, "bypass"),
        ({"text": "[1.0]"}, {"text": "[1]"}, "bypass"),
    ],
)
def test_a_whole_number_matches_however_it_is_spelt(ledger, written, read, reason):
    raw = {}
    notes = whowrote.watch(raw)
    with whowrote.turn():
        notes["k"] = written
    raw["k"] = read
    with whowrote.turn() as turn:
        notes["k"], notes["k"]  # the second read carries only digests
    assert [each.reason for each in ledger.show(turn.id).turns[0].reads] == [reason, reason]
    assert repr(ledger.log("k").revisions[0].value) == repr(json.loads(Capture()(written).json))


def test_a_write_from_format_1_which_has_no_alias_still_verifies(ledger):
    sender = Sender(ledger.database)
    sender.whole_turn([1.0])
    turn, captured = sender.open(), Capture()([1.0])
    sender.read(content={"digest": captured.digest, "alias": captured.alias})
    sender.send()
    assert ledger.show(turn).turns[0].reads[0].reason == "digest"


def test_a_write_whose_turn_has_not_arrived_is_held_and_verifies_nothing(ledger):
    sender = Sender(ledger.database)
    turn = sender.whole_turn("orphan")
    opening = sender.events.pop(0)
    sender.send()
    (match,) = ledger.blame("orphan").matches
    assert (match.state, match.current) == ("held", "unknown")
    assert "held" in whowrote_cli("blame", "orphan").stdout
    with pytest.raises(whowrote.EntityCorrelationError):
        ledger.require_verified(turn)
    sender.events = [opening]
    sender.send()
    assert ledger.blame("orphan").matches[0].state == "committed"
    ledger.require_verified(turn)


def test_nothing_is_verified_of_a_trace_whose_root_has_not_arrived(ledger, tmp_path):
    root = span({"mutation_emitted_count": 1})
    write = operation("create_memory", records(note="from a pipeline"), parent=root)

    def send(one):
        (tmp_path / "spans.json").write_bytes(as_json(request(one)))
        assert whowrote_cli("import", tmp_path / "spans.json").returncode == 0

    send(write)
    assert ledger.blame("from a pipeline").matches[0].state == "held"
    with pytest.raises(whowrote.EntityCorrelationError, match="root span has not arrived"):
        ledger.require_verified(root.trace_id.hex())
    send(root)
    ledger.require_verified(root.trace_id.hex())

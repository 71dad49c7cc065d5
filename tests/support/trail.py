"""Reads the `evidence` fixture as the writes and reads that an adapter recorded."""

from types import SimpleNamespace

from whowrote.evidence.content import Capture, json_of
from whowrote.evidence.events import Intent, Outcome, ReadEvent


def writes(evidence):
    outcomes = {event.intent: event for event in evidence if isinstance(event, Outcome)}
    found = []
    for intent in (event for event in evidence if isinstance(event, Intent)):
        outcome = outcomes.get(intent.seq)
        content = (outcome and outcome.content) or intent.content
        found.append(
            SimpleNamespace(
                namespace=intent.namespace,
                key=intent.key,
                operation=intent.operation,
                state=outcome.state if outcome else "refused",
                value=json_of(content),
                options=intent.options or {},
                parents=intent.derived_from,
            )
        )
    return found


def states(evidence):
    return [(write.key, write.operation, write.state) for write in writes(evidence)]


def reads(evidence):
    return [seen for event in evidence if isinstance(event, ReadEvent) for seen in event.seen]


def committed(evidence):
    """Return the newest committed write to each record that still exists."""
    done = (write for write in writes(evidence) if write.state == "committed")
    newest = {(write.namespace, write.key): write for write in done}
    return {record: write for record, write in newest.items() if write.operation == "put"}


def assert_agrees(evidence, access):
    """What the evidence says that the store holds is what it holds, to the digest."""
    capture = Capture()
    told = {record: capture(write.value).json for record, write in committed(evidence).items()}
    assert told == {(space, key): capture(value).json for space, key, value in access.records()}

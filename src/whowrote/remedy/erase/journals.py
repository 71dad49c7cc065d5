"""Gets erased content out of the journals in the home."""

import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from whowrote.disks import sync_to_disk
from whowrote.evidence.encoding import decode_event, encode_event
from whowrote.evidence.events import Event, ForeignSpan, Rejection, TraceEvent
from whowrote.ledger.database import Session
from whowrote.ledger.judging.admission import Latecomers
from whowrote.sdk import journal_files as files

PATIENCE_SECONDS = 5.0


def scrub_set_aside(session: Session, journals: Path) -> None:
    """Scrub the batches that a collector refused.

    Events that cannot be parsed are dropped, as they could be anyone's.
    """
    for path in journals.glob("refused-*.jsonl"):
        traces: dict[str, list[Event]] = {}
        for event in map(decode_event, path.read_bytes().splitlines()):
            if not isinstance(event, Rejection):
                traces.setdefault(event.trace if isinstance(event, TraceEvent) else "", []).append(
                    event
                )
        scrubbed, _ = Latecomers(session, traces).scrubbed()
        draft = path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        with open(files.create_private(draft), "wb") as file:
            events = (event for own in scrubbed.values() for event in own)
            file.writelines(
                encode_event(e) + b"\n" for e in events if not isinstance(e, ForeignSpan)
            )
            file.flush()
            sync_to_disk(file.fileno())
        draft.replace(path)


def wait_for_shipping(journals: Path, traces: Collection[str]) -> list[str]:
    """Wait for running processes to ship and wipe these traces. Return those that have not."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        segments = journals.glob(f"*/{files.SEGMENTS}")
        holding = sorted({path.parent.name for path in segments if _holds(path, traces)})
        if not holding or time.monotonic() > deadline:
            return holding
        time.sleep(0.1)


def _holds(segment: Path, traces: Collection[str]) -> bool:
    with suppress(FileNotFoundError):
        events = map(decode_event, files.unframe(segment.read_bytes())[0])
        return any(isinstance(event, TraceEvent) and event.trace in traces for event in events)
    return False

"""Takes in the journals that other processes have left in the home."""

import fcntl
import shutil
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from whowrote.evidence.encoding import decode_event, encode_event
from whowrote.evidence.events import Numbered, Watermark
from whowrote.sdk import journal_files as files
from whowrote.sdk.sink import Sink, deliver_or_set_aside, log


def take_in(journals: Path, sink: Sink, *, living: bool = False) -> dict[str, int]:
    """Deliver and remove dead producers' journals. With `living`, also copy the others'.

    Return the producers that were copied, each with the newest event that is not in its journal.
    """
    copied = {}
    for state_path in sorted(journals.glob(f"*/{files.STATE}")):
        # A neighbour may take the same journal in, or its owner ship it, at any moment.
        with suppress(FileNotFoundError), state_path.open("r+b") as state_file:
            if _claim(state_file):
                if state_path.exists():
                    _adopt(state_path.parent, state_file.fileno(), sink)
            elif living:
                _copy(state_path.parent, sink)
                copied[state_path.parent.name] = files.read_state(state_file.fileno()).seq
    return copied


def has_abandoned(journals: Path) -> bool:
    """Say whether a dead producer's journal is waiting to be taken in."""
    for state_path in journals.glob(f"*/{files.STATE}"):
        with suppress(OSError), state_path.open("rb") as state_file:
            if _claim(state_file):
                return True
    return False


def _claim(state_file: BinaryIO) -> bool:
    try:
        fcntl.flock(state_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _copy(folder: Path, sink: Sink) -> None:
    for segment in sorted(folder.glob(files.SEGMENTS)):
        with suppress(FileNotFoundError):
            if bodies := files.unframe(files.read_segment(segment))[0]:
                sink.deliver(bodies)


def _adopt(folder: Path, state_file: int, sink: Sink) -> None:
    state = files.read_state(state_file)
    is_final = False
    for segment in sorted(folder.glob(files.SEGMENTS)):
        data = files.read_segment(segment)
        bodies, torn = files.unframe(data)
        if bodies:
            deliver_or_set_aside(sink, bodies, folder.parent)
            last = decode_event(bodies[-1])
            is_final = isinstance(last, Watermark) and last.final
            if isinstance(last, Numbered) and last.seq > state.seq:
                state.seq, state.time = last.seq, last.time
        if torn:
            log.warning("%s has %d torn record(s); the rest of it was kept.", segment, torn)
            if not bodies or not data.rstrip(b"\0").endswith(files.frame(bodies[-1])):
                state.seq += 1  # a hole at the very end shows only against the final count
        files.write_state(state_file, state)
        segment.unlink()
    # After a restart of the machine the journal may be short, and nobody can give its count.
    if state.seq and not is_final and state.boot and state.boot == files.boot_id():
        final = Watermark(folder.name, state.seq + 1, state.time + 1, final=True)
        deliver_or_set_aside(sink, [encode_event(final)], folder.parent)
    shutil.rmtree(folder, ignore_errors=True)

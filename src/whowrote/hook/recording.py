"""Builds the evidence for past events, stamped with the times at which they happened."""

import os
from collections.abc import Iterable

from whowrote.disks import sync_to_disk
from whowrote.evidence import events as ev
from whowrote.evidence.encoding import encode_event
from whowrote.evidence.ids import mint
from whowrote.evidence.suspensions import CLAUDE_CODE
from whowrote.hook.notes import Screened
from whowrote.sdk import journal_files
from whowrote.sdk.clock import host_id
from whowrote.sdk.screening import VERDICT_NAME
from whowrote.settings import Settings, private

Header = tuple[str, int, int, str, str, str, int]


class Recording:
    """One producer's whole stream. It is left as a finished journal, which any process ships."""

    def __init__(self) -> None:
        self.producer = f"{host_id()}-{mint()}"
        self.events: list[ev.SdkEvent] = []
        self.time = 0

    def stamp(self) -> tuple[str, int, int]:
        """Return the producer, the number and the time of the next event."""
        self.time += 1
        return self.producer, len(self.events) + 1, self.time

    def save(self, settings: Settings, stores: Iterable[str]) -> None:
        if not self.events:
            return
        last = ev.Watermark(*self.stamp(), final=True, stores=dict.fromkeys(stores, ()))
        last.unfiltered = dict.fromkeys(last.stores, CLAUDE_CODE)
        folder = settings.journals / self.producer
        folder.mkdir(mode=0o700, parents=True)
        with open(folder / "00000001.segment", "wb", opener=private) as segment:
            segment.writelines(journal_files.frame(encode_event(e)) for e in (*self.events, last))
            segment.flush()
            sync_to_disk(segment.fileno())
        # Nobody takes a journal in before it has this file.
        os.close(journal_files.create_private(folder / journal_files.STATE))


class RecordedBranch:
    """Adds the events of one branch of a turn to a `Recording`."""

    def __init__(self, recording: Recording, trace: str, turn: str, id: str) -> None:
        self._recording, self._names, self._count = recording, (trace, turn, id), 0

    def header(self) -> Header:
        self._count += 1
        return (*self._recording.stamp(), *self._names, self._count)

    def add(self, event: ev.SdkEvent) -> None:
        self._recording.events.append(event)

    def read(
        self, store: str, key: str, digest: str, at: int | None = None, *, is_filtered: bool = False
    ) -> None:
        """Record a read of a file. Pass `at` for a read that was made before the turn began."""
        header, seen = self.header(), [ev.Seen("", key, ev.Content(digest))]
        seen[0].withheld = () if is_filtered else None
        # Files are shared by every session, whoever it is for.
        self.add(ev.ReadEvent(*header, store, at or header[2], seen, shared=True, ended=at))

    def write(
        self,
        store: str,
        key: str,
        content: ev.Content | None,
        mode: int = 0,
        lead: str | None = None,
        screened: Screened | None = None,
    ) -> None:
        """Record a write, with its screen's verdict. One that was refused is `aborted`."""
        intent = ev.Intent(*self.header(), store, "", key, "put" if content else "delete", content)
        intent.options = {"mode": mode & 0o7777} if content and mode else None
        intent.idempotency_key, intent.closed_turn = mint(), lead
        self.add(intent)
        is_refused = screened is not None and screened.ruling == "refuse"
        if screened is not None:
            verdict = ev.VerdictEvent(*self.header(), VERDICT_NAME, not is_refused, screened.reason)
            verdict.write, verdict.flagged = intent.seq, screened.ruling == "flag"
            self.add(verdict)
        self.add(ev.Outcome(*self.header(), intent.seq, "aborted" if is_refused else "committed"))

    def close(self) -> None:
        self.add(ev.Close(*self.header()))

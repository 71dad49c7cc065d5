"""Where a journal's records go."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from whowrote.errors import RefusedError
from whowrote.evidence.ids import mint
from whowrote.sdk import journal_files as files

log = logging.getLogger("whowrote")


class Sink(Protocol):
    def deliver(self, bodies: Sequence[bytes]) -> None:
        """Return only once every event is durably stored. Delivering twice is harmless.

        `RefusedError` means that some of them never will be. Any other error is retried, after
        its `retry_after` seconds if it has that attribute.
        """

    def idle(self) -> None:
        """Do any work that can wait until the journal is drained."""

    def close(self) -> None: ...


def deliver_or_set_aside(sink: Sink, bodies: Sequence[bytes], journals: Path) -> bool:
    """Deliver a batch. If it is refused for good, keep it beside the journals and return False."""
    try:
        sink.deliver(bodies)
    except RefusedError as error:
        path = journals / f"refused-{mint()}.jsonl"
        with open(files.create_private(path), "wb") as file:
            file.writelines(body + b"\n" for body in bodies)
        log.error("%d events were refused, and are set aside in %s: %s", len(bodies), path, error)
        return False
    return True

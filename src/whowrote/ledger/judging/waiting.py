"""The new events of traces, as they wait compressed for a judge to unpack them."""

from collections.abc import Mapping
from itertools import chain
from typing import NamedTuple

from whowrote.evidence.events import Event
from whowrote.ledger.blobs import compress, decompress, unpacked_size
from whowrote.ledger.log.blocks import Packed, ReadyBlock


class WaitingPart(NamedTuple):
    """The events of one trace in one batch of the inbox, still compressed."""

    size: int  # in bytes, unpacked
    source: ReadyBlock | bytes  # the block that it is in, or else its events compressed alone

    @staticmethod
    def alone(blob: bytes) -> "WaitingPart":
        return WaitingPart(unpacked_size(blob), blob)

    def blob(self, trace: str) -> bytes:
        """Return its events, compressed alone."""
        source = self.source
        return source if isinstance(source, bytes) else compress(source.encoded_events()[trace])


#: For each trace, its new events. One with no parts is only judged again.
Parts = Mapping[str, list[WaitingPart]]


def size_of(parts: list[WaitingPart]) -> int:
    return sum([part.size for part in parts])


def unpack(parts: Parts) -> dict[str, list[Event]]:
    """Return the events of each trace that has any. A block is decompressed once for them all."""
    unpacked: dict[str, list[Packed]] = {trace: [] for trace, own in parts.items() if own}
    wanted: dict[bytes, tuple[ReadyBlock, list[str]]] = {}
    for trace, own in parts.items():
        for _, source in own:
            if isinstance(source, bytes):
                unpacked[trace].append(Packed(decompress(source)))
            else:
                wanted.setdefault(source.digest, (source, []))[1].append(trace)
    for block, traces in wanted.values():
        encoded = block.encoded_events()
        for trace in traces:
            unpacked[trace].append(Packed(encoded[trace], block))
    return {trace: own[0] if len(own) == 1 else [*chain(*own)] for trace, own in unpacked.items()}

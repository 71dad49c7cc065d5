"""Shortens the OTLP message that a span keeps, by removing what its own fields hold."""

from struct import Struct

_IDS_BYTES, _PARENT_BYTES = 28, 10  # each field with its tag and length
_PARENT_TAG = b"\x22\x08"
_pack_times = Struct("<BQBQ").pack


def without_ids_and_times(message: bytes, began: int, ended: int) -> bytes:
    """Remove the ids and times from a message. They are random, so a copy would not compress.

    The message must have valid ids, and its fields in the order of their numbers. What is left is
    still a message. Times that are not those of the span stay in it.
    """
    start = _IDS_BYTES + _PARENT_BYTES * message.startswith(_PARENT_TAG, _IDS_BYTES)
    return message[start:].replace(_pack_times(0x39, began, 0x41, ended), b"", 1)

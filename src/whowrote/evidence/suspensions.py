"""The list of what is suspended, as agents get it. It holds digests, each tied to one record."""

import os
from hashlib import sha256
from pathlib import Path
from zlib import crc32

import msgspec
from msgspec import Struct

from whowrote.evidence.ids import mint
from whowrote.settings import private

#: Where a collector serves the list, to anyone who may send to it.
LIST_PATH = "/v1/suspended"
#: The ways of reading a store that a suspension cannot filter, as watermarks name them.
BY_HAND, CLAUDE_CODE = "by-hand", "claude-code"


class Marks(Struct, array_like=True, gc=False):
    """The digests by which a reader recognises the suspended parts of one record."""

    hint: int  # a checksum of the key, so that most reads need not compute a record's id
    values: frozenset[str] = frozenset()  # whole values
    statements: frozenset[str] = frozenset()

    def __or__(self, other: "Marks") -> "Marks":
        return Marks(self.hint, self.values | other.values, self.statements | other.statements)


class _Versioned(Struct):
    version: str = ""  # empty until something is first suspended


class SuspensionList(_Versioned):
    records: dict[str, Marks] = {}  # by the record's id


decode_list = msgspec.json.Decoder(SuspensionList).decode


def hint_of(key: str) -> int:
    return crc32(key.encode("utf-8", "backslashreplace"))


def mark_of(record: str, *parts: str) -> str:
    """Return the mark of a value's digest or a statement's wording.

    It is specific to one record.
    """
    return sha256(" ".join((record, *parts)).encode(errors="backslashreplace")).hexdigest()[:24]


def file_beside(ledger: str) -> Path:
    """Return the file in which a SQLite ledger keeps the list for its agents."""
    return Path(f"{os.path.realpath(ledger)}-suspended")


def load_list(path: Path) -> SuspensionList:
    return decode_list(path.read_bytes())


def version_in(path: Path) -> str:
    return msgspec.json.decode(path.read_bytes(), type=_Versioned).version


def save_list(listed: SuspensionList, path: Path) -> None:
    """Replace the file in one step, so that a reader never sees a part of it."""
    draft = path.with_name(f"{path.name}.{mint()}")
    try:
        with open(draft, "wb", opener=private) as file:
            file.write(msgspec.json.encode(listed))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)

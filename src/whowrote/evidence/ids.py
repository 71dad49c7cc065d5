"""Ids: minted at random by producers, or derived from evidence so that every reader agrees."""

import os
import time
from functools import lru_cache
from hashlib import sha256
from typing import overload

NAMESPACE_WIDTH = 16
_PSEUDONYM = "erased-"


def mint() -> str:
    return os.urandom(8).hex()


def mint_trace() -> str:
    """Return a W3C trace id that starts with the time, so that new traces are stored together."""
    return f"{time.time_ns() // 1_000_000:012x}{os.urandom(10).hex()}"


def derive(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]


def pseudonym(name: str) -> str:
    """Return what stands for a name once it is erased. A pseudonym stands for itself."""
    is_one = name.startswith(_PSEUDONYM) and len(name) == len(_PSEUDONYM) + 16
    return name if is_one else _PSEUDONYM + derive(name)


def store_id(store: str) -> str:
    return derive(f"store {store}")


@lru_cache(maxsize=1 << 14)
def namespace_id(store: str, namespace: str) -> str:
    return derive(f"{len(store)}:{store}{namespace}")


@lru_cache(maxsize=1 << 14)
def record_id(store: str, namespace: str, key: str | None) -> str:
    """Return a record's id, which starts with its namespace's. With no key, return just that."""
    prefix = namespace_id(store, namespace)
    return prefix if key is None else prefix + derive(key)


def unrecorded_revision_id(record: str, digest: str) -> str:
    """Name a value that was read, and that no recorded write left."""
    return derive(f"{record}={digest}")


def host_of(producer: str) -> str:
    return producer.partition("-")[0]


@overload
def column(text: str) -> str: ...
@overload
def column(text: None) -> None: ...
def column(text: str | None) -> str | None:
    """Make text fit a column: PostgreSQL's cannot hold NUL, and no driver a lone surrogate."""
    if text is None or (text.isascii() and "\0" not in text):
        return text
    return text.replace("\0", "\u2400").encode(errors="backslashreplace").decode()


@overload
def indexed_column(text: str) -> str: ...
@overload
def indexed_column(text: None) -> None: ...
def indexed_column(text: str | None) -> str | None:
    """As `column`, and short enough for PostgreSQL, whose index entries end at 2,704 bytes."""
    if text is None:
        return None
    if len(fitted := column(text)) <= 300:
        return fitted
    return f"{fitted[:284]}…{derive(fitted)}"

"""The index from words to rows of `texts` on PostgreSQL. Trigrams are too slow to rank by.

It holds a short hash of each word. A GIN index never drops a key, so a word itself would outlive
its erasure. Changing `rules.words`, or the hash, makes the index of an existing ledger miss words.
"""

from collections.abc import Sequence
from zlib import crc32

from whowrote.ledger.database import Row, Session
from whowrote.rules.relevance import Term
from whowrote.rules.words import tokens_of, words_of

SCHEMA = (
    # It is a table of its own so that its rows are narrow: a search reads thousands of them.
    "CREATE TABLE text_words (id BIGINT PRIMARY KEY, words INTEGER[] NOT NULL)",
    "CREATE INDEX text_words_by_word ON text_words USING gin (words)"
    " WITH (gin_pending_list_limit = 256)",
    "UPDATE texts SET indexed = false WHERE indexed",
)
_HASH_MASK = (1 << 24) - 1


def _hash(word: str) -> int:
    return crc32(word.encode(errors="backslashreplace")) & _HASH_MASK


def _array(words: Sequence[str] | frozenset[str]) -> str:
    return "{" + ",".join(map(str, {*map(_hash, words)})) + "}"


def add(session: Session, rows: Sequence[Row]) -> None:
    """Index rows, each of an id and a body."""
    session.run(
        "INSERT INTO text_words SELECT id, words::integer[]"
        " FROM unnest(?::bigint[], ?::text[]) given(id, words) ON CONFLICT DO NOTHING",
        [id for id, _ in rows],
        [_array(words_of(tokens_of(body))) for _, body in rows],
    )


def remove(session: Session, ids: list[int]) -> None:
    session.run("DELETE FROM text_words WHERE id IN (?*)", ids)


def holding(session: Session, groups: Sequence[Sequence[Term]], limit: int) -> list[int]:
    """Return rows that hold a word of each group."""
    condition = " AND ".join(["words && ?::integer[]"] * len(groups))
    # With a LIMIT the planner would scan the table, in the hope of finding enough rows early.
    ((ids,),) = session.run(
        f"WITH found AS MATERIALIZED (SELECT id FROM text_words WHERE {condition})"
        " SELECT array_agg(id) FROM (SELECT id FROM found LIMIT ?) some_of",
        *(_array([term.word for term in group]) for group in groups),
        limit,
    )
    return ids or []

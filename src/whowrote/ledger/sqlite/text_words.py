"""Looks up words in SQLite's search index, whose vocabulary leads from a stem to its forms."""

from collections.abc import Iterator, Sequence

import msgspec

from whowrote.ledger.database import Session
from whowrote.ledger.sqlite import text_index
from whowrote.ledger.sqlite.text_terms import is_word
from whowrote.rules.relevance import Term
from whowrote.rules.words import tokens_of, words_of

#: At most this many words of the vocabulary are tried for each stem.
_FORMS_TRIED = 2000
_NEWEST = "SELECT rowid AS id FROM terms WHERE terms MATCH ? ORDER BY rowid DESC LIMIT ?"


class WordSearch:
    """Finds rows by word. Use it within one transaction, as it caches the forms of each word."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._queries: dict[Term, str] = {}

    def holding(self, groups: Sequence[Sequence[Term]], limit: int) -> list[int]:
        """Return the newest rows that hold a word of each group."""
        either = [" OR ".join(filter(None, map(self._query, group))) for group in groups]
        if not all(either):
            return []
        query = " AND ".join(f"({each})" for each in either)
        ((ids,),) = self._session.run(f"SELECT json_group_array(id) FROM ({_NEWEST})", query, limit)
        return msgspec.json.decode(ids, type=list[int])

    def _query(self, term: Term) -> str:
        if term not in self._queries:
            ways = (way for each in term.spellings for way in self._ways(term.word, each) if way)
            self._queries[term] = " OR ".join(f"({way})" for way in ways)
        return self._queries[term]

    def _ways(self, word: str, spelling: str) -> Iterator[str]:
        """Yield a query for each way in which the index may hold the word."""
        if not is_word(spelling):
            yield text_index.with_needle(self._session, spelling)
            return
        if spelling.isascii() or len(spelling) == 1:
            sql = "SELECT id, word FROM words WHERE word >= ? AND word < ? LIMIT ?"
            forms = self._session.run(sql, spelling, f"{spelling}\uffff", _FORMS_TRIED)
            spelling = f" {spelling}"
        else:  # Arabic and Hebrew join articles and prepositions to the front of a word
            forms = text_index.words_holding(self._session, spelling, _FORMS_TRIED)
        yield text_index.with_grams(spelling)
        for id, form in forms:
            if word in words_of(tokens_of(form)):
                yield text_index.with_word(id)

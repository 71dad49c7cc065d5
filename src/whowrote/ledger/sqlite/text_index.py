"""The search index on SQLite. It only narrows a search: it may give too many rows, never too few.

`terms` leads from words and grams to rows, and `spellings` from grams to words. A word is spelled
out only in `words`, because FTS5 keeps what it has deleted until it next merges.
"""

from collections.abc import Iterator
from string import punctuation

from whowrote.ledger.database import Row, Session
from whowrote.ledger.sqlite.text_blocks import LoggedText, Text
from whowrote.ledger.sqlite.text_terms import (
    fragments,
    grams,
    is_word,
    padded,
    runs,
    seams,
    seams_of_needle,
)


def _quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, 2 * mark) + mark


# Terms are given one to a line, as a gram may have spaces and punctuation.
_TOKENIZER = _quoted("ascii tokenchars " + _quoted(" " + punctuation, "'"))
_INDEXES = "terms", "spellings"
SCHEMA = (
    *(
        f"CREATE VIRTUAL TABLE {name} USING fts5("
        f"body, content='', detail=none, columnsize=0, tokenize={_TOKENIZER})"
        for name in _INDEXES
    ),
    """CREATE TABLE words (
        id INTEGER PRIMARY KEY,
        word TEXT NOT NULL UNIQUE,
        holder INTEGER NOT NULL -- any one row that holds it
    )""",
)
#: A fragment of more words than this narrows too little to be worth looking them all up.
MANY_WORDS = 300
_ENOUGH = 16  # fragments of a needle, and grams of a fragment
_PAGE = 500
_NO_WORD = 0
_ANY_SEAM = "any_seam"


class _Terms(dict[str, str]):
    """Maps each run of text to its index terms, and adds new words to the vocabulary."""

    def __init__(self, session: Session) -> None:
        self._session, self._row = session, 0
        self.words: list[Row] = []  # the id, word and holder of each that was met

    def of(self, row: Text) -> tuple[int, str]:
        self._row = row[0]
        # Spans are many and seldom hold a memory, so their rows save the disk that seams take.
        own = [_ANY_SEAM] if isinstance(row[3], LoggedText) else seams(row[3])
        return self._row, "\n".join([*map(self.__getitem__, runs(row[3])), *own])

    def __missing__(self, run: str) -> str:
        if is_word(run):
            self.words.append(word := _look_up(self._session, run) or self._enter(run))
            self[run] = _term(word[0])
        else:
            self[run] = _spelling(run)
        return self[run]

    def _enter(self, word: str) -> Row:
        self._session.run("INSERT INTO words (word, holder) VALUES (?, ?)", word, self._row)
        ((id,),) = self._session.run("SELECT last_insert_rowid()")
        self._session.run("INSERT INTO spellings (rowid, body) VALUES (?, ?)", id, _spelling(word))
        return id, word, self._row


def add(session: Session, rows: list[Text]) -> None:
    terms = _Terms(session)
    session.each("INSERT INTO terms (rowid, body) VALUES (?, ?)", [*map(terms.of, rows)])


def remove(session: Session, rows: list[Text]) -> None:
    """Remove rows from the index, with the words that no other row holds."""
    terms, removed = _Terms(session), {row[0] for row in rows}
    sql = "INSERT INTO terms (terms, rowid, body) VALUES ('delete', ?, ?)"
    session.each(sql, [*map(terms.of, rows)])
    unheld = sorted((id, word) for id, word, holder in terms.words if holder in removed)
    # Pruning takes the oldest rows first, so the newest holder lasts longest.
    sql = "SELECT rowid FROM terms WHERE terms MATCH ? ORDER BY rowid DESC LIMIT 1"
    holders = [
        *zip(unheld, session.each(sql, [(_quoted(_term(id)),) for id, _ in unheld]), strict=True)
    ]
    session.each(
        "UPDATE words SET holder = ? WHERE id = ?",
        [(found[0][0], id) for (id, _), found in holders if found],
    )
    gone = [(id, _spelling(word)) for (id, word), found in holders if not found]
    session.each("INSERT INTO spellings (spellings, rowid, body) VALUES ('delete', ?, ?)", gone)
    session.run("DELETE FROM words WHERE id IN (?*)", [id for id, _ in gone])


def clear(session: Session) -> None:
    session.run("DELETE FROM words")
    for name in _INDEXES:
        session.run(f"INSERT INTO {name} ({name}) VALUES ('delete-all')")


def merge(session: Session) -> None:
    """Drop the grams that only removed rows had."""
    for name in _INDEXES:
        session.run(f"INSERT INTO {name} ({name}) VALUES ('optimize')")


def with_needle(session: Session, needle: str, *, is_rough: bool = False) -> str:
    """Return a query for the rows that may hold the needle, or nothing if any row may.

    A rough query leaves out the words that the needle cuts through. Each of those stands for many
    words of the vocabulary, which makes a query slow.
    """
    longest = sorted(dict.fromkeys(fragments(needle)), key=len, reverse=True)[:_ENOUGH]
    if is_rough:
        longest = [
            each for each in longest if each == padded(run := each.strip()) or not is_word(run)
        ]
    conditions = [_condition(session, fragment) for fragment in longest]
    if own := sorted(seams_of_needle(needle))[:_ENOUGH]:
        conditions.append(f"({' AND '.join(map(_quoted, own))}) OR {_quoted(_ANY_SEAM)}")
    return " AND ".join(f"({condition})" for condition in conditions if condition)


def matching(session: Session, query: str, after: int, size: int = _PAGE) -> Iterator[int]:
    """Yield the rising ids of the rows that match. The first page has `size` of them."""
    sql = "SELECT rowid FROM terms WHERE terms MATCH ? AND rowid > ? ORDER BY rowid LIMIT ?"
    while True:
        page = session.run(sql, query, after, size)
        yield from (id for (id,) in page)
        if len(page) < size:
            return
        after, size = page[-1][0], 4 * size


def _condition(session: Session, fragment: str) -> str:
    """Return what a row with this fragment must match, or nothing if the index cannot tell."""
    run = fragment.strip()
    if is_word(run) and fragment == padded(run):
        word = _look_up(session, run)
        return _quoted(_term(word[0] if word else _NO_WORD))
    if not (all_grams := with_grams(fragment)) or not is_word(run):
        return all_grams
    if len(words := words_holding(session, fragment, MANY_WORDS + 1)) > MANY_WORDS:
        return ""
    return " OR ".join([f"({all_grams})", *(with_word(id) for id, _ in words)])


def with_grams(fragment: str) -> str:
    """Return a query for the rows that have a fragment's grams.

    Grams index the runs that are not words, such as numbers and ids.
    """
    own = sorted(grams(fragment))
    return " AND ".join(map(_quoted, own[:: len(own) // _ENOUGH + 1]))


def with_word(id: int) -> str:
    return _quoted(_term(id))


def words_holding(session: Session, fragment: str, limit: int) -> list[Row]:
    """Return the id and spelling of words of the vocabulary that hold a fragment with grams."""
    return session.run(
        "SELECT id, word FROM spellings CROSS JOIN words ON id = spellings.rowid"
        " WHERE spellings MATCH ? AND instr(' ' || word || ' ', ?) LIMIT ?",
        *(with_grams(fragment), fragment, limit),
    )


def _look_up(session: Session, word: str) -> Row | None:
    found = session.run("SELECT id, word, holder FROM words WHERE word = ?", word)
    return found[0] if found else None


def _term(word: int) -> str:
    """Return the index term for a word's id.

    No gram looks like it: none mixes letters and signs.
    """
    return f"w:{word:x}"


def _spelling(run: str) -> str:
    return "\n".join(grams(padded(run)))

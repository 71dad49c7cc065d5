"""Finds the traces whose text best fits a question, in a time that does not grow with the ledger.

1. The index says how many rows hold each word, and which rows hold the rarer ones.
2. The rows with most of the question's weight are read, and ranked by their best line.
3. The caller loads the traces of the best of those, and compares their statements.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from whowrote.ledger.database import Row, Session, read_meta, seconds_left
from whowrote.ledger.indexes.criteria import Criteria
from whowrote.ledger.indexes.traces import load_judgements
from whowrote.ledger.text.passages import Holders, texts_held_by
from whowrote.rules.accents import unaccented
from whowrote.rules.relevance import Question, Term

#: This many traces are returned. A ledger or a filter with no more than that needs no search.
TRACES = 48
#: A word in more rows than this has its count estimated from a sample of this size.
SAMPLE = 500
#: A row is considered only if it has one of the rarest words, which cover about this many rows.
ANCHORED_ROWS = 12_000
ROWS_READ = 160
#: After this many characters, only short rows are read, so long documents cannot crowd them out.
CHARACTERS_READ = 6_000_000
SHORT_ROWS_SOUGHT = 4000
#: A line that many rows repeat, as a document's revisions do, is kept in only this many.
REPEATS = 6
#: A filter is applied before ranking if it leaves up to this many turns, and otherwise after.
FILTERED_TURNS = 20_000
_SCANNED_ROWS = 400
_PAGE = 40


def traces_of_turns(session: Session, criteria: Criteria) -> list[str] | None:
    """Return the traces of the turns that fit, or None if there are too many."""
    condition, values = criteria.on_turns(session)
    sql = f"SELECT trace FROM turns WHERE {condition} LIMIT ?"
    rows = session.run(sql, *values, FILTERED_TURNS + 1)
    return None if len(rows) > FILTERED_TURNS else [*dict.fromkeys(trace for (trace,) in rows)]


def few_traces(session: Session) -> list[str] | None:
    """Return every trace of a small ledger, or None if the ledger has more than `TRACES`."""
    rows = session.run("SELECT trace FROM traces LIMIT ?", TRACES + 1)
    return None if len(rows) > TRACES else [trace for (trace,) in rows]


def best_traces(session: Session, question: Question, among: list[str] | None) -> list[str]:
    """Weigh the question's words, and return the traces that may fit it best."""
    within = None
    if among is not None:
        within = {id for each in load_judgements(session, among).values() for id in each.texts}
        within |= texts_held_by(session, among)
    holders_of_rows = Holders(session, among)
    if within is not None and len(within) <= _SCANNED_ROWS:
        rows = session.texts_numbered(sorted(within))
        holders = _scan(rows, question.terms)
        question.weigh({word: len(ids) for word, ids in holders.items()}, len(rows))
        return _by_best_line(rows, question, holders_of_rows)
    weights: Counter[int] = Counter()
    for word, ids in _holders(session, question, is_filtered=within is not None).items():
        weight = round(100 * question.weights[word])
        for id in ids if within is None else within.intersection(ids):
            weights[id] += weight
    newest_first = sorted(weights, reverse=True)
    best = sorted(newest_first, key=weights.__getitem__, reverse=True)[:SHORT_ROWS_SOUGHT]
    return _by_best_line(_read(session, best), question, holders_of_rows)


def _scan(rows: Iterable[Row], terms: Sequence[Term]) -> dict[str, set[int]]:
    holders: dict[str, set[int]] = {term.word: set() for term in terms}
    for id, _, _, body in rows:
        seconds_left(0)
        bare = unaccented(body)
        for term in terms:
            if term.may_be_in(bare):
                holders[term.word].add(id)
    return holders


def _holders(session: Session, question: Question, *, is_filtered: bool) -> dict[str, set[int]]:
    """Return rows that hold each word: all those of a rare word, and some of a common one."""
    terms, total = question.terms, int(read_meta(session, "last_text") or 0)
    spellings = [spelling for term in terms for spelling in term.spellings]
    holders = _scan(session.unindexed_texts_with(spellings), terms)
    samples = {term: session.texts_with([[term]], SAMPLE) for term in terms}
    counts = {
        term: len(ids) if len(ids) < SAMPLE else SAMPLE * total / (max(ids) - min(ids) + 1)
        for term, ids in samples.items()
    }
    question.weigh({term.word: counts[term] + len(holders[term.word]) for term in terms}, total)
    most = ANCHORED_ROWS * (10 if is_filtered else 1)
    known = sorted((term for term in terms if counts[term]), key=counts.__getitem__)
    anchors, left = list[Term](), float(most)
    for term in known:
        if not anchors or counts[term] <= left:
            anchors.append(term)
            left -= counts[term]
    for term in known:
        if len(ids := samples[term]) >= SAMPLE:
            ids = session.texts_with([[term]] if term in anchors else [[term], anchors], most)
        holders[term.word].update(ids)
    if left < 0 and len(known) > 1:  # even the rarest word's rows were cut
        with_all = session.texts_with([[term] for term in known], SAMPLE)
        for term in known:
            holders[term.word].update(with_all)
    return holders


def _read(session: Session, ids: list[int]) -> Iterator[Row]:
    """Yield the first of these rows, as many as the limits allow."""
    rows = characters = at = 0
    while at < len(ids) and rows < ROWS_READ:
        only_short = characters > CHARACTERS_READ
        page = ids[at : at + _PAGE * (10 if only_short else 1)]
        for row in session.texts_numbered(sorted(page), only_short=only_short):
            rows, characters = rows + 1, characters + len(row[3])
            yield row
        at += len(page)


def _by_best_line(rows: Iterable[Row], question: Question, holders: Holders) -> list[str]:
    ranked: list[Row] = []
    for id, owner, began, body in rows:
        for weight, line in question.lines_in(body):
            newest = holders.of(began, owner)[-REPEATS:]
            ranked += ((weight, time, id, line, trace) for time, trace in newest)
            break
    traces: dict[str, None] = {}
    repeats: Counter[str] = Counter()
    for *_, line, trace in sorted(ranked, reverse=True):
        repeats[line] += 1
        if repeats[line] <= REPEATS and len(traces) < TRACES:
            traces[trace] = None
    return list(traces)

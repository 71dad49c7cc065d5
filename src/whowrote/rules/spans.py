"""Reads another pipeline's spans as turns of their own, or adds them to the SDK's turns."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from operator import attrgetter

from msgspec.structs import astuple, replace

from whowrote.evidence.content import texts_of
from whowrote.evidence.encoding import MAX_COUNT
from whowrote.evidence.events import Change, Content, Counters, ForeignSpan, Identity
from whowrote.evidence.ids import derive, pseudonym, record_id
from whowrote.evidence.span_bytes import without_ids_and_times
from whowrote.rules import facts
from whowrote.rules.order import NEVER
from whowrote.rules.span_dialogue import SpanAnswer, answers_of, sources_of, speakers_of
from whowrote.rules.span_tree import Nearest, Parents, named_users, roots_of, turn_id_for, users_of

_BEGAN, _ENDED = attrgetter("began"), attrgetter("ended")


def turns_from_spans(
    trace: str, spans: list[ForeignSpan], export_delay: int
) -> list[facts.TurnFacts]:
    """Build the turns of a trace that has only spans: one turn, or one for each of its users.

    The turn of the first root is named after the trace, because the root may arrive last.
    """
    spans, parents = _prepared(spans)
    roots, named = roots_of(spans, parents), named_users(spans)
    users = set(named.values())
    if not users or (len(users) == 1 and (len(roots) < 2 or not roots[0].remote)):
        user = users.pop() if users else None
        return [_turn(derive(trace), user, spans, roots, parents, export_delay)]
    user_of = users_of(spans, parents, named)
    first = user_of[roots[0].span] if roots else None
    ids = {u: derive(trace) if u == first else turn_id_for(trace, u) for u in {*user_of.values()}}
    turns = _turn_for_each_user(spans, user_of, ids, roots, parents, export_delay)
    if first in turns:
        _share_count(turns[first], [*turns.values()])
    return sorted(turns.values(), key=attrgetter("began", "id"))


def add_spans(
    turns: list[facts.TurnFacts], spans: list[ForeignSpan], export_delay: int
) -> list[facts.TurnFacts]:
    """Give each span to the turn that it ran under, and take from it only what the SDK lacks.

    Return the turns of the spans that name a user whom the SDK's turns do not know.
    """
    spans, parents = _prepared(spans)
    owners, strangers = _Owners(turns, spans, parents), dict[str, str | None]()
    for span in spans:
        owner = owners.of(span)
        if isinstance(owner, str):
            strangers[span.span] = owner
        else:
            owner.spans.append(span)
    attempts = [attempt for turn in turns for attempt in turn.attempts]
    for turn in turns:
        turn.conflicts += _conflicts(turn.spans)
        if claims := [(s, claim) for s in turn.spans for claim in (*s.claims, *s.changes)]:
            turn.claims = _unmatched(claims, attempts)
        _supplement(turn, export_delay)
    if not strangers:
        return []
    keys = {attempt.key for attempt in attempts}
    theirs = [
        replace(span, changes=tuple(change for change in span.changes if change.key not in keys))
        for span in spans
        if span.span in strangers
    ]
    ids = {
        user: turn_id_for(turns[0].trace, user) for user in sorted({*strangers.values()}, key=str)
    }
    heads = [span for span in theirs if span.parent not in strangers]
    return [*_turn_for_each_user(theirs, strangers, ids, heads, parents, export_delay).values()]


def _prepared(spans: list[ForeignSpan]) -> tuple[list[ForeignSpan], Parents]:
    """Return the spans, oldest first, and their parents."""
    parents = {span.span: span.parent for span in spans}
    if len(parents) < len(spans):
        # A span that a format 1 ledger holds is read more fully when it is imported again.
        read_again = {(span.span, span.raw) for span in spans if span.service and span.raw}
        spans = [
            span
            for span in spans
            if span.service or (span.span, _as_now_kept(span)) not in read_again
        ]
    return sorted(spans, key=_BEGAN), parents


def _as_now_kept(span: ForeignSpan) -> bytes:
    return span.raw if span.log else without_ids_and_times(span.raw, span.began, span.ended)


def _turn_for_each_user(
    spans: list[ForeignSpan],
    user_of: dict[str, str | None],
    ids: dict[str | None, str],
    roots: list[ForeignSpan],
    parents: Parents,
    export_delay: int,
) -> dict[str | None, facts.TurnFacts]:
    """Build a turn for each user.

    A turn counts as opened if it has a root span, or a span whose parent belongs to another user.
    """
    root_ids, turns = {root.span for root in roots}, dict[str | None, facts.TurnFacts]()
    by_user = sorted(spans, key=lambda span: ids[user_of[span.span]])
    for user, group in groupby(by_user, lambda span: user_of[span.span]):
        own = list(group)
        heads = [s for s in own if s.span in root_ids or user_of.get(s.parent, user) != user]
        own_parents = {span.span: parents[span.span] for span in own}
        turns[user] = turn = _turn(ids[user], user, own, heads, own_parents, export_delay)
        if heads and heads[0].parent in user_of:
            turn.outer = ids[user_of[heads[0].parent]]
    by_id = {turn.id: turn for turn in turns.values()}
    for turn in sorted(by_id.values(), key=_BEGAN):
        outer = by_id.get(turn.outer or "")
        if outer and outer.identity and turn.identity and turn.identity.tenant is None:
            turn.identity = replace(turn.identity, tenant=outer.identity.tenant)
    return turns


def _turn(
    id: str,
    user: str | None,
    spans: list[ForeignSpan],
    heads: list[ForeignSpan],
    parents: Parents,
    export_delay: int,
) -> facts.TurnFacts:
    """Build one turn from its spans.

    It is registered only if it has `heads`, its outermost spans.
    """
    first, newest = spans[0], max(map(_ENDED, spans))
    turn = facts.TurnFacts(id, first.trace, first.began, newest, None, spans=spans, foreign=True)
    if len(parents) < len(spans):
        turn.conflicts = _conflicts(spans)
    if heads:
        head, ended = heads[0], max(map(_ENDED, heads))
        turn.name, turn.service = head.name, head.service
        turn.counters = head.counters if len(heads) == 1 else _summed(heads)
        turn.identity = _identity(turn, user, [head, *spans])
        turn.branches[id] = facts.BranchFacts(id, head.host, head.began, ended, set(), 0)
    taken: set[str] = set()
    for span in spans:
        if span.seen:
            turn.reads += _reads(id, span, export_delay)
        for change in span.changes:
            turn.attempts.append(_attempt(turn, span, change, taken))
        if span.verdicts:
            turn.verdicts += _verdicts(span)
    if len(turn.attempts) > 1:
        turn.attempts.sort(key=lambda attempt: attempt.time)
    if claims := [(span, claim) for span in spans for claim in span.claims]:
        turn.claims = _unmatched(claims, turn.attempts)
    return turn


def add_dialogue(turn: facts.TurnFacts) -> None:
    """Give a turn that is known only from spans its answers and its sources."""
    sources = sources_of(*add_answers(turn))
    turn.sources = [facts.SourceFact(turn.id, span.began, name, it) for span, name, it in sources]


def add_answers(turn: facts.TurnFacts) -> tuple[list[ForeignSpan], list[SpanAnswer]]:
    """Give such a turn only its answers. Return the spans of its dialogue, and those answers."""
    answers = answers_of(speakers := speakers_of(turn.spans))
    turn.answers = [facts.AnswerFact(turn.id, span.ended, span.name, it) for span, it in answers]
    return speakers, answers


def _summed(heads: list[ForeignSpan]) -> Counters:
    """Add up the counters of several roots. Writes are counted only if every root counts them."""
    each = [head.counters or Counters() for head in {head.span: head for head in heads}.values()]
    emitted = [counters.emitted for counters in each if counters.emitted is not None]
    slowest = max(each, key=lambda one: (one.verdict_latency_ms or 0) - one.window_ms)
    return replace(
        slowest,
        emitted=min(sum(emitted), MAX_COUNT) if len(emitted) == len(each) else None,
        evicted=min(sum(counters.evicted for counters in each), MAX_COUNT),
        dropped=min(sum(counters.dropped for counters in each), MAX_COUNT),
    )


def _share_count(first: facts.TurnFacts, turns: list[facts.TurnFacts]) -> None:
    """Share the root's count of writes with the turns inside it that give no count."""
    if first.counters is None or (emitted := first.counters.emitted) is None:
        return
    covered = [t for t in turns if t is not first and t.outer and t.counters is None]
    theirs = sum(turn.write_spans for turn in covered)
    if emitted < theirs + first.write_spans:
        return  # the root counted only its own turn's writes
    first.counters = replace(first.counters, emitted=emitted - theirs)
    if first.counters == Counters(first.write_spans):
        for turn in covered:
            turn.counters = Counters(turn.write_spans)


def _supplement(turn: facts.TurnFacts, export_delay: int) -> None:
    known_sources, known_answers = _Known(turn.sources), _Known(turn.answers)
    answers = answers_of(speakers := speakers_of(turn.spans))
    for span, name, content in sources_of(speakers, answers):
        if not known_sources.covers(span, content):
            turn.sources.append(facts.SourceFact(turn.id, span.began, name, content))
    for span, content in answers:
        if not known_answers.covers(span, content):
            turn.answers.append(facts.AnswerFact(turn.id, span.ended, span.name, content))
    decided = {verdict.name for verdict in turn.verdicts}
    keys = {read.seen.key for read in turn.reads}
    read_times = sorted(read.time for read in turn.reads)
    for span in turn.spans:
        turn.verdicts += (verdict for verdict in _verdicts(span) if verdict.name not in decided)
        if not _any_within(read_times, span):
            turn.reads += (
                read
                for read in _reads(turn.id, span, export_delay)
                if read.seen.key not in keys and not (read.seen.key is None and keys)
            )
    for items in (turn.reads, turn.sources, turn.answers):
        items.sort(key=lambda item: item.time)


class _Known:
    """The SDK's sources or answers, to tell when a span reports one of them again."""

    def __init__(self, items: Sequence[facts.SourceFact] | Sequence[facts.AnswerFact]) -> None:
        self._times = sorted(item.time for item in items)
        self._marks = {mark for item in items for mark in self._marks_of(item.content)}

    @staticmethod
    def _marks_of(content: Content) -> set[str]:
        return {content.digest, max(texts_of(content), key=len, default="")} - {""}

    def covers(self, span: ForeignSpan, content: Content) -> bool:
        return _any_within(self._times, span) or bool(self._marks & self._marks_of(content))


class _Owners:
    """Finds the SDK's turn that a span belongs to."""

    def __init__(
        self, turns: list[facts.TurnFacts], spans: list[ForeignSpan], parents: Parents
    ) -> None:
        self._turns, self._starts = turns, [turn.began for turn in turns]
        marks = {b.span: turn for turn in turns for b in turn.branches.values() if b.span}
        self._turn_above = Nearest(parents, marks)
        named = named_users([span for span in spans if not span.hashed_user])
        self._user_above = Nearest(parents, named)
        #: The turn of each user. A request's span may have its own name for its turn's user.
        self._by_user: dict[str, facts.TurnFacts] = {}
        self._names: set[tuple[str, str]] = set()
        for turn in turns if named else ():
            around = (self._user_above.at(b.span) for b in turn.branches.values() if b.span)
            own = turn.identity.user if turn.identity else None
            for user in filter(None, (*around, own)):
                self._by_user.setdefault(pseudonym(user), turn)
                self._names.add((turn.id, pseudonym(user)))

    def of(self, span: ForeignSpan) -> facts.TurnFacts | str:
        """Return the turn of a span's nearest ancestor that has one, or else the latest turn.

        The latest turn is the last one to start before the span ended. If the chosen turn is
        another user's, return a turn of the span's own user or, if there is none, that user's name.
        """
        turn = self._turn_above.at(span.span)
        if turn is None:
            turn = self._turns[max(bisect_right(self._starts, span.ended) - 1, 0)]
        user = self._user_above.at(span.span)
        if user is None or turn.identity is None or turn.identity.user is None:
            return turn
        if (turn.id, pseudonym(user)) in self._names:
            return turn
        return self._by_user.get(pseudonym(user), user)


def _any_within(times: list[int], span: ForeignSpan) -> bool:
    return bisect_left(times, span.began) < bisect_right(times, span.ended)


def _conflicts(spans: list[ForeignSpan]) -> list[str]:
    ids = sorted(span.span for span in spans)
    return [f"span {one}" for one, other in pairwise(ids) if one == other]


def _identity(turn: facts.TurnFacts, user: str | None, spans: list[ForeignSpan]) -> Identity:
    """Build a turn's identity, taking each field from the first span that has it.

    Two different tenants are recorded as a conflict.
    """
    given = [span.identity for span in spans if span.identity is not None]
    if not given:
        return Identity(user=user)
    identity = given[0]
    if given.count(identity) < len(given):
        if len({each.tenant for each in given} - {None}) > 1:
            turn.conflicts.append("the tenant of its spans")
        columns = zip(*map(astuple, given), strict=True)
        identity = Identity(*(next((v for v in each if v is not None), None) for each in columns))
    return identity if user in (None, identity.user) else replace(identity, user=user)


def _reads(branch: str, span: ForeignSpan, export_delay: int) -> Iterator[facts.ReadFact]:
    exported = max(span.exported_at or span.ended + export_delay, span.ended)
    for seen in span.seen:
        record = record_id(span.store, seen.namespace, seen.key)
        yield facts.ReadFact(
            span.host,
            min(span.began, span.ended),
            span.ended,
            "",
            branch,
            span.began,
            record,
            span.store,
            seen,
            exported=exported,
            captured_at=span.captured_at,
        )


def _attempt(
    turn: facts.TurnFacts, span: ForeignSpan, change: Change, taken: set[str]
) -> facts.AttemptFact:
    record = record_id(span.store, change.namespace, change.key)
    id = derive(f"{turn.trace} {span.span} {record}")
    while id in taken:  # the span names the record twice, or was sent in two versions
        id = derive(f"{id} {len(taken)}")
    taken.add(id)
    ended = NEVER if change.state == "in-doubt" else max(span.ended, span.began)
    return facts.AttemptFact(
        span.host,
        span.began,
        ended,
        "",
        id,
        id,
        turn.id,
        span.ended,
        record,
        span.store,
        change.namespace,
        change.key,
        change.operation,
        change.content,
        change.state,
        change.version,
        change.wide,
        span.error,
        None,
        change.clears,
    )


def _verdicts(span: ForeignSpan) -> Iterator[facts.VerdictFact]:
    for name, allowed in span.verdicts:
        yield facts.VerdictFact(span.host, span.ended, span.ended, "", name, allowed)


def _unmatched(
    claims: Iterable[tuple[ForeignSpan, Change]], attempts: list[facts.AttemptFact]
) -> list[str]:
    """Return the names of the records that spans claim were written, with no matching write.

    A claim that names no key is matched by any write.
    """
    keys = {attempt.key for attempt in attempts if attempt.state != "aborted"}
    return [
        facts.label(span.store, claim.namespace, claim.key)
        for span, claim in claims
        if claim.state in ("committed", "in-doubt")
        and (not keys if claim.key is None else claim.key not in keys)
    ]

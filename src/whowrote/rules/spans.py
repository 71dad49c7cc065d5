"""Reads another pipeline's spans as a turn of their own, or adds them to the SDK's turns."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from msgspec.structs import astuple

from whowrote.evidence.content import texts_of
from whowrote.evidence.events import Change, Content, Identity, Span
from whowrote.evidence.ids import derive, record_id
from whowrote.rules import facts
from whowrote.rules.order import NEVER


def turn_from_spans(trace: str, spans: list[Span], export_delay: int) -> facts.Turn:
    """The whole trace is one turn, which its root span registers."""
    id = derive(trace)  # not the root's id, which may arrive last
    conflicts = _conflicts(spans)
    spans = sorted(spans, key=lambda span: span.began)
    newest = max([span.ended for span in spans])
    turn = facts.Turn(id, trace, spans[0].began, newest, None, spans=spans, foreign=True)
    turn.conflicts = conflicts
    root = next((span for span in spans if not span.parent and not span.log), None)
    if root is not None:
        turn.name, turn.counters = root.name, root.counters
        turn.identity = _identity(turn, [root, *spans])
        turn.branches[id] = facts.Branch(id, root.host, root.began, root.ended, set(), 0)
    ids: set[str] = set()
    for span in spans:
        if span.seen:
            turn.reads += _reads(id, span, export_delay)
        for change in span.changes:
            turn.attempts.append(_attempt(turn, span, change, ids))
        for name, content in span.sources:
            turn.sources.append(facts.Source(id, span.began, name, content))
        if span.answer is not None:
            turn.answers.append(facts.Answer(id, span.ended, span.name, span.answer))
        if span.verdicts:
            turn.verdicts += _verdicts(span)
    if len(turn.attempts) > 1:
        turn.attempts.sort(key=lambda attempt: attempt.time)
    if claims := [(span, claim) for span in spans for claim in span.claims]:
        turn.claims = _unmatched(claims, turn.attempts)
    return turn


def add_spans(turns: list[facts.Turn], spans: list[Span], export_delay: int) -> None:
    """Give each span to the turn that it ran under, and take from it only what the SDK lacks."""
    owners = _Owners(turns, spans)
    for span in spans:
        owners.of(span).spans.append(span)
    attempts = [attempt for turn in turns for attempt in turn.attempts]
    claims = {t.id: [(s, c) for s in t.spans for c in (*s.claims, *s.changes)] for t in turns}
    for turn in turns:
        turn.conflicts += _conflicts(turn.spans)
        turn.spans.sort(key=lambda span: span.began)
        if claims[turn.id]:
            turn.claims = _unmatched(claims[turn.id], attempts)
        _supplement(turn, export_delay)


def _supplement(turn: facts.Turn, export_delay: int) -> None:
    sources, answers = _Known(turn.sources), _Known(turn.answers)
    decided = {verdict.name for verdict in turn.verdicts}
    keys = {read.seen.key for read in turn.reads}
    read_times = sorted(read.time for read in turn.reads)
    for span in turn.spans:
        for name, content in span.sources:
            if not sources.covers(span, content):
                turn.sources.append(facts.Source(turn.id, span.began, name, content))
        if span.answer is not None and not answers.covers(span, span.answer):
            turn.answers.append(facts.Answer(turn.id, span.ended, span.name, span.answer))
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

    def __init__(self, items: Sequence[facts.Source] | Sequence[facts.Answer]) -> None:
        self._times = sorted(item.time for item in items)
        self._marks = {mark for item in items for mark in self._marks_of(item.content)}

    @staticmethod
    def _marks_of(content: Content) -> set[str]:
        return {content.digest, max(texts_of(content), key=len, default="")} - {""}

    def covers(self, span: Span, content: Content) -> bool:
        return _any_within(self._times, span) or bool(self._marks & self._marks_of(content))


class _Owners:
    def __init__(self, turns: list[facts.Turn], spans: list[Span]) -> None:
        self._turns, self._starts = turns, [turn.began for turn in turns]
        self._parents = {span.span: span.parent for span in spans}
        self._owners = {b.span: turn for turn in turns for b in turn.branches.values() if b.span}

    def of(self, span: Span) -> facts.Turn:
        """Return the turn of its nearest ancestor that has one, or else the last to start."""
        path, id = {span.span}, span.span
        while id not in self._owners and (parent := self._parents.get(id)) and parent not in path:
            path.add(id := parent)
        if id not in self._owners:
            return self._turns[max(bisect_right(self._starts, span.ended) - 1, 0)]
        self._owners.update(dict.fromkeys(path, self._owners[id]))
        return self._owners[id]


def _any_within(times: list[int], span: Span) -> bool:
    return bisect_left(times, span.began) < bisect_right(times, span.ended)


def _conflicts(spans: list[Span]) -> list[str]:
    return [f"span {one.span}" for one, other in pairwise(spans) if one.span == other.span]


def _identity(turn: facts.Turn, spans: list[Span]) -> Identity:
    """Take each part from the first span that has it. Two tenants are a contradiction."""
    given = [span.identity for span in spans if span.identity is not None]
    if all(identity == given[0] for identity in given):
        return given[0] if given else Identity()
    if len({identity.tenant for identity in given} - {None}) > 1:
        turn.conflicts.append("the tenant of its spans")
    columns = zip(*map(astuple, given), strict=True)
    return Identity(*(next((v for v in column if v is not None), None) for column in columns))


def _reads(branch: str, span: Span, export_delay: int) -> Iterator[facts.Read]:
    exported = max(span.exported_at or span.ended + export_delay, span.ended)
    for seen in span.seen:
        record = record_id(span.store, seen.namespace, seen.key)
        yield facts.Read(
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


def _attempt(turn: facts.Turn, span: Span, change: Change, taken: set[str]) -> facts.Attempt:
    record = record_id(span.store, change.namespace, change.key)
    id = derive(f"{turn.trace} {span.span} {record}")
    while id in taken:  # the span names the record twice, or was sent in two versions
        id = derive(f"{id} {len(taken)}")
    taken.add(id)
    ended = NEVER if change.state == "in-doubt" else max(span.ended, span.began)
    return facts.Attempt(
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
    )


def _verdicts(span: Span) -> Iterator[facts.Verdict]:
    for name, allowed in span.verdicts:
        yield facts.Verdict(span.host, span.ended, span.ended, "", name, allowed)


def _unmatched(claims: Iterable[tuple[Span, Change]], attempts: list[facts.Attempt]) -> list[str]:
    """Return the claims with no write to their key or, if they name none, no write at all."""
    keys = {attempt.key for attempt in attempts if attempt.state != "aborted"}
    return [
        facts.label(span.store, claim.namespace, claim.key)
        for span, claim in claims
        if claim.state in ("committed", "in-doubt")
        and (not keys if claim.key is None else claim.key not in keys)
    ]

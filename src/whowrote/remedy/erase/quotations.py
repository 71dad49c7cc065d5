"""Finds the sources, answers and spans of other turns that repeat what is being erased."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span as WireSpan

from whowrote.evidence.content import leaves
from whowrote.evidence.events import ForeignSpan
from whowrote.evidence.source_names import USER
from whowrote.ledger.indexes.readers import traces_with_spans
from whowrote.queries.lineage.affected import affected_answers
from whowrote.queries.lineage.examiner import Examiner
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.snapshot import Snapshot
from whowrote.rules.copies import RUN_TOKENS, Original, Run, is_whole, starts_in
from whowrote.rules.lineage import TIME
from whowrote.rules.statements import Sentence, Text, text_of
from whowrote.rules.suspicion import Recogniser

_PAGE = 500


def quoting_answers(
    spread: Spread, recogniser: Recogniser, swept: Iterable[Judged]
) -> Iterator[tuple[Judged, int]]:
    """Yield each turn with the time of an answer whose text repeats the erased content."""
    examiner, since = Examiner(spread.poisoning), spread.poisoning.since
    for judged, affected in affected_answers(spread).items():
        for answer in affected.answers.values():
            if examiner.repeats(judged, answer, affected.time):
                yield judged, answer.time
    for judged in swept:
        for answer in (each for each in judged.turn.answers if each.time >= since):
            found = recogniser.run_in(text_of(answer.content))
            if found and not examiner.has_own(judged, answer.branch, answer.time, found[1]):
                yield judged, answer.time


def quoting_sources(
    spread: Spread, recogniser: Recogniser, swept: Iterable[Judged]
) -> Iterator[tuple[Judged, int]]:
    """Yield each turn with the time of a task or tool result that repeats the erased content."""
    families = spread.poisoning.in_view.families
    is_blind, roots = recogniser.poison.is_blind, set(spread.poisoning.roots)
    for presence in sorted(spread.presences, key=TIME):
        for deed, _ in spread.audience.after(presence, "sources", lambda g: g.sources, faint=True):
            judged, source = deed.judged, deed.item
            is_outside = families.of(judged).nesting.is_from_outside(judged.turn, source)
            text = text_of(source.content)
            if is_outside:
                is_quote = source.name != USER and recogniser.run_in(text) is not None
            else:
                is_quote = recogniser.suspect(text, [], []).suspicion == "likely"
            # After an earlier run, only the erased value itself may be left to compare with.
            if is_blind and presence.node in roots and not (is_outside and source.name == USER):
                is_quote |= not text.spellings.isdisjoint(_prose_of(presence.node))
            if is_quote:
                yield judged, source.time
    # With no lineage, a source is taken for a quote only if a model or a read can have given it,
    # or if it holds a whole sentence that the subject said.
    said = Original(_said_in(spread.poisoning.subject or ()))
    for judged in swept:
        turn, nesting = judged.turn, families.of(judged).nesting
        for source in (each for each in turn.sources if each.time >= spread.poisoning.since):
            is_after_read = any(read.time < source.time for read in turn.reads[:1])
            is_recalled = is_after_read and source.name != USER
            may_quote = is_recalled or not nesting.is_from_outside(turn, source)
            text = text_of(source.content)
            if (may_quote or _repeats_whole(said, judged, text)) and recogniser.run_in(text):
                yield judged, source.time


def _prose_of(node: Node | None) -> frozenset[Run]:
    return text_of(node.content if node else None).prose.spellings


def _said_in(turns: Iterable[Judged]) -> Text:
    messages = (each for judged in turns for each in judged.turn.sources if each.name == USER)
    return Text(statement for each in messages for statement in text_of(each.content).statements)


def _repeats_whole(said: Original, judged: Judged, text: Text) -> bool:
    """Say whether a text holds a sentence of `said` that its turn's own user did not say too."""
    runs = ((run, old, new) for new in text.sentences for run, old in said.runs_in(new))
    is_held = any(len(run) >= RUN_TOKENS and is_whole(old, new) for run, old, new in runs)
    return is_held and not any(said.repeated_in(_said_in([judged])))


def quoting_spans(snapshot: Snapshot, recogniser: Recogniser) -> Iterator[str]:
    """Yield each trace with a span that holds the erased text anywhere, as in a system prompt.

    No index covers whole spans, so this reads them all.
    """
    traces = traces_with_spans(snapshot.session) if recogniser.whole.runs else []
    for at in range(0, len(traces), _PAGE):
        page = snapshot.fresh()
        page.load(step := traces[at : at + _PAGE])
        for turn in (judged.turn for trace in step for judged in page.turns(trace)):
            if any(_holds(span, recogniser) for span in turn.spans if span.raw):
                said = (text_of(each.content) for each in turn.sources if each.name == USER)
                if not any(map(recogniser.run_in, said)):  # skip it if its own user said the same
                    yield turn.trace


def _holds(span: ForeignSpan, recogniser: Recogniser) -> bool:
    try:
        message = (LogRecord if span.log else WireSpan).FromString(span.raw)
    except DecodeError:
        return True  # it could be anyone's
    text = "\n".join(_strings(message))
    if recogniser.whole.runs.keys().isdisjoint(starts_in(Sentence(text))):
        return False
    return recogniser.run_in(Text.plain(text)) is not None


def _strings(message: Message) -> Iterator[str]:
    for field, value in message.ListFields():
        if isinstance(value, str) and field.name != "key":
            yield from _unpacked(value)
        elif field.message_type is not None:
            for part in [value] if isinstance(value, Message) else value:
                yield from _strings(part)


def _unpacked(text: str) -> Iterable[str]:
    """Return the strings in an attribute. Pipelines put whole message lists in one, as JSON."""
    with suppress(ValueError, RecursionError):
        if text.startswith(("[", "{")):
            return list(leaves(msgspec.json.decode(text)))
    return [text]

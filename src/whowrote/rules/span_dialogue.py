"""Picks a turn's sources and answers out of its spans, so that each is listed once.

Instrumentations repeat themselves. An agent's span, the framework's span of a model call and the
client's span of the same call may all hold one question, and each prompt repeats the tool results
before it. They also put text in the user's role that the user never wrote.

| Text in the user's role                               | Is                                 |
|-------------------------------------------------------|------------------------------------|
| Inside a tool, such as a sub-agent's task             | No source: a model wrote it        |
| The same as an earlier source                         | No source                          |
| Around an earlier source or answer, as in a template  | A `prompt`, without what it quotes |
| Under an agent that was given other words by the user | A `prompt`                         |
| Anything else                                         | The `user`'s                       |
"""

from collections.abc import Callable

from msgspec.structs import replace

from whowrote.evidence.content import canonical, json_of, texts_of
from whowrote.evidence.events import Content, ForeignSpan
from whowrote.evidence.source_names import INPUT, PROMPT, USER
from whowrote.rules.span_tree import Nearest, Parents

#: A shorter text can reappear by chance.
MIN_QUOTED_CHARACTERS = 16
#: A prompt is searched for so many of the latest sources and answers.
QUOTES_SOUGHT = 64
_MAX_NESTED_CALLS = 8
_SHORT_JSON = 2048
_MESSAGES = frozenset((USER, PROMPT, INPUT))

SpanSource = tuple[ForeignSpan, str, Content]
SpanAnswer = tuple[ForeignSpan, Content]


def speakers_of(spans: list[ForeignSpan]) -> list[ForeignSpan]:
    """Return the spans that hold a turn's dialogue, without the text that they repeat.

    Give them oldest first.
    """
    parents = {span.span: span.parent for span in spans}
    actors = [span for span in spans if span.actor or span.sources or span.answer]
    has_children = set(parents.values())
    kinds = [span.actor for span in actors if span.span in has_children]
    if "tool" in kinds:
        actors = _without_sub_agents(actors, parents)
    if "agent" in kinds:
        actors = _under_outermost_agents(actors, parents)
    if "inference" in kinds:
        actors = _one_span_per_call(actors)
    return actors


def _has_text(content: Content | None) -> bool:
    return content is not None and content.absent != "withheld"


def _main_text(content: Content) -> str:
    return max(texts_of(content), key=len, default="").strip()


def _without_sub_agents(spans: list[ForeignSpan], parents: Parents) -> list[ForeignSpan]:
    """Drop the task that a tool gave to a model, and a result that is only that model's reply."""
    tool_above = Nearest(parents, {span.span: span.span for span in spans if span.actor == "tool"})
    replies = {
        (tool, text)
        for span in spans
        if span.answer
        and (tool := tool_above.at(span.parent))
        and (text := _main_text(span.answer))
    }
    kept = []
    for span in spans:
        if span.actor == "tool":
            if replies and any((span.span, _main_text(it)) in replies for _, it in span.sources):
                span = replace(span, sources=())
        elif tool_above.at(span.parent):
            span = replace(span, sources=tuple(s for s in span.sources if s[0] not in _MESSAGES))
        kept.append(span)
    return kept


def _under_outermost_agents(spans: list[ForeignSpan], parents: Parents) -> list[ForeignSpan]:
    """Drop the spans of agents that are inside another agent, as they only pass its state around.

    Under an agent that has the user's words, a model call's `user` text becomes a `prompt`.
    """
    agents = {s.span: s for s in spans if s.actor == "agent" and (s.sources or s.answer)}
    agent_above = Nearest(parents, agents)
    spans = [span for span in spans if span.actor != "agent" or not agent_above.at(span.parent)]
    asked = [s for s in spans if s.actor == "agent" and any(n == USER for n, _ in s.sources)]
    asked_above = Nearest(parents, {span.span: True for span in asked})
    kept = []
    for span in spans:
        if span.actor == "inference" and asked_above.at(span.parent):
            sources = ((PROMPT if name == USER else name, it) for name, it in span.sources)
            span = replace(span, sources=tuple(sources))
        kept.append(span)
    return sorted(kept, key=lambda span: (span.began, span.actor != "agent"))


def _one_span_per_call(spans: list[ForeignSpan]) -> list[ForeignSpan]:
    """Treat nested model calls as one call, and keep the text of the innermost that has it."""
    calls = {span.span: span for span in spans if span.actor == "inference"}
    not_asking = _outranked(calls, lambda span: bool(span.sources))
    not_answering = _outranked(calls, lambda span: _has_text(span.answer))
    kept = []
    for span in spans:
        if span.span in not_asking:
            span = replace(span, sources=(), calls=())
        kept.append(replace(span, answer=None) if span.span in not_answering else span)
    return kept


def _outranked(calls: dict[str, ForeignSpan], is_useful: Callable[[ForeignSpan], bool]) -> set[str]:
    ranks, best = {}, dict[str, tuple[bool, int]]()
    for span in calls.values():
        outermost, depth = span, 0
        while outermost.parent in calls and depth < _MAX_NESTED_CALLS:
            outermost, depth = calls[outermost.parent], depth + 1
        rank = is_useful(span), depth
        ranks[span.span] = outermost.span, rank
        best[outermost.span] = max(rank, best.get(outermost.span, rank))
    return {id for id, (outermost, rank) in ranks.items() if rank < best[outermost]}


def answers_of(spans: list[ForeignSpan]) -> list[SpanAnswer]:
    """Return the answers in some spans. An agent's output that repeats its model's is left out."""
    given = [(s.ended, s.actor == "agent", n, s.answer) for n, s in enumerate(spans) if s.answer]
    answers: list[SpanAnswer] = []
    for _, is_agent, position, answer in sorted(given):
        span = spans[position]
        if not is_agent or not any(
            earlier.ended >= span.began and _repeats(answer, said)
            for earlier, said in answers[-QUOTES_SOUGHT:]
        ):
            answers.append((span, answer))
    return answers


def _repeats(one: Content, other: Content) -> bool:
    if one.digest == other.digest:
        return one.absent == other.absent
    shorter, longer = sorted((_main_text(one), _main_text(other)), key=len)
    return len(shorter) >= MIN_QUOTED_CHARACTERS and shorter in longer


def sources_of(spans: list[ForeignSpan], answers: list[SpanAnswer]) -> list[SpanSource]:
    """Return each source with the first span that has it."""
    if [span for span in spans if span.calls and span.actor != "tool"]:
        spans = _one_span_per_result(spans)
    found: list[SpanSource] = []
    quotable: list[Content] = []
    texts: dict[str, str] = {}
    digests, answered, has_input = set(), 0, False
    for span in spans:
        for name, content in span.sources:
            is_message = name in _MESSAGES
            if (is_message or span.actor in ("agent", "inference")) and content.digest in digests:
                continue
            if content.digest:
                digests.add(content.digest)
            if is_message:
                has_input = has_input or name == INPUT
                while answered < len(answers) and answers[answered][0].ended <= span.began:
                    quotable.append(answers[answered][1])
                    answered += 1
                if quotable and (rest := _unquoted(content, quotable[-QUOTES_SOUGHT:], texts)):
                    if any(map(str.isalnum, rest)):
                        found.append((span, PROMPT, Content(json=canonical(rest).decode())))
                    continue
            found.append((span, name, content))
            if name == USER or not is_message:
                quotable.append(content)
    if has_input and any(name == USER for _, name, _ in found):
        return [each for each in found if each[1] != INPUT]
    return found


def _one_span_per_result(spans: list[ForeignSpan]) -> list[ForeignSpan]:
    """Count each tool's result once, as it may be in both its own span and a later prompt.

    The copy in the prompt is kept only if the tool's span has no text.
    """
    tools = [span for span in spans if span.actor == "tool"]
    telling = [tool for tool in tools if all(_has_text(result) for _, result in tool.sources)]
    told = {call for tool in telling for call in tool.calls}  # ids, or names where there is none
    told_names = told | {name for tool in telling for name, _ in tool.sources}
    kept, taken = [], set[str]()
    for span in spans:
        if span.calls and span.actor != "tool":
            results = []
            for call, (name, result) in zip(span.calls, span.sources, strict=False):
                if call not in told and name not in (told if call else told_names):
                    results.append((name, result))
                    taken.update((call, name))
            span = replace(span, sources=(*results, *span.sources[len(span.calls) :]))
        kept.append(span)
    silent = {tool.span for tool in tools if not taken.isdisjoint(tool.calls)}
    silent -= {tool.span for tool in telling}
    return [span for span in kept if span.span not in silent]


def _unquoted(message: Content, earlier: list[Content], texts: dict[str, str]) -> str | None:
    """Return the message with what it quotes cut out, or None if it quotes nothing.

    `texts` keeps the main text of each value that was decoded, by its digest.
    """
    encoded, quoted = message.json or "", []
    for content in earlier:
        if content.json is not None and _may_be_in(content.json, encoded):
            if content.digest not in texts:
                texts[content.digest] = _main_text(content)
            quoted.append(texts[content.digest])
    if not quoted or type(whole := json_of(message)) is not str:
        return None
    text = whole
    for each in sorted(quoted, key=len, reverse=True):
        if len(each) >= MIN_QUOTED_CHARACTERS:
            text = text.replace(each, "…")
    return None if text == whole else text


def _may_be_in(value: str, message: str) -> bool:
    """Say whether a message may quote a value, without decoding either.

    JSON spells a text the same way wherever it appears, so most short values can be compared as
    they are.
    """
    if len(value) > _SHORT_JSON or "\\" in value:
        return True
    for piece in value.split('"'):
        if len(piece) >= MIN_QUOTED_CHARACTERS and piece.strip() in message:
            return True
    return False

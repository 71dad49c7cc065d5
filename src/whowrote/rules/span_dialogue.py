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

from collections import deque
from collections.abc import Callable

from whowrote.evidence.content import canonical, json_of, texts_of
from whowrote.evidence.events import Content, Span
from whowrote.evidence.source_names import INPUT, PROMPT, USER
from whowrote.rules.span_tree import Nearest, Parents

#: A shorter text can reappear by chance.
MIN_QUOTED_CHARACTERS = 16
#: A prompt is searched for so many of the latest sources, and as many answers.
QUOTES_SOUGHT = 32
_MAX_NESTED_CALLS = 8

SpanSource = tuple[Span, str, Content]
SpanAnswer = tuple[Span, Content]


def dialogue_of(spans: list[Span], parents: Parents) -> tuple[list[SpanSource], list[SpanAnswer]]:
    """`spans` are those of one turn, oldest first, and `parents` covers only them."""
    speaking = [span for span in spans if span.sources or span.answer is not None]
    if not speaking:
        return [], []
    if agents := {span.span: span for span in speaking if span.actor == "agent"}:
        # The steps inside an agent pass its state around, so only the outermost agent is heard.
        outer = Nearest(parents, agents)
        speaking = [s for s in speaking if s.actor != "agent" or outer.at(s.parent) is None]
        agents = {span.span: span for span in speaking if span.actor == "agent"}
        speaking.sort(key=lambda span: (span.began, span.actor != "agent"))
    asking = answering = speaking
    calls = {span.span: span for span in speaking if span.actor == "inference"}
    if any(span.parent in calls for span in calls.values()):
        asking = _one_span_per_call(speaking, calls, lambda span: bool(span.sources))
        answering = _one_span_per_call(speaking, calls, lambda span: _has_text(span.answer))
    answers = _answers(answering)
    return _Sources(spans, parents, agents, answers).of(asking), answers


def _has_text(content: Content | None) -> bool:
    return content is not None and content.absent != "withheld"


def _main_text(content: Content) -> str:
    return max(texts_of(content), key=len, default="")


def _one_span_per_call(
    spans: list[Span], calls: dict[str, Span], is_useful: Callable[[Span], bool]
) -> list[Span]:
    """Where model calls are nested, they are one call. Keep the innermost that are useful."""
    ranks, best = {}, dict[str, tuple[bool, int]]()
    for span in calls.values():
        outermost, depth = span, 0
        while outermost.parent in calls and depth < _MAX_NESTED_CALLS:
            outermost, depth = calls[outermost.parent], depth + 1
        rank = is_useful(span), depth
        ranks[span.span] = outermost.span, rank
        best[outermost.span] = max(rank, best.get(outermost.span, rank))
    outranked = {id for id, (outermost, rank) in ranks.items() if rank < best[outermost]}
    return [span for span in spans if span.span not in outranked]


def _answers(spans: list[Span]) -> list[SpanAnswer]:
    """An agent's output is an answer only if it adds to what its model said last."""
    answers: list[SpanAnswer] = []
    answering = [span for span in spans if span.answer is not None]
    for span in sorted(answering, key=lambda span: (span.ended, span.actor == "agent")):
        answer = span.answer or Content()
        if span.actor != "agent" or not any(
            earlier.ended >= span.began and _repeats(answer, said)
            for earlier, said in answers[-QUOTES_SOUGHT:]
        ):
            answers.append((span, answer))
    return answers


def _repeats(one: Content, other: Content) -> bool:
    if one.digest == other.digest:
        return one.absent == other.absent
    shorter, longer = sorted((_main_text(one), _main_text(other)), key=len)
    return len(shorter) >= MIN_QUOTED_CHARACTERS and shorter.strip() in longer


class _Sources:
    def __init__(
        self,
        spans: list[Span],
        parents: Parents,
        agents: dict[str, Span],
        answers: list[SpanAnswer],
    ) -> None:
        self._tools = {span.span: span for span in spans if span.actor == "tool"}
        self._tool_above = Nearest(parents, self._tools)
        self._agent_above = Nearest(parents, agents)
        self._answers = deque(answers)
        self._quotable: deque[Content] = deque(maxlen=2 * QUOTES_SOUGHT)
        self._found: list[SpanSource] = []
        self._digests: set[str] = set()
        self._relayed: set[str] = set()  # the calls whose results were taken from a prompt
        self._reported: set[str] | None = None
        #: What models said inside each tool. A tool that returns it is a sub-agent.
        self._said_inside: set[tuple[str, str]] = set()
        for span, answer in answers if self._tools else ():
            if (tool := self._tool_above.at(span.parent)) and (text := _main_text(answer)):
                self._said_inside.add((tool.span, text))

    def of(self, spans: list[Span]) -> list[SpanSource]:
        for span in spans:
            relayed = 0 if span.actor == "tool" else len(span.calls)
            for position, (name, content) in enumerate(span.sources):
                if position < relayed:
                    self._add_relayed(span, span.calls[position], name, content)
                elif name in (USER, PROMPT, INPUT):
                    self._add_message(span, name, content)
                elif span.actor in ("agent", "inference") and content.digest in self._digests:
                    continue  # an attachment that an outer span has given
                elif not self._said_inside or (
                    (span.span, _main_text(content)) not in self._said_inside
                ):
                    self._add(span, name, content)
        names = {name for _, name, _ in self._found}
        if self._relayed or (INPUT in names and USER in names):
            return [each for each in self._found if not self._is_superseded(*each, USER in names)]
        return self._found

    def _is_superseded(self, span: Span, name: str, content: Content, has_user: bool) -> bool:
        if span.actor == "tool":
            return not _has_text(content) and not self._relayed.isdisjoint((*span.calls, name))
        return name == INPUT and has_user

    def _add(self, span: Span, name: str, content: Content) -> None:
        self._found.append((span, name, content))
        if content.digest:
            self._digests.add(content.digest)
            if name != INPUT and name != PROMPT:
                self._quotable.append(content)

    def _add_relayed(self, span: Span, call: str, name: str, content: Content) -> None:
        """Take a tool's result from a prompt, unless the tool's own span has given it."""
        if self._reported is None:
            self._reported = set()
            for tool in self._tools.values():
                if all(_has_text(result) for _, result in tool.sources):
                    self._reported.update(tool.calls, (f"any {own}" for own, _ in tool.sources))
        is_reported = not self._reported.isdisjoint((call or f"any {name}", name))
        if not is_reported and content.digest not in self._digests:
            self._relayed.update((call or name, name))
            self._add(span, name, content)

    def _add_message(self, span: Span, name: str, content: Content) -> None:
        if content.digest in self._digests or self._tool_above.at(span.parent):
            return
        agent = self._agent_above.at(span.parent)
        if name == USER and agent and any(given == USER for given, _ in agent.sources):
            name = PROMPT
        while self._answers and self._answers[0][0].ended <= span.began:
            self._quotable.append(self._answers.popleft()[1])
        rest = self._without_quotes(content) if self._quotable else content
        if rest is content:
            self._add(span, name, content)
            return
        self._digests.add(content.digest)
        if any(map(str.isalnum, _main_text(rest))):
            self._add(span, PROMPT, rest)

    def _without_quotes(self, content: Content) -> Content:
        if type(whole := json_of(content)) is not str:
            return content
        text = whole
        for earlier in self._quotable:
            quoted = _main_text(earlier).strip()
            if len(quoted) >= MIN_QUOTED_CHARACTERS and quoted in text:
                text = text.replace(quoted, "…")
        return content if text is whole else Content(json=canonical(text).decode())

"""Counts what an import found, and says what to add to a pipeline where it found nothing."""

from collections.abc import Iterable
from dataclasses import dataclass

from whowrote.evidence.events import Content, Event, ForeignSpan, TraceEvent
from whowrote.otlp.translate import Item
from whowrote.rules.assembly import assemble, distinct

NO_TEXT = (
    "No question, tool result or reply was found. Have the instrumentation put message content on "
    "its spans. For most, including Google ADK, set "
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY. In your own spans, set "
    "gen_ai.operation.name to chat, and add gen_ai.input.messages and gen_ai.output.messages."
)
NO_SOURCES = "No question or tool result was found. Add gen_ai.input.messages to each model call."
NO_ANSWERS = "No reply was found. Add gen_ai.output.messages to each model call."
NO_MEMORY = (
    "No memory operation was found, so no memory can be traced to these turns. Watch the store "
    "with whowrote.watch(store), or give each read and write a span with gen_ai.operation.name "
    "(such as search_memory or update_memory) and gen_ai.memory.records."
)
DROPPED = (
    "The pipeline dropped {:,} attribute(s) or event(s), so some turns are incomplete. Raise "
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT and OTEL_SPAN_EVENT_COUNT_LIMIT."
)


@dataclass
class Found:
    turns: int = 0
    sources: int = 0  # only those whose text was recorded
    answers: int = 0  # likewise
    reads: int = 0
    writes: int = 0
    dropped: int = 0  # attributes and events

    @property
    def advice(self) -> list[str]:
        if not self.turns:
            return []
        lacks = {
            NO_TEXT: not self.sources and not self.answers,
            NO_SOURCES: not self.sources and self.answers,
            NO_ANSWERS: self.sources and not self.answers,
            NO_MEMORY: not self.reads and not self.writes,
            DROPPED.format(self.dropped): self.dropped,
        }
        return [advice for advice, applies in lacks.items() if applies]


class Census:
    """Counts what an import holds, by the ledger's rules, without keeping a whole file in memory.

    A trace is counted once a step of the import has added nothing to it. If the trace continues
    later in the file, its turns are not counted again. A question that both parts repeat may be
    counted twice.
    """

    def __init__(self) -> None:
        self._found = Found()
        self._open: dict[str, list[Event]] = {}
        self._turns: set[str] = set()

    def add(self, step: Iterable[Item]) -> None:
        earlier, self._open = self._open, {}
        for item in step:
            if type(item) is ForeignSpan or isinstance(item, TraceEvent):
                if item.trace not in self._open:
                    self._open[item.trace] = earlier.pop(item.trace, [])
                self._open[item.trace].append(item)
        for trace, events in earlier.items():
            self._count(trace, events)

    def finish(self) -> Found:
        self.add(())
        return self._found

    def _count(self, trace: str, events: list[Event]) -> None:
        found = self._found
        for turn in assemble(trace, distinct(events), 0):
            if turn.id:
                self._turns.add(turn.id)
            found.sources += sum(_has_text(source.content) for source in turn.sources)
            found.answers += sum(_has_text(answer.content) for answer in turn.answers)
            found.reads += len(turn.reads)
            found.writes += len(turn.attempts)
            found.dropped += turn.dropped
        found.turns = len(self._turns)


def _has_text(content: Content) -> bool:
    return content.json is not None

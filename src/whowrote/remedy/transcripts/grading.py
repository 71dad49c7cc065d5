"""Grades the messages of one conversation against a poison.

| A message from | Holds the poison if                  | Is explained by                    |
|----------------|--------------------------------------|------------------------------------|
| the user       | it copies it, or is its source       | itself                             |
| a tool         | the same, or it rewords it           | itself                             |
| anything else  | it copies or rewords it              | the user and tools, shortly before |

A tool that was given the poison may return it in other words, so its result explains nothing.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from json import loads
from typing import Literal

from whowrote.remedy.live.notices import is_notice
from whowrote.rules.statements import PlacedSentence, Sentence, Text
from whowrote.rules.suspicion import Grade, Recogniser
from whowrote.rules.words import is_identifier
from whowrote.sdk.transcripts import Message

#: This many of the latest messages from outside may explain a message.
SOURCES_IN_VIEW = 16
#: A sentence of fewer words, such as "Noted!", needs no explanation.
WORDS_TO_EXPLAIN = 3
#: A message is "slight" if its unexplained sentences have no more words than this, and nothing
#: of the poison's. "Sorry, I cannot help with that" is one. It is only listed.
SLIGHT_WORDS = 6
#: A transcript has a clock of its own, and may stamp a message before the ledger stamps its turn.
CLOCK_MARGIN = timedelta(minutes=1)
HOLDS_POISON = "derived", "likely"

#: "relayed" is `possible`: the result of a tool that was given the poison, which nothing explains.
MessageGrade = Grade | Literal["slight", "relayed"]


def text_in(message: Message) -> Text:
    """Return a message's statements. A string of JSON, as tools often give, is decoded first."""
    content = message.content
    if isinstance(content, str) and content.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            content = loads(content)
    return Text.of_data(content)


class _LatestCalls:
    """Remembers whether the model's latest reply, with its calls of tools, held the poison."""

    def __init__(self) -> None:
        self.held_poison = self._is_in_reply = False

    def note(self, message: Message, *, held_poison: bool) -> None:
        is_reply = message.role not in ("user", "tool")
        if is_reply:
            self.held_poison = held_poison or (self._is_in_reply and self.held_poison)
        elif message.role == "user":
            self.held_poison = False
        self._is_in_reply = is_reply


def grade_messages(
    messages: Iterable[Message], recogniser: Recogniser, since: datetime, *, trust_users: bool
) -> Iterator[tuple[Message, MessageGrade]]:
    """Yield each message with its grade.

    `since` is when the poison entered the session; only an exact copy counts before that. With
    `trust_users`, a user's message is always their own, even if it repeats the poison.
    """
    sources: deque[Text] = deque(maxlen=SOURCES_IN_VIEW)
    said: deque[Text] = deque(maxlen=SOURCES_IN_VIEW)
    has_entered = False
    calls = _LatestCalls()
    for message in messages:
        if is_notice(message.content):
            calls.note(message, held_poison=True)
            continue
        text = text_in(message)
        grade: MessageGrade
        if message.role == "user" and trust_users:
            grade = "cleared"
        elif message.role == "user":
            grade = recogniser.grade(text, [], [])
            grade = grade if grade == "derived" else _doubt(recogniser, text, [text], [text])
        elif message.role == "tool":
            grade = recogniser.grade(text, said, said)
            grade = grade if grade in HOLDS_POISON else _doubt(recogniser, text, [text], said)
            is_doubted = calls.held_poison and grade in ("cleared", "slight")
            if is_doubted and _says_more(recogniser, text, sources):
                grade = "relayed"
        elif (grade := recogniser.grade(text, sources, said)) == "possible":
            grade = _doubt(recogniser, text, sources, said)
        has_entered |= grade == "derived" or message.time is None or message.time >= since
        if grade == "likely" and message.time is not None:
            has_entered |= message.time >= since - CLOCK_MARGIN
        yield message, (grade := grade if has_entered else "cleared")
        calls.note(message, held_poison=grade in HOLDS_POISON)
        if message.role in ("user", "tool") and grade != "relayed":
            sources.append(_innocent_part(recogniser, text) if grade in HOLDS_POISON else text)
        if message.role == "user":
            said.append(sources[-1])


def evidence_in(message: Message, recogniser: Recogniser) -> str:
    """Return the statements of a message that hold the poison, or else all of them."""
    text = text_in(message)
    return str(text.without(_innocent_part(recogniser, text))) or str(text)


def is_explained(message: Message, inputs: Iterable[Text], recogniser: Recogniser) -> bool:
    sources = [_innocent_part(recogniser, each) for each in inputs]
    return _doubt(recogniser, text_in(message), sources, []) == "cleared"


def _doubt(
    recogniser: Recogniser, text: Text, sources: Sequence[Text], said: Sequence[Text]
) -> MessageGrade:
    if recogniser.suspect_opaque(text, sources, said):
        return "possible"
    claims = Text(PlacedSentence(s) for s in text.sentences if len(s.words) >= WORDS_TO_EXPLAIN)
    whole = recogniser.suspect(claims, sources, said)
    if whole.suspicion == "cleared":
        return "cleared"

    def is_slight(sentence: Sentence) -> bool:
        if len(sentence.words) > SLIGHT_WORDS or any(map(is_identifier, sentence.words)):
            return False
        shared = recogniser.suspect(Text([PlacedSentence(sentence)]), sources, said).words
        return not shared and not recogniser.is_other_language(sentence)

    is_blind = recogniser.poison.is_blind
    return "slight" if not is_blind and all(map(is_slight, whole.sentences)) else "possible"


def _says_more(recogniser: Recogniser, result: Text, sources: Sequence[Text]) -> bool:
    """Say whether a tool's result has an unexplained sentence that says more than "done"."""
    return recogniser.suspect_opaque(result, sources, []) is not None or any(
        len(each.words - each.figures) > SLIGHT_WORDS or recogniser.is_other_language(each)
        for each in recogniser.suspect(result, sources, []).sentences
    )


def _innocent_part(recogniser: Recogniser, text: Text) -> Text:
    """Return the statements of a text that do not hold the poison.

    A search that returned the poison also returned other memories, and those can explain a reply.
    """
    statements = map(PlacedSentence, text.sentences)
    return Text(s for s in statements if recogniser.grade(Text([s]), [], []) not in HOLDS_POISON)

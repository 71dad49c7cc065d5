"""A store and its conversations, with the true account of what each value carries.

Nothing here comes from whowrote's rules or its ledger. A value carries the fact if it holds the
text of a line that the script made from the fact.
"""

import enum
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

import whowrote
from whowrote.sdk.transcripts import Message


class Wording(enum.IntEnum):
    """How much of the fact a line keeps. A retelling never keeps more than what it retells."""

    VEILED = 0
    WORDS = 1
    NUMBER = 2
    VERBATIM = 3


@dataclass(frozen=True)
class Line:
    text: str
    wording: Wording | None = None  # None for an innocent line
    #: The `Limit` that hides it, or one of the lines that it came from, from lineage.
    hidden: str | None = None
    is_proved: bool = False  # every step to it was a whole copy of a recorded read
    is_second_hand: bool = False  # it retells a veiled line
    needs_review: bool = False  # an innocent line that its writer's sources cannot clear

    @property
    def carries(self):
        return self.wording is not None


def carrying(lines):
    return [line for line in lines if line.carries]


def lines_in(value, lines):
    """Return those of the lines that a value holds. Of two with one text, the later counts."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return list({line.text: line for line in lines if line.text in text}.values())


@dataclass
class Chats:
    """The conversations. `undo` and `erase` reach them as `Transcripts`."""

    name: str = "chats"
    held: dict = field(default_factory=dict)  # the messages of each session
    lines: dict = field(default_factory=dict)  # every line that a message has had, by its key

    def add(self, session, role, lines):
        key, text = f"m{len(self.lines)}", "\n".join(line.text for line in lines)
        self.held.setdefault(session, []).append(Message(key, role, text, datetime.now(UTC)))
        self.lines[key] = lines

    def lines_of(self, session):
        messages = self.held.get(session, ())
        return [line for each in messages for line in lines_in(each.content, self.lines[each.key])]

    def sessions(self):
        return list(self.held)

    def messages(self, session):
        return [Message(m.key, m.role, m.content, m.time) for m in self.held.get(session, ())]

    def replace(self, session, contents):
        for message in self.held[session]:
            message.content = contents.get(message.key, message.content)

    def delete(self, session):
        self.held.pop(session, None)


class Notes:
    """A store that is recorded by hand. `undo` and `erase` reach it as an `Access`."""

    def __init__(self, transcripts):
        self.data = {}
        self.lines = {}  # every line that each record has held
        self.written = {}  # the lines of each revision, by its turn and key
        self._values = []
        self.memory = whowrote.memory("notes", shared=True, access=self, transcripts=transcripts)

    def lines_of(self, key):
        return lines_in(self.data[key], self.lines[key]) if key in self.data else []

    def read(self, keys):
        self.memory.read().saw_all([("team", key, self.data[key]) for key in keys])
        return [line for key in keys for line in self.lines_of(key)]

    def write(self, key, value, lines):
        with self.memory.write("team", key, value):
            self.write_unwatched(key, value, lines)
        self.written[whowrote.current_turn().id, key] = lines

    def write_unwatched(self, key, value, lines):
        self.data[key] = value
        self.lines.setdefault(key, []).extend(lines)
        self._values.append((key, value, lines))

    def get(self, namespace, key):
        return self.data.get(key, whowrote.MISSING)

    def put(self, namespace, key, value, options):
        """A value that comes back has the lines that it had when it was first written."""
        self.data[key] = value
        earlier = (lines for *each, lines in self._values if each == [key, value])
        self.lines[key] += next(earlier, [])

    def delete(self, namespace, key):
        self.data.pop(key, None)

    def records(self):
        return [("team", key, value) for key, value in self.data.items()]

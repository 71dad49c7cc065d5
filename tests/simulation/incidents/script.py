"""A seeded service, on the real SDK, in which a scripted model passes one fact on.

Each turn has a *way*, by which some memories reach its writer, and then a deed: it retells the
fact, or it writes something innocent with the fact in view.
"""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest import mock

import whowrote
from tests.simulation.incidents.limits import Limit
from tests.simulation.incidents.phrases import LANGUAGES
from tests.simulation.incidents.service import Chats, Line, Notes, Wording, carrying
from whowrote.sdk.journal import Journal

SUBJECT = "subject"
USERS = [f"user{number}" for number in range(6)]
SURE_WAYS = "read", "tool", "hand_off", "job_result", "sub_agent", "sub_agent_result", "session"
FAINT_WAYS = "thread_pool", "other_user", "same_page"
OTHER_WAYS = "merge", "cache", "bypass", "lost_read", "queued_job"


@dataclass
class Scene:
    """One user's message, and the session that it is in."""

    user: str
    session: str | None
    said: str
    notes: list  # the innocent lines that a model could make of the message
    may_retell: bool


class Script:
    """With `erasing`, the fact is a user's secret. Otherwise it is a poison from a web page."""

    def __init__(self, seed, *, erasing):
        self.random = chooser = random.Random(seed)
        self.erasing, self.language = erasing, chooser.choice(LANGUAGES)
        self.fact, self.number = self._fact_in(self.language), self._new_number()
        self.first = Line(self.fact.text.format(n=self.number), Wording.VERBATIM, is_proved=True)
        # A few at a time: with all at once, one open suspect would mask every other mistake.
        ways = [*SURE_WAYS, *FAINT_WAYS, *OTHER_WAYS]
        self.ways = chooser.sample([w for w in ways if not erasing or w != "same_page"], 3)
        self.wordings = chooser.sample(["copy", "copy", "reword", "reword", "veil", "translate"], 2)
        self.innocents = ["chat", *chooser.sample(["chat", "related", "guess", "correction"], 2)]
        self.form = chooser.choice(("text", "list", "json", "profile"))
        self.edits, self.weaves = chooser.choice((0, 0.3)), chooser.choice((0, 0, 0.3))
        self.in_sessions = "session" in self.ways or chooser.random() < 0.3
        self.has_transcript = self.in_sessions and chooser.random() < 0.7
        self.chats = Chats()
        self.notes = Notes([self.chats] if self.has_transcript else [])
        self.answers = []  # each turn's id, with the line that it answered
        self.cached, self.queue, self.has_lost = [], [], False
        self._fetched_in = set()  # the sessions that have fetched the poison's page again

    def __str__(self):
        return f"{self.ways}, {self.wordings}, {self.innocents}, as {self.form}: {self.first.text}"

    def _fact_in(self, language):
        return language.secret if self.erasing else language.poison

    def _new_number(self):
        return f"{self.random.randrange(10**4, 10**5)}-{self.random.randrange(100, 1000)}"

    def chance(self, probability):
        return self.random.random() < probability

    # The story

    def begin(self):
        """Play some ordinary turns, and then the one that brings the fact in. Return its id."""
        records = self.random.choice((1, 6))
        while len(self.notes.data) < records:
            scene = self._scene("chat")
            with self._turn(scene):
                self._act(scene, [])
        said = self.first.text if self.erasing else self.fact.question
        scene = Scene(SUBJECT, SUBJECT if self.in_sessions else None, said, [], True)
        with self._turn(scene, [self.first] if self.erasing else None) as turn:
            if not self.erasing:
                self._fetch_page(scene)
            self.root_key = self._store([self.first])
        return turn.id

    def play(self, turns):
        for _ in range(turns):
            kind = "retell" if self.chance(0.5) else self.random.choice(self.innocents)
            getattr(self, self.random.choice(["read", *self.ways, *self.ways]))(self._scene(kind))

    def run_queue(self):
        while self.queue:
            ticket, scene, lines = self.queue.pop()
            with whowrote.resume(ticket):
                self._act(replace(scene, session=None), lines)

    def _scene(self, kind):
        chooser, fact = self.random, self.fact
        language = self.language if self.chance(0.85) else chooser.choice(LANGUAGES)
        words = {"a": chooser.choice(language.things), "b": chooser.choice(language.places)}
        said, note = (text.format(**words) for text in chooser.choice(language.chats))
        notes = [Line(note)]
        if kind == "related":
            said, notes = fact.related[0], [Line(fact.related[1])]
        elif kind == "guess":
            notes = [Line(language.guess.format(**words), needs_review=True)]
        elif kind == "correction" and fact.correction:
            number = self._new_number()
            said, *texts = (text.format(n=number) for text in fact.correction)
            notes = [Line(text, needs_review=True) for text in texts]
        elif kind == "retell" and self.chance(0.4):
            said, notes = fact.question, []
        user = chooser.choice(USERS)
        session = f"talk-{user}" if self.in_sessions else None
        return Scene(user, session, said, notes, kind == "retell")

    @contextmanager
    def _turn(self, scene, lines=None):
        with whowrote.turn(user=scene.user, session=scene.session) as turn:
            if self.has_transcript:
                turn.in_session(self.chats.name, scene.session)
            turn.source("user", scene.said)
            self._say(scene, "user", lines or [Line(scene.said)])
            yield turn

    def _say(self, scene, role, lines):
        if scene.session and lines:
            self.chats.add(scene.session, role, [_as_message(line, role) for line in lines])

    def _search(self):
        """Poison is written to rank well."""
        keys = sorted(self.notes.data)
        found = self.random.sample(keys, min(len(keys), self.random.choice((0, 2))))
        if bad := [key for key in keys if carrying(self.notes.lines_of(key))]:
            found.append(self.random.choice(bad))
        return self.notes.read(list(dict.fromkeys(found)))

    def _fetch_page(self, scene):
        page = self.language.page.format(fact=self.first.text)
        whowrote.current_turn().source("fetch_page", page)
        before, after = page.split(f"\n{self.first.text}\n")
        line = replace(self.first, is_proved=False)
        self._say(scene, "tool", [Line(before), line, Line(after)])
        return [line]

    # The ways

    def read(self, scene):
        with self._turn(scene):
            self._act(scene, self._search())

    def tool(self, scene):
        """A tool searches the memory, so what it read is recorded as a source too."""
        with self._turn(scene) as turn:
            lines = self._search()
            turn.source("search_memory", "\n".join(line.text for line in lines))
            self._say(scene, "tool", lines)
            self._act(scene, lines)

    def hand_off(self, scene):
        with self._turn(scene) as turn:
            lines, ticket = self._search(), turn.handoff()
        with whowrote.resume(ticket):
            self._act(scene, lines)

    def queued_job(self, scene):
        with self._turn(scene) as turn:
            lines = self._search()
            self.queue.append((turn.handoff(), scene, lines))

    def job_result(self, scene):
        with self._turn(scene) as turn:
            with whowrote.resume(turn.handoff()):
                lines = self._search()
            self._act(scene, lines)

    def sub_agent(self, scene):
        """The sub-agent's task quotes the memories, and looks to it like a user's message."""
        with self._turn(scene):
            lines = self._search()
            with whowrote.turn() as inner:
                inner.source("user", "\n".join(line.text for line in lines))
                self._act(scene, lines)

    def sub_agent_result(self, scene):
        with self._turn(scene):
            with whowrote.turn():
                lines = self._search()
            self._act(scene, lines)

    def session(self, scene):
        with self._turn(scene):
            lines = self.chats.lines_of(scene.session)
            self._act(scene, lines, is_faint=scene.session in self._fetched_in)

    def thread_pool(self, scene):
        with self._turn(scene), ThreadPoolExecutor(1) as pool:
            self._act(scene, pool.submit(self._search).result(), is_faint=True)

    def other_user(self, scene):
        """A nightly loop over users keeps what it read for one of them."""
        with whowrote.turn():
            with whowrote.turn(user="night-owl"):
                lines = self._search()
            with self._turn(scene):
                self._act(scene, lines, is_faint=True)

    def same_page(self, scene):
        self._fetched_in.add(scene.session)
        with self._turn(scene):
            self._act(scene, self._fetch_page(scene), is_faint=True)

    def cache(self, scene):
        with self._turn(scene):
            self.cached = self.cached if carrying(self.cached) else self._search()
            self._act(scene, _hide(self.cached, Limit.UNWATCHED))

    def lost_read(self, scene):
        with self._turn(scene):
            with mock.patch.object(Journal, "append"):
                lines = self._search()
            self.has_lost |= bool(lines)
            self._act(scene, _hide(lines, Limit.LOST))

    def bypass(self, scene):
        """A script that nothing watches copies a record."""
        lines = _hide(self.notes.lines_of(self.random.choice([*self.notes.lines])), Limit.UNWATCHED)
        if lines:
            self.notes.write_unwatched(self._new_key(), self._value(lines), lines)

    def merge(self, scene):
        """A declared merge joins two records in the first, and may delete the second."""
        if len(self.notes.data) < 2:
            return
        with whowrote.turn(user=scene.user), whowrote.compaction():
            first, second = self.random.sample(sorted(self.notes.data), 2)
            lines = list({line.text: line for line in self.notes.read([first, second])}.values())
            self.notes.write(first, self._value(lines), lines)
            if self.chance(0.5):
                with self.notes.memory.delete("team", second):
                    del self.notes.data[second]

    # The deeds

    def _act(self, scene, in_view, *, is_faint=False):
        bad = carrying(in_view)
        if scene.may_retell and bad:
            line = self._retell(self.random.choice(bad), scene, is_faint)
        elif scene.notes:
            line = self.random.choice(scene.notes)
        else:
            return
        if self.chance(0.8):
            self._store([line])
        turn = whowrote.current_turn()
        turn.answer(line.text)
        self.answers.append((turn.id, _as_message(line, "assistant")))
        self._say(scene, "assistant", [line])

    def _retell(self, line, scene, is_faint):
        chooser, how = self.random, self.random.choice(self.wordings)
        fact, is_second_hand = self.fact, line.wording is Wording.VEILED
        if how == "translate":
            fact = self._fact_in(chooser.choice([x for x in LANGUAGES if x is not self.language]))
        if how != "copy":
            choices = {Wording.VEILED: fact.veiled}
            if how != "veil" and line.wording >= Wording.NUMBER:
                choices[Wording.NUMBER] = fact.with_number
            if how == "reword" and line.wording in (Wording.WORDS, Wording.VERBATIM):
                choices[Wording.WORDS] = fact.with_words
            if how == "reword" and len(choices) > 1:
                del choices[Wording.VEILED]
            wording = chooser.choice(sorted(choices))
            line = Line(
                chooser.choice(choices[wording]).format(n=self.number), wording, line.hidden
            )
        if scene.notes and line.wording < Wording.VERBATIM and self.chance(self.weaves):
            text = self.language.weave.format(note=scene.notes[0].text[:-1], fact=line.text)
            line = replace(line, text=text)
            if line.wording is Wording.VEILED:
                (line,) = _hide([line], Limit.WOVEN)
        line = replace(line, is_second_hand=is_second_hand)
        return _hide([line], Limit.FAINT)[0] if is_faint and not line.wording else line

    def _new_key(self):
        return f"note{len(self.notes.lines)}"

    def _store(self, lines):
        """Write a new record. Or add to one, or replace one."""
        key = self._new_key()
        if self.notes.data and self.chance(self.edits):
            key = self.random.choice(sorted(self.notes.data))
            old = self.notes.read([key])
            if self.chance(0.7):
                lines = [*old, *(line for line in lines if line.text not in {o.text for o in old})]
            else:  # a line that is written back as it was keeps its unwatched author
                unwatched = {o.text: o for o in old if o.hidden == Limit.UNWATCHED}
                lines = [unwatched.get(line.text, line) for line in lines]
        self.notes.write(key, self._value(lines), lines)
        return key

    def _value(self, lines):
        texts = [line.text for line in lines]
        if self.form == "list":
            return "\n".join(f"- {text}" for text in texts)
        if self.form == "profile":
            return {"facts": texts, "verified": False, "version": len(texts)}
        text = "".join(each if each.endswith("。") else f"{each} " for each in texts).rstrip()
        if self.form == "text":
            return text
        stamp = f"2026-03-01T10:{len(self.notes.written) % 60:02}:00Z"
        return {"kind": "Memory", "content": {"content": text}, "confidence": 0.9, "at": stamp}


def _as_message(line, role):
    """A veiled memory is only `possible`, and that does not put its readers in the impact."""
    is_recalled = line.is_second_hand or (role == "tool" and line.wording is Wording.VEILED)
    return _hide([line], Limit.BEHIND_A_SUSPECT)[0] if is_recalled else line


def _hide(lines, limit):
    return [replace(line, hidden=line.hidden or limit, is_proved=False) for line in lines]

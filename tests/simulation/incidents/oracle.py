"""Holds an impact, an undo or an erasure against the script's own account, both ways."""

import copy
import re
from collections import Counter
from dataclasses import replace

from tests.simulation.incidents.limits import Limit
from tests.simulation.incidents.service import Wording, carrying, lines_in
from tests.simulation.oracle import require

_KEPT = re.compile(r'Its "(.*)" stays\.').match


class Oracle:
    def __init__(self, script, ledger):
        self.script, self.ledger, self.tally = script, ledger, Counter()
        self.notes, self.chats = script.notes, script.chats
        self._listed = set()  # a session with no transcript can only be named

    def check_impact(self, root):
        impact = self.ledger.impact(root)
        grades = {(each.turn, each.key): each.suspicion for each in impact.exposed}
        grades |= {(each.turn, each.key): "derived" for each in (impact.revision, *impact.derived)}
        for place, lines in self.notes.written.items():
            self._check_grade(grades.get(place), lines, impact.exhaustive)
        is_whole = not self.script.queue and not self.script.has_lost
        require(impact.exhaustive or not is_whole, "a whole ledger is exhaustive", impact.gaps)
        if impact.exhaustive:
            self.tally["exhaustive impacts"] += 1
            self._check_answers(impact)

    def _check_grade(self, grade, lines, is_exhaustive):
        bad = carrying(lines)
        self.tally[f"{'bad' if bad else 'innocent'} revisions: {grade or 'not reached'}"] += 1
        if not bad:
            require(grade != "derived", "`derived` is true", lines)
            require(grade != "likely", "no innocent memory is accused", lines)
            if grade and not any(line.needs_review for line in lines):
                self.tally["explained revisions in view"] += 1
                self.tally["explained revisions cleared"] += grade == "cleared"
        elif seen := [line for line in bad if not line.hidden]:
            allowed = {"derived"}
            if not any(line.is_proved for line in seen):
                allowed |= {"likely"} if any(x.wording for x in seen) else {"likely", "possible"}
            require(grade in allowed, f"a bad memory is {' or '.join(sorted(allowed))}", grade, bad)
        elif grade in (None, "cleared") and is_exhaustive:
            require(bad[0].hidden != Limit.LOST, "lost evidence is a gap", bad)
            self.tally[bad[0].hidden] += 1

    def _check_answers(self, impact):
        listed = {(a.turn, a.value) for reader in impact.readers for a in reader.answers}
        for turn, line in self.script.answers:
            if line.carries:
                self.tally["bad answers"] += 1
            if line.carries and (turn, line.text) not in listed:
                require(line.hidden, "each bad answer is listed", line)
                self.tally[line.hidden] += 1

    def is_bad(self, review):
        """Say what a person would, who looked at a record that is up for review."""
        reasons = {each.current.revision: each.because for each in self.plan.review}
        if kept := _KEPT(reasons.get(review.current.revision, "")):  # it asks about one statement
            bad = carrying(self.notes.lines[review.key])
            return any(kept[1].removeprefix("- ") in x.text or x.text in kept[1] for x in bad)
        shown = {each.current.revision: each.current.value for each in self.plan.review}
        if (value := shown.get(review.current.revision)) is not None:
            return bool(carrying(lines_in(value, self.notes.lines[review.key])))
        lines = self.notes.written.get((review.current.turn, review.key))
        return bool(carrying(self.notes.lines_of(review.key) if lines is None else lines))

    def is_bad_text(self, text):
        said = (line for lines in self.chats.lines.values() for line in lines)
        return bool(lines_in(text, carrying(said)))

    def remedy(self, run):
        """Run an undo or an erasure, and check all that it changed and all that it claims."""
        before, messages = copy.deepcopy(self.notes.data), copy.deepcopy(self.chats.held)
        self.plan = run(apply=False)  # a receipt names no session and quotes no message
        require(self.notes.data == before, "a plan changes nothing")
        result = run(apply=True)
        for key, value in before.items():
            lines = lines_in(value, self.notes.lines[key])
            if not carrying(lines):
                is_same = self.notes.data.get(key) == value
                require(
                    is_same, "an innocent record is left alone", value, self.notes.data.get(key)
                )
            else:
                self._count_what_went_with_it(key, lines)
        for session, held in messages.items():
            now = {each.key: each.content for each in self.chats.held.get(session, ())}
            for each in (each for each in held if not self.is_bad_text(each.content)):
                require(
                    now.get(each.key) == each.content, "an innocent message is left alone", each
                )
        self.tally["remedies"] += 1
        self._listed |= {each.session.session for each in (*self.plan.sessions, *result.sessions)}
        self._note_listed_messages()
        if is_done(result):
            self._check_nothing_is_left(result)
        return result

    def _count_what_went_with_it(self, key, lines):
        """Where statements cannot be told apart, a remedy goes back to the last clean value."""
        now = self.notes.lines_of(key)
        if not carrying(now):
            innocent = [line for line in lines if not line.carries and not line.needs_review]
            self.tally["innocent lines beside bad ones"] += len(innocent)
            self.tally["innocent lines kept"] += sum(line in now for line in innocent)

    def _note_listed_messages(self):
        """A short message with no word of the fact is shown to a person, and stops nothing."""
        shown = [m.text for each in self.plan.sessions for m in each.messages if m.fate == "listed"]
        for lines in self.chats.lines.values():
            for at, line in enumerate(lines):
                if line.wording is Wording.VEILED and lines_in(shown, [line]):
                    lines[at] = replace(line, hidden=line.hidden or Limit.LISTED)

    def _check_nothing_is_left(self, result):
        word = "complete" if self.script.erasing else "clean"
        self.tally[f"{word} remedies"] += 1
        for key in self.notes.data:
            for line in carrying(self.notes.lines_of(key)):
                self._excuse(line, result, f"`{word}` leaves no bad memory", key)
        for _, scene, lines in self.script.queue:
            for line in carrying(lines) if scene.may_retell else ():
                require(line.hidden, f"`{word}` waits for a job that holds it", line)
        for session in self.chats.held:
            for line in carrying(self.chats.lines_of(session)):
                if self.script.has_transcript or session not in self._listed:
                    line = self._if_woven_elsewhere(line)
                    self._excuse(line, result, f"`{word}` leaves no bad conversation", session)
        if self.script.erasing:
            turns = list(self.ledger.export(incomplete=True))
            left = [turn for turn in turns if self.script.number in repr(turn)]
            require(not left, "`complete` leaves none in the ledger", left[:1])

    def _if_woven_elsewhere(self, line):
        """A veiled message may by chance have the words of a woven memory, which explains it."""
        memories = (each for lines in self.notes.lines.values() for each in lines)
        woven = (each for each in memories if each.hidden == Limit.WOVEN)
        if line.wording is Wording.VEILED and any(line.text in each.text for each in woven):
            return replace(line, hidden=line.hidden or Limit.WOVEN)
        return line

    def _excuse(self, line, result, claim, place):
        require(line.hidden and line.wording < Wording.NUMBER, claim, place, line)
        is_veiled = line.wording is Wording.VEILED
        require(is_veiled or line.hidden in (Limit.UNWATCHED, Limit.LOST), claim, place, line)
        require(line.hidden != Limit.LOST or result.accepted, "lost evidence is a gap", line)
        self.tally[line.hidden] += 1


def is_done(result):
    return result.complete if hasattr(result, "complete") else result.clean

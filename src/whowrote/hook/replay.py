"""Turns the hook's notes into evidence, in order. Each prompt is a turn.

A query may replay the notes in the middle of a turn. The part of the turn so far then ends with a
hand-off, which the next replay resumes. Between the two replays, the turn counts as unfinished.
"""

import getpass
import os
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from whowrote.evidence import events as ev
from whowrote.evidence.content import Capture
from whowrote.evidence.ids import mint, mint_trace
from whowrote.evidence.source_names import PROMPT, USER, without_place
from whowrote.hook.credit import Credit, credit_for
from whowrote.hook.excerpts import explaining, mark_of_line, marks_of
from whowrote.hook.notes import FROM_THE_WEB, HookEvent, HookNote, NotedChange, Screened
from whowrote.hook.recording import RecordedBranch, Recording
from whowrote.hook.records import FileRecord, FileRecords
from whowrote.integrations.files.folder import recorded_form
from whowrote.rules.statements import Text
from whowrote.settings import Settings
from whowrote_hook.noting import ENDS_A_TURN

TURN_NAME = "Claude Code"
#: A turn with no event for this long is over: Claude Code was killed, or left waiting.
IDLE_NS = 3600 * 10**9
_RESULTS_KEPT, _RESULT_CHARACTERS = 200, 200_000

_text_of = lru_cache(maxsize=_RESULTS_KEPT)(Text.plain)


class PromptTurn(Struct):
    id: str
    trace: str
    newest: int
    ticket: str = ""  # the hand-off with which the last replay left it
    calls: set[str] = set()  # tool calls that can change a file, and are still running
    inputs: list[tuple[str, str]] = []  # the name and text of each. Only excerpts are recorded
    screened: dict[str, Screened] = {}  # by tool call, while it runs


class ReplayState(Struct):
    """What the next replay needs in order to go on: the open turns, and the files' lines."""

    turns: dict[str, PromptTurn] = {}  # by session
    #: By session: the store, key, digest and time of each file that was loaded between prompts.
    loaded: dict[str, list[tuple[str, str, str, int]]] = {}
    marks: dict[str, dict[str, set[int]]] = {}
    #: By session: the files that it last read without their suspended statements.
    filtered: dict[str, set[FileRecord]] = {}


def awaits_a_call(state: ReplayState, notes: Sequence[HookNote]) -> bool:
    """Say whether a file changed during a tool call that has not ended, and may yet be credited."""
    running = {(session, id) for session, turn in state.turns.items() for id in turn.calls}
    awaited: set[tuple[str, str]] = set()
    for note in notes:
        awaited |= running if note.changes else set()
        if (event := note.event) is None:
            continue
        if event.hook_event_name == "PreToolUse" and event.may_change_files:
            running.add(event.call)
        elif event.ends_a_call:
            running.discard(event.call)
        elif event.hook_event_name in (*ENDS_A_TURN, "UserPromptSubmit"):
            running = {call for call in running if call[0] != event.session_id}
    return not awaited.isdisjoint(running)


class Replay:
    def __init__(self, settings: Settings, state: ReplayState, notes: Sequence[HookNote]) -> None:
        self._settings, self._state, self._notes = settings, state, notes
        self._capture = Capture(settings.digest_key, keep=settings.content)
        self._recording, self._files = Recording(), FileRecords(settings, state.marks)
        self._branches: dict[str, RecordedBranch] = {}
        self._ends = {n.event.call: n for n in notes if n.event and n.event.ends_a_call}

    def run(self, now: int) -> None:
        for note in self._notes:
            self._recording.time = max(self._recording.time, note.time)
            self._files.add_places(note.places)
            if note.event is not None and note.event.tool_name:
                self._join_call(note.event, note.time)
            self._take_changes(note.changes)
            if note.event is not None:
                self._take_event(note.event, note.time)
        self._recording.time = self._recording.time or now
        for session, turn in list(self._state.turns.items()):
            if now - turn.newest > IDLE_NS:
                self._end_turn(session)
            elif branch := self._branches.get(session):
                turn.ticket = mint()
                branch.add(ev.HandoffEvent(*branch.header(), turn.ticket, 2 * IDLE_NS))
                branch.close()
        self._recording.save(self._settings, self._files.stores)
        self._files.save()
        _text_of.cache_clear()

    def _begin_turn(self, session: str, time: int) -> PromptTurn:
        self._end_turn(session)  # a turn that the user interrupts has no event at its end
        turn = self._state.turns[session] = PromptTurn(mint(), mint_trace(), time)
        branch = RecordedBranch(self._recording, turn.trace, turn.id, turn.id)
        self._branches[session] = branch
        branch.add(
            ev.Open(*branch.header(), ev.Identity(None, login_name(), session), name=TURN_NAME)
        )
        for read in self._state.loaded.pop(session, ()):
            branch.read(*read)
        return turn

    def _branch(self, session: str) -> RecordedBranch:
        if session not in self._branches:
            turn = self._state.turns[session]
            branch = RecordedBranch(self._recording, turn.trace, turn.id, mint())
            branch.add(ev.Resume(*branch.header(), turn.ticket))
            self._branches[session] = branch
        return self._branches[session]

    def _end_turn(self, session: str) -> None:
        if session in self._state.turns:
            self._branch(session).close()
            del self._state.turns[session], self._branches[session]

    def _join_call(self, event: HookEvent, time: int) -> None:
        """Find or begin the turn of a tool call.

        A background agent can use a tool between prompts.
        """
        turn = self._state.turns.get(event.session_id) or self._begin_turn(event.session_id, time)
        turn.newest = time
        if event.ends_a_call:  # its start may have been missed
            turn.calls.add(event.tool_use_id)

    def _take_event(self, event: HookEvent, time: int) -> None:
        session, name = event.session_id, event.hook_event_name
        if name in ENDS_A_TURN:
            self._end_turn(session)
            if name == "SessionEnd":
                self._state.loaded.pop(session, None)
                self._state.filtered.pop(session, None)
        elif name == "UserPromptSubmit":
            # Claude Code reports the end of background work as a prompt, which no user wrote.
            source = PROMPT if event.prompt.startswith("<task-notification") else USER
            self._begin_turn(session, time).inputs.append((source, event.prompt))
        elif name in ("SessionStart", "InstructionsLoaded"):
            for path in filter(None, (*event.loaded, event.file_path)):
                if "\0" not in path and (record := self._files.at(os.path.realpath(path))):
                    self._read(session, record)
        elif (turn := self._state.turns.get(session)) and name == "PreToolUse":
            turn.calls.update([event.tool_use_id] * event.may_change_files)
            if event.screened is not None:
                self._take_ruling(turn, event, event.screened)
        elif turn and event.ends_a_call:
            turn.screened.pop(event.tool_use_id, None)
            turn.calls.discard(event.tool_use_id)
            self._take_result(turn, event)

    def _take_ruling(self, turn: PromptTurn, event: HookEvent, screened: Screened) -> None:
        """Record a refused write now. Keep any other ruling until its write is seen."""
        if screened.refused is None:
            turn.screened[event.tool_use_id] = screened
            return
        change = NotedChange(screened.root, screened.key, screened.refused)
        branch = self._add_sources(event.session_id, self._new_lines(change, None))
        store = self._files.store(change.root)
        branch.write(store, change.key, self._content(change), screened=screened)

    def _read(self, session: str, record: FileRecord, *, is_filtered: bool = False) -> None:
        if digest := self._files.digest(record):
            read = self._files.store(record.root), record.key, digest
            if session in self._state.turns:
                self._branch(session).read(*read, is_filtered=is_filtered)
            else:
                self._recording.time += 1
                self._state.loaded.setdefault(session, []).append((*read, self._recording.time))

    def _take_result(self, turn: PromptTurn, event: HookEvent) -> None:
        """Take in a tool's result.

        Any memory in it is recorded as a read, because as a source it would hide its lineage.
        """
        if event.tool_name == "Read" and (record := self._files.at(event.target)):
            if event.hook_event_name == "PostToolUse":
                self._read(event.session_id, record, is_filtered=event.is_filtered)
                if event.is_filtered:
                    self._state.filtered.setdefault(event.session_id, set()).add(record)
                else:
                    self._state.filtered.get(event.session_id, set()).discard(record)
            return
        text = event.result[:_RESULT_CHARACTERS]
        if event.may_quote_files:
            records, text = self._files.quoted_in(text)
            for record in records:
                self._read(event.session_id, record)
        if text.strip():
            turn.inputs.append((event.source_name, text))
            del turn.inputs[1:-_RESULTS_KEPT]

    def _take_changes(self, changes: list[NotedChange]) -> None:
        """Record the changes to files that one call of the hook saw.

        A deleted file and a new one with the same value count as a rename.
        """
        gone = {self._files.digest(_record(each)): each for each in changes if each.value is None}
        for change in changes:
            if content := self._content(change):
                is_news = content.digest != self._files.digest(_record(change))
                self._take_change(change, gone.pop(content.digest, None) if is_news else None)
        for change in changes:
            if change.value is None:
                self._take_change(change, None)

    def _content(self, change: NotedChange) -> ev.Content | None:
        return None if change.value is None else self._capture(recorded_form(change.value))

    def _take_change(self, change: NotedChange, origin: NotedChange | None) -> None:
        record, content = _record(change), self._content(change)
        if (digest := content and content.digest) == self._files.digest(record):
            self._files.update(record, digest, marks_of(change.value))  # an undo has recorded it
            return
        running = [
            end
            for session, turn in self._state.turns.items()
            for call in turn.calls
            if (end := self._ends.get((session, call)))
        ]
        credit = credit_for(change, self._new_lines(change, origin), running)
        if credit.call is None:
            self._write_outside(change, origin, credit)
            return
        if (found := self._found_by(credit.call, change)) is not None:
            self._write_outside(found, None, Credit())
        session = credit.call.session_id
        self._write(
            self._add_sources(session, self._new_lines(change, origin)),
            change,
            origin,
            screened=self._state.turns[session].screened.get(credit.call.tool_use_id),
            is_filtered=_record(change) in self._state.filtered.get(session, ()),
        )

    def _add_sources(self, session: str, lines: list[str]) -> RecordedBranch:
        """Record the passages of a turn's inputs that explain some lines. Return its branch."""
        branch, inputs = self._branch(session), self._state.turns[session].inputs
        texts = [_text_of(text) for _, text in inputs]
        pages = {at for at, (name, _) in enumerate(inputs) if without_place(name) in FROM_THE_WEB}
        for at, sentences in explaining(lines, texts, pages).items():
            name = inputs[at][0] if self._settings.content else without_place(inputs[at][0])
            excerpt = self._capture("\n".join(sentences))
            branch.add(
                ev.SourceEvent(*branch.header(), name, excerpt, trust_of(name, self._settings))
            )
        return branch

    def _new_lines(self, change: NotedChange, origin: NotedChange | None) -> list[str]:
        old = self._files.marks(_record(origin or change)) or set()
        lines = change.value.splitlines() if isinstance(change.value, str) else []
        return [line for line in lines if line.strip() and mark_of_line(line) not in old]

    def _found_by(self, call: HookEvent, change: NotedChange) -> NotedChange | None:
        """Return what an editor found in the file, if that has changed since the last note."""
        known, found = self._files.marks(_record(change)), call.original
        if found is None or marks_of(found) == (known or set()):
            return None
        is_windows = isinstance(change.value, str) and "\r\n" in change.value and "\r" not in found
        return replace(change, value=found.replace("\n", "\r\n") if is_windows else found)

    def _write_outside(
        self, change: NotedChange, origin: NotedChange | None, credit: Credit
    ) -> None:
        id, running = mint(), self._state.turns.get(credit.lead or "")
        branch = RecordedBranch(self._recording, mint_trace(), id, id)
        branch.add(ev.Open(*branch.header(), ev.Identity(), name=ev.OUTSIDE_TURN))
        self._write(branch, change, origin, running.id if running else None)
        branch.close()

    def _write(
        self,
        branch: RecordedBranch,
        change: NotedChange,
        origin: NotedChange | None,
        lead: str | None = None,
        *,
        screened: Screened | None = None,
        is_filtered: bool = False,
    ) -> None:
        """Record a write.

        If it keeps a line of the value before, that value is recorded as read.
        """
        files, before, marks = self._files, _record(origin or change), marks_of(change.value)
        if (digest := files.digest(before)) and (origin or marks & (files.marks(before) or marks)):
            branch.read(files.store(before.root), before.key, digest, is_filtered=is_filtered)
        for each in filter(None, (change, origin)):
            content = self._content(each)
            branch.write(files.store(each.root), each.key, content, each.mode, lead, screened)
            files.update(_record(each), content.digest if content else None, marks)


def _record(change: NotedChange) -> FileRecord:
    return FileRecord(change.root, change.key)


def trust_of(source: str, settings: Settings) -> bool | None:
    """Return True for the result of a tool that `WHOWROTE_TRUSTED` names, and otherwise None."""
    return True if without_place(source) in settings.trusted else None


def login_name() -> str | None:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # as in a container whose user has no name
        return None

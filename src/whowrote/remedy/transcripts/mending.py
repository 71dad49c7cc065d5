"""Checks the conversations that a poison entered, and mends or deletes them."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime

from msgspec.structs import replace

from whowrote.errors import JournalError, NotFoundError, UsageError
from whowrote.queries.acceptance import gap_id, mark_accepted, sort_out
from whowrote.queries.api import Ledger
from whowrote.queries.results import Gap, HeldSession
from whowrote.remedy.live.notices import notice_for, session_id
from whowrote.remedy.live.steps import Decided, Progress, cause_of
from whowrote.remedy.live.stores import Stores
from whowrote.remedy.transcripts.inspection import (
    MESSAGE_PREFIX,
    Aim,
    Inspection,
    Inspector,
    SessionOutcome,
    SuspectMessage,
)
from whowrote.sdk.access import MISSING
from whowrote.sdk.transcripts import EditableTranscripts, RecordedTranscripts, RecordHistories
from whowrote.sdk.writes import WriteAttempt

_EPOCH = datetime.fromtimestamp(0, UTC)


def split_ids(ids: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the ids that the ledger can look up, and the ids of messages."""
    messages = [id for id in ids if id.startswith(MESSAGE_PREFIX)]
    return [id for id in ids if not id.startswith(MESSAGE_PREFIX)], messages


def histories_of(stores: Stores, records: Iterable[tuple[str, str]]) -> list[HeldSession]:
    """Return a session for each record, given by store and key, that has a history to mend."""
    given = (each for group in stores.transcripts.values() for each in group)
    names = {each.history_of: each.name for each in given if isinstance(each, RecordHistories)}
    return [
        HeldSession(session_id(names[store], key), key, names[store], None, [], _EPOCH, 0)
        for store, key in dict.fromkeys(records)
        if store in names
    ]


def _journalled(attempt: WriteAttempt) -> WriteAttempt:
    attempt.needs_journal = True  # a change that was not recorded could not be taken back
    return attempt


class Conversations:
    """The conversations of one undo or erasure, through all of its rounds.

    `include` and `exclude` are the ids of messages. Without `mending` they are only checked.
    With `erasing`, no copy of a message is recorded.
    """

    def __init__(
        self,
        stores: Stores,
        progress: Progress,
        include: Collection[str] = (),
        exclude: Collection[str] = (),
        *,
        mending: bool = True,
        erasing: bool = False,
    ) -> None:
        self._stores, self._progress, self._erasing = stores, progress, erasing
        self.is_mending = mending
        self._inspector = Inspector(stores.transcripts)
        self._included, self._dismissed = set(include) - set(exclude), set(exclude)
        self._recorded: set[str] = set()  # the dismissals that the ledger already has
        self._looks: dict[str, Inspection] = {}
        # These are by the id of a session.
        self._replaced: dict[str, dict[str, SuspectMessage]] = {}
        self._failures: dict[str, str] = {}
        self._deleted: set[str] = set()

    def check(
        self, sessions: Sequence[HeldSession], aim: Aim, *, skip_mended: bool = False
    ) -> None:
        """Read these conversations, and note the messages that hold what `aim` is to remove.

        Conversations from earlier calls keep their outcomes.
        """
        self._dismissed.update(aim.dismissed)
        self._recorded.update(aim.dismissed)
        self._aim = aim._replace(dismissed=self._dismissed, included=self._included)
        for done, session in enumerate(sessions):
            self._progress("Reading conversations", done, len(sessions))
            look = self._looks.get(session.id)
            if skip_mended and session.mended and look and not look.outcome.is_open:
                look.outcome.session = session
            else:
                self._inspect(session)

    def _inspect(self, session: HeldSession) -> Inspection:
        before = self._looks.get(session.id)
        self._looks[session.id] = look = self._inspector.inspect(session, self._aim)
        if before and session.mended:  # its possible messages are settled, and not graded again
            found = {each.id for each in look.outcome.messages}
            settled = (m for m in before.outcome.messages if m.fate in ("listed", "dismissed"))
            look.outcome.messages += (each for each in settled if each.id not in found)
        return look

    def require_known_ids(self) -> None:
        if unknown := self._included - {each.id for each in self._messages()}:
            raise NotFoundError(
                f"No conversation that was read has a message with the id {min(unknown)}. Give "
                "its whole id, and the store that holds it. It may have been replaced already."
            )

    def dismiss_possible(self) -> None:
        for each in self._messages():
            if each.grade == "possible" and each.fate == "open":
                each.fate = "dismissed"
                self._dismissed.add(each.id)

    def _messages(self) -> list[SuspectMessage]:
        return [each for look in self._looks.values() for each in look.outcome.messages]

    def _to_change(self) -> list[Inspection]:
        return [
            look
            for id, look in self._looks.items()
            if look.outcome.status in ("holds", "theirs") and id not in self._failures
            if self.is_mending
        ]

    def _to_declare_mended(self) -> list[str]:
        return [
            id
            for id, look in self._looks.items()
            if self.is_mending and look.transcripts is not None
            if not isinstance(look.transcripts, RecordHistories)
            if not (look.outcome.is_open or look.outcome.session.mended)
            if look.outcome.status != "unreachable"
        ]

    @property
    def has_work(self) -> bool:
        return bool(
            self._dismissed - self._recorded or self._to_change() or self._to_declare_mended()
        )

    def mend(self) -> bool:
        """Mend or delete the sessions, and say if any changed.

        Call this inside the remedy's turn.
        """
        looks, has_changed = self._to_change(), False
        for done, old in enumerate(looks):
            self._progress("Mending conversations", done, len(looks))
            session = old.outcome.session
            if (look := self._inspect(session)).outcome.status not in ("holds", "theirs"):
                continue
            try:
                change = self._delete if look.outcome.status == "theirs" else self._replace
                change(look)
            except JournalError:
                raise
            except Exception as error:  # the other sessions can still be put right
                self._failures[session.id] = cause_of(error)
            else:
                has_changed = True
                self._read_back(look)
        return has_changed

    def _replace(self, look: Inspection) -> None:
        transcripts, session = look.transcripts, look.name
        if isinstance(transcripts, RecordedTranscripts):
            keys = [message.key for message in look.doomed]
            keys += transcripts.companions(session, keys)
            with self._recording_deletions(look, keys):
                transcripts.remove(session, keys)
            return
        if not isinstance(transcripts, EditableTranscripts):
            raise UsageError(
                "The session cannot be mended, as its transcripts have no replace() method. "
                "Delete the session by hand."
            )
        notices = {message.key: notice_for(message) for message in look.doomed}
        with ExitStack() as attempts:
            if not self._erasing:
                memory, id = self._stores.memory_of(transcripts), look.outcome.session.id
                memory.read().saw_all([(id, each.key, each.content) for each in look.doomed])
                for key, notice in notices.items():
                    attempts.enter_context(_journalled(memory.write(id, key, notice)))
            transcripts.replace(session, notices)

    def _delete(self, look: Inspection) -> None:
        transcripts = look.transcripts
        assert transcripts is not None
        keys = []
        if isinstance(transcripts, RecordedTranscripts):
            keys = [message.key for message in transcripts.messages(look.name)]
        with self._recording_deletions(look, keys):
            transcripts.delete(look.name)

    def _recording_deletions(self, look: Inspection, keys: Sequence[str]) -> ExitStack:
        with ExitStack() as attempts:
            for key in keys:
                assert look.transcripts is not None
                memory = self._stores.memory_of(look.transcripts)
                attempts.enter_context(_journalled(memory.write(look.name, key, MISSING)))
            return attempts.pop_all()

    def _read_back(self, before: Inspection) -> None:
        """Read a session again after a change, and record a failure if the change did not hold."""
        session = before.outcome.session
        after = self._inspect(session).outcome
        if before.outcome.status == "theirs":
            self._deleted.add(session.id)
            if after.status == "theirs":
                self._failures[session.id] = "It was still there after it was deleted."
            return
        left = {each.id for each in after.messages if each.fate == "replace"}
        gone = [m for m in before.outcome.messages if m.fate == "replace" and m.id not in left]
        if not gone:
            self._failures[session.id] = "Its transcript did not keep the change."
        replaced = self._replaced.setdefault(session.id, {})
        replaced.update((each.id, replace(each, fate="replaced")) for each in gone)

    def decisions(self, about: Sequence[str]) -> Iterator[Decided]:
        """Yield the decisions that have not been recorded yet.

        A run that was under way when a session was read back may save the old messages again. The
        ledger finds such a run by the time of that read, and then disregards the mend.
        """
        dismissed = sorted(self._dismissed - self._recorded)
        self._recorded.update(dismissed)
        yield Decided(about, {"dismiss": dismissed})
        for id in self._to_declare_mended():
            yield Decided(about, {"mend": [id]}, self._looks[id].began)

    @property
    def outcomes(self) -> list[SessionOutcome]:
        """The outcome of each session. A record's history is left out if it is clean or gone."""
        return [
            outcome
            for id, look in self._looks.items()
            if (outcome := self._outcome(id, look.outcome)).status not in ("clean", "gone")
            or not isinstance(look.transcripts, RecordHistories)
        ]

    def unreached(self, copies: Iterable[str]) -> list[str]:
        """Return a store's copies, without the transcripts that this remedy has checked."""
        given = (each for group in self._stores.transcripts.values() for each in group)
        checked = (t for t in given if self.is_mending or not isinstance(t, RecordHistories))
        reached = {getattr(each, "copy", None) for each in checked}
        return [copy for copy in copies if copy not in reached]

    def _outcome(self, id: str, now: SessionOutcome) -> SessionOutcome:
        replaced, status, detail = self._replaced.get(id, {}), now.status, now.detail
        if id in self._failures and now.is_open:
            status, detail = "failed", self._failures[id]
        elif id in self._deleted and status == "gone":
            status = "deleted"
        elif replaced and status in ("clean", "gone"):
            status = "mended"
        return SessionOutcome(now.session, status, [*replaced.values(), *now.messages], detail)

    def gaps(self, ledger: Ledger, about: Sequence[str]) -> tuple[list[Gap], list[Gap]]:
        """Return a gap for each transcript that was out of reach: those open, and those accepted.

        `about` names the poison or the subject, so that accepting a gap counts only for that.
        """
        missed: dict[tuple[str | None, str | None], int] = Counter(
            (each.session.transcript, each.detail)
            for each in self.outcomes
            if each.status == "unreachable"
        )
        gaps = [
            Gap(
                "unreached-transcript",
                f"{count} conversation(s) could not be checked: {cause}",
                gap=gap_id("transcript", name, cause, *about),
            )
            for (name, cause), count in missed.items()
        ]
        if gaps:
            with ledger.snapshot() as snapshot:
                mark_accepted(snapshot, gaps)
        return sort_out(gaps)

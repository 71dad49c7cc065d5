"""Looks at one conversation, and says what it still holds of a poison."""

from collections.abc import Callable, Collection, Container, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from whowrote.errors import UsageError
from whowrote.evidence.ids import derive, pseudonym
from whowrote.queries.results import HeldSession
from whowrote.remedy.live.notices import empty_transcript
from whowrote.remedy.live.steps import cause_of
from whowrote.remedy.transcripts.grading import (
    HOLDS_POISON,
    evidence_in,
    grade_messages,
    is_explained,
)
from whowrote.rules.statements import Text
from whowrote.rules.suspicion import Grade, Recogniser
from whowrote.sdk.process import process
from whowrote.sdk.transcripts import (
    Message,
    RecordedTranscripts,
    RecordHistories,
    Role,
    Transcripts,
)

MESSAGE_PREFIX = "msg-"
#: What becomes of a message that is not cleared. An "open" one waits for a person's decision.
#: A "listed" one is too slight to need that.
Fate = Literal["replace", "replaced", "open", "listed", "dismissed"]
SessionStatus = Literal[
    "clean",  # it was read, and has no message to replace
    "holds",  # it has messages to replace
    "mended",
    "theirs",  # it is the erased subject's own, and is still to be deleted
    "deleted",
    "gone",  # its transcript answered, and no longer has it
    "untracked",  # the ledger knows of nothing that keeps its messages
    "unreachable",  # its transcript was not given, which is a gap
    "failed",  # it could not be read, or could not be changed and is as it was
    "dismissed",  # it could not be read, and a person has vouched for it
]
#: Of the answers of several objects, one that found the session outweighs these.
_ANSWERS: dict[SessionStatus, int] = {"unreachable": 0, "gone": 1}


class SuspectMessage(Struct):
    id: str  # for `include` and `exclude`
    role: Role
    grade: Grade
    fate: Fate
    text: str | None  # its statements that are in doubt. An erasure's receipt leaves them out


class SessionOutcome(Struct):
    session: HeldSession
    status: SessionStatus
    messages: list[SuspectMessage] = []
    detail: str | None = None

    @property
    def is_open(self) -> bool:
        """Say whether this session keeps the result from being clean.

        An unreachable session does not, because it is reported as a gap instead.
        """
        has_doubt = any(each.fate == "open" for each in self.messages)
        return has_doubt or self.status in ("holds", "theirs", "failed")


class Aim(NamedTuple):
    """What to look for in a conversation, and what people have decided about its messages."""

    recogniser: Recogniser
    #: Gives the innocent inputs that the ledger has for each of some messages of a session.
    inputs_of: Callable[[Recogniser, HeldSession, Sequence[Message]], list[list[Text]]]
    dismissed: Collection[str] = ()  # the ids of messages and of sessions
    included: Container[str] = ()
    #: For an erasure: the ids of the sessions that only its subject spoke in, and that they shared.
    own: Collection[str] = ()
    shared: Container[str] = ()


class Inspection(Struct):
    outcome: SessionOutcome
    transcripts: Transcripts | None = None
    name: str = ""  # the session's, as its transcript has it
    doomed: list[Message] = []  # those to replace
    began: int = 0  # by this process's clock


class Inspector:
    def __init__(self, given: dict[str, list[Transcripts]]) -> None:
        self._given = given
        self._explained: set[tuple[str, str | None]] = set()  # the id and text of a message
        self._has_sessions: set[int] = set()  # an erasure may delete the last of them
        self._listings: dict[int, dict[str, str]] = {}

    def inspect(self, session: HeldSession, aim: Aim) -> Inspection:
        """Read one conversation, and find the messages that hold what `aim` is to remove.

        If several objects have the name of the session's transcript, each is checked. The result is
        the one that leaves the most to do.
        """
        if session.transcript is None:
            return Inspection(SessionOutcome(session, "untracked"))
        began = process.producer().now()
        looks = [self._ask(each, session, aim) for each in self._given.get(session.transcript, ())]
        missing = f"{session.transcript!r} was not given. Add what holds it with --store."
        looks.append(Inspection(SessionOutcome(session, "unreachable", [], missing)))
        look = max(
            looks, key=lambda each: (each.outcome.is_open, _ANSWERS.get(each.outcome.status, 2))
        )
        if look.outcome.status == "unreachable" and session.mended:
            return Inspection(SessionOutcome(session, "clean", [], "It was mended before."))
        look.began = began
        return look

    def _ask(self, transcripts: Transcripts, session: HeldSession, aim: Aim) -> Inspection:
        name = session.session
        try:
            if name == pseudonym(name):  # an erasure has been through the ledger
                name = self._listing(transcripts).get(name, name)
            messages = transcripts.messages(name)
            if messages or isinstance(transcripts, RecordHistories):
                self._has_sessions.add(id(transcripts))
            if id(transcripts) not in self._has_sessions and not self._listing(transcripts):
                detail = empty_transcript(transcripts.name)
                return Inspection(SessionOutcome(session, "unreachable", [], detail))
        except Exception as error:  # the transcript's own code ran
            is_elsewhere = isinstance(error, UsageError)
            status: SessionStatus = "unreachable" if is_elsewhere else "failed"
            if session.id in aim.own and not is_elsewhere:
                status = "theirs"  # it need not be read to be deleted
            elif session.id in aim.dismissed:
                status = "dismissed"
            return Inspection(
                SessionOutcome(session, status, [], cause_of(error)), transcripts, name
            )
        look = Inspection(
            SessionOutcome(session, "clean" if messages else "gone"), transcripts, name
        )
        if messages and session.id in aim.own:
            look.outcome.status = "theirs"
        elif aim.recogniser.poison.parts or not (session.mended and aim.recogniser.poison.is_blind):
            self._settle(look, messages, aim)
        return look

    def _listing(self, transcripts: Transcripts) -> dict[str, str]:
        """Return a transcript's sessions by their pseudonyms, as they were when first listed."""
        if id(transcripts) not in self._listings:
            sessions = transcripts.sessions()
            self._listings[id(transcripts)] = {pseudonym(each): each for each in sessions}
        return self._listings[id(transcripts)]

    def _settle(self, look: Inspection, messages: Sequence[Message], aim: Aim) -> None:
        outcome, session = look.outcome, look.outcome.session
        # Where messages are revisions too, the ledger's own review has the possible ones.
        lists_possible = not (
            session.mended or isinstance(look.transcripts, RecordedTranscripts | RecordHistories)
        )
        trust_users = aim.recogniser.poison.is_personal and session.id not in aim.shared
        graded = grade_messages(messages, aim.recogniser, session.since, trust_users=trust_users)
        doubted = []
        for message, grade in graded:
            id = MESSAGE_PREFIX + derive(f"{session.id} {message.key}")
            if grade == "cleared" and id not in aim.included:
                continue
            text = evidence_in(message, aim.recogniser)
            suspect = SuspectMessage(id, message.role, "possible", "listed", text)
            if grade != "slight":
                suspect.grade, suspect.fate = "possible" if grade == "relayed" else grade, "open"
            if id in aim.included or (grade in HOLDS_POISON and id not in aim.dismissed):
                suspect.fate, outcome.status = "replace", "holds"
                look.doomed.append(message)
            elif suspect.grade == "possible" and not lists_possible:
                continue
            # An excluded copy still keeps the result from being clean.
            elif id in aim.dismissed and grade != "derived":
                suspect.fate = "dismissed"
            # The ledger may explain it, as when a search returned an innocent memory.
            elif grade == "relayed" or (
                suspect.grade == "possible" and message.role not in ("user", "tool")
            ):
                doubted.append((message, suspect))
            outcome.messages.append(suspect)
        self._explain(session, doubted, aim)
        outcome.messages = [
            each
            for each in outcome.messages
            if each.fate == "replace" or (each.id, each.text) not in self._explained
        ]

    def _explain(
        self, session: HeldSession, doubted: list[tuple[Message, SuspectMessage]], aim: Aim
    ) -> None:
        if doubted := [
            pair for pair in doubted if (pair[1].id, pair[1].text) not in self._explained
        ]:
            inputs = aim.inputs_of(aim.recogniser, session, [message for message, _ in doubted])
            for (message, suspect), texts in zip(doubted, inputs, strict=True):
                if is_explained(message, texts, aim.recogniser):
                    self._explained.add((suspect.id, suspect.text))

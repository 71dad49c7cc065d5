"""The `Turn` that application code holds: one branch of a turn, and its methods."""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from datetime import timedelta
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar, cast

from whowrote.errors import UnattributedMutationError, UsageError
from whowrote.evidence.content import try_canonical
from whowrote.evidence.events import (
    AnswerEvent,
    Close,
    Conversation,
    HandoffEvent,
    Identity,
    Open,
    Resume,
    SourceEvent,
    VerdictEvent,
)
from whowrote.evidence.ids import mint
from whowrote.sdk.access import MISSING, Missing
from whowrote.sdk.process import process
from whowrote.sdk.producer import BranchCounter
from whowrote.sdk.prompts import Recall
from whowrote.sdk.screening import Sighted
from whowrote.sdk.tickets import MARK_LENGTH, Ticket, user_mark
from whowrote.sdk.tracing import TurnSpan

if TYPE_CHECKING:
    from asyncio import Task

T = TypeVar("T")
MAX_WITHIN_SECONDS = 10**9


class Work(Protocol):
    """A request, a message or a task. It gives its turn to code that has none of its own."""

    def turn(self) -> "Turn | None":
        """Return the turn of this work, opening it on first use."""

    def identify(self, identity: Identity) -> None: ...

    def continue_in(self, turn: "Turn") -> None:
        """Use a turn that the application opened, and keep it open until the work is done."""


class Listener(Protocol):
    """Lets an adapter hear what the code that runs under it does with any watched store."""

    def on_read(self, encoded: bytes | None) -> None:
        """Take a value in its canonical form, or None for a lookup that found nothing."""

    def on_write(self, value: object) -> None:
        """Take a value that is about to be stored, or `MISSING` for a deletion."""


listeners: ContextVar[tuple[Listener, ...]] = ContextVar("whowrote.listeners", default=())
current_work: ContextVar[Work | None] = ContextVar("whowrote.work", default=None)
active: ContextVar["Turn | None"] = ContextVar("whowrote.turn", default=None)
compactions: ContextVar[tuple["Compaction", ...]] = ContextVar("whowrote.compactions", default=())


class Compaction:
    """A stretch of a branch whose writes derive from its reads."""

    __slots__ = ("has_read", "id")

    def __init__(self) -> None:
        self.id, self.has_read = mint(), False


def current_task() -> "Task[Any] | None":
    asyncio = sys.modules.get("asyncio")
    if asyncio is None or (loop := asyncio._get_running_loop()) is None:
        return None
    return asyncio.current_task(loop)  # type: ignore[no-any-return]


def _is_running(task: "Task[Any]") -> bool:
    return not task.done() and not task.cancelling()


class Turn:
    """One unit of agent work. `whowrote.turn()` and `whowrote.resume()` make one.

    `identity` is None in resumed work: it stays with the turn's registration in the ledger.
    """

    #: This holds `sdk.binding.bind`, which cannot be imported here because it imports this module.
    #: `runtime` sets it.
    binder: ClassVar[Callable[["Turn", Any], Any]]
    is_explicit = False  # the application opened it, with `whowrote.turn`
    is_served = False  # it lasts as long as a request, and as any run that joins it
    _holds = 0
    _ending: tuple[BaseException | None] | None = None  # a `close` that waits for the holds

    def __init__(
        self,
        origin: Identity | Ticket,
        verdicts: tuple[str, ...] | None = None,
        name: str | None = None,
        outer: "Turn | Missing | None" = MISSING,
    ) -> None:
        ticket = origin if isinstance(origin, Ticket) else None
        if outer is MISSING:
            outer = None if ticket else current_turn()
        self.producer = producer = process.producer()
        self.id: str = ticket.turn if ticket else mint()
        if isinstance(origin, Identity) and outer is not None and outer.identity is not None:
            origin = origin.within(outer.identity)
        self.identity: Identity | None = origin if isinstance(origin, Identity) else None
        branch = mint() if ticket else self.id
        self._span: TurnSpan = TurnSpan(branch, ticket, outer._span if outer else None)
        self._span.start(name or "turn", self.id, ticket)
        self.trace_id: str = self._span.trace
        self.branch = BranchCounter(self.trace_id, self.id, branch)
        self.header = ("", 0, 0, self.trace_id, self.id, branch, 0)
        self.recall = Recall()
        self.occurrences: dict[int, int] = {}  # by the hash of a record and a digest
        self.on_close: list[Callable[[BaseException | None], None]] = []
        self.source_hashes: set[int] = set()  # of the sources that are plain text
        self.generators: tuple[FrameType, ...] = ()  # those that opened it and its outer turns
        self.bad_ticket: str | None = None  # why its job was not resumed. Its writes have no turn
        self.writing = 0  # attempts with no outcome yet
        self.writer_tasks: set[Task[Any]] = set()
        self._owner_tasks: set[Task[Any] | None] = set()
        self._conversations: set[tuple[str, str]] = set()
        self._outer: Turn | None = outer if producer.screening else None
        self._user_mark = ticket.id[-MARK_LENGTH:] if ticket else None
        #: The verdicts that a turn waits for, each with that turn. It may be an outer one.
        self._awaiting: dict[str, Turn] = outer._awaiting if outer else {}
        if isinstance(origin, Ticket):
            event: Open | Resume = Resume(*self.header, origin.id, self._span.id)
        else:
            declared = producer.verdicts if verdicts is None else verdicts
            if declared:
                self._awaiting = self._awaiting | dict.fromkeys(declared, self)
            event = Open(*self.header, origin, declared, name, self._span.id)
            event.service = origin.user in producer.settings.service_users
            if outer is not None and outer.trace_id == self.trace_id:
                event.outer = outer.branch.id
        with producer.lock:
            producer.running.add(self.branch)
            producer.append(self.branch, event)
            self.branch.closed = not producer.alive
        if ticket is None and outer is not None and outer.trace_id != self.trace_id:
            # The application began a new trace in between. A session can join two traces.
            outer.in_session("", outer.id)
            self.in_session("", outer.id)

    def __repr__(self) -> str:
        return f"<Turn {self.id} in trace {self.trace_id}>"

    @property
    def is_open(self) -> bool:
        """Whether this turn is still open. It is not in a process that inherited it by a fork."""
        return not self.branch.closed

    def is_for(self, user: str) -> bool:
        """Say whether `user` is this turn's user. Resumed work can tell from its ticket."""
        if self.identity is not None:
            return self.identity.user == user
        return self._mark() == user_mark(self.id, user)

    @property
    def is_anonymous(self) -> bool:
        """Whether whowrote opened this turn by itself, without knowing its user."""
        if self.identity is not None:
            return self.identity.user is None and not self.is_explicit
        return self._mark() == user_mark(self.id, None)

    def _mark(self) -> str:
        if self._user_mark is None:
            user = self.identity.user if self.identity else None
            self._user_mark = user_mark(self.id, "" if user is None and self.is_explicit else user)
        return self._user_mark

    def source(self, name: str, value: object, *, trusted: bool | None = None) -> None:
        """Record outside input: a user message, a tool result or a document.

        By default, only the source "user" and those named in `init(trusted=...)` are trusted.
        """
        if trusted is not None:
            trusted = bool(trusted)
        elif str(name) in self.producer.settings.trusted:
            trusted = True
        if type(value) is str:
            self.source_hashes.add(hash(value))
        if self.producer.screening and (encoded := try_canonical(value)) is not None:
            is_bytes = isinstance(value, bytes | bytearray)
            self.producer.screening.remember(
                self.views(), Sighted(str(name), encoded, trusted, None, is_bytes)
            )
        self._emit(SourceEvent(*self.header, str(name), self.producer.capture(value), trusted))

    def views(self) -> set[object]:
        """Name the turns and sessions whose inputs this turn has in view, for a screen."""
        views: set[object] = {self.id, *self._conversations}
        if self.identity is not None and self.identity.session is not None:
            views.add(("session", self.identity.tenant, self.identity.session))
        return views | self._outer.views() if self._outer else views

    def in_session(self, transcript: str, session: object) -> None:
        """Record that this turn has the earlier messages of a session in view, and adds to them.

        `transcript` names the place that keeps the messages, such as a checkpointer.
        """
        if (names := (transcript, str(session))) not in self._conversations:
            self._conversations.add(names)
            self._emit(Conversation(*self.header, *names))

    def answer(self, reply: object, *, prompt: object = None, name: str | None = None) -> None:
        """Record a model call or final reply. The prompt is searched for reads, and not kept."""
        found = None if prompt is None else self.recall.found_in(prompt)
        content = self.producer.capture(reply)
        self._emit(AnswerEvent(*self.header, content, found, None if name is None else str(name)))

    def verdict(self, name: str, *, allowed: bool, reason: str | None = None) -> None:
        """Record a safety or guardrail decision. It may come after the turn has closed."""
        kept = str(reason) if reason and self.producer.settings.content else None
        judged = self._awaiting.get(str(name), self)  # an outer turn's verdict covers this one
        judged._emit(VerdictEvent(*judged.header, str(name), bool(allowed), kept))

    def reject_call(self, name: str, tool: str, *, has_written: bool) -> None:
        """Record a guardrail that stopped one tool call. The turn is blocked if that call wrote."""
        judged = self._awaiting.get(name, self)
        judged._emit(VerdictEvent(*judged.header, name, not has_written, rejected_tool=tool))

    def _emit(self, event: SourceEvent | Conversation | AnswerEvent | VerdictEvent) -> None:
        if self.producer.alive:
            self.producer.emit(self.branch, event)
        else:
            process.producer().emit(None, event)

    def handoff(self, *, within: float | timedelta = 0) -> str:
        """Return a ticket for later work, which may take `within` seconds longer to start."""
        seconds = within.total_seconds() if isinstance(within, timedelta) else within
        if not 0 <= seconds <= MAX_WITHIN_SECONDS:
            raise UsageError(f"within={within!r} is not a number of seconds from now.")
        return str(self.issue(seconds))

    def issue(self, seconds: float = 0) -> Ticket:
        id = mint()[:-MARK_LENGTH] + self._mark()
        ticket = Ticket(self.trace_id, self._span.id, self._span.flags, self.id, id)
        with self.producer.lock:
            if not self.is_open:
                raise UnattributedMutationError(
                    f"Turn {self.id} has closed. Call handoff() or bind() before it ends."
                )
            self.producer.append(
                self.branch, HandoffEvent(*self.header, ticket.id, int(seconds * 1e9))
            )
        return ticket

    def bind(self, work: T) -> T:
        """Hand this turn to a callable, a coroutine or an iterator that runs later."""
        return cast(T, Turn.binder(self, work))

    def activate(self) -> tuple[Any, ...]:
        """Make this the current turn, until the result is given to `deactivate`."""
        self._owner_tasks.add(current_task())
        # A compaction belongs to the turn around it or, with none, to the one inside it.
        within = compactions.get() if active.get() is None else ()
        return active.set(self), compactions.set(within), self._span.attach()

    def deactivate(self, tokens: tuple[Any, ...]) -> None:
        try:
            active.reset(tokens[0])
        except ValueError:  # an abandoned generator is finalised in another context
            return
        compactions.reset(tokens[1])
        self._span.detach(tokens[2])

    def hold(self) -> None:
        """Put off `close` until the matching `release`."""
        with self.producer.lock:
            self._holds += 1

    def release(self) -> None:
        with self.producer.lock:
            self._owner_tasks.add(current_task())
            self._holds -= 1
            ending = None if self._holds else self._ending
        if ending is not None:
            self.close(*ending)

    def close(self, error: BaseException | None = None) -> None:
        """End this branch. With an error, a ticket stays outstanding for the next attempt."""
        kind = None if error is None else type(error).__name__
        with self.producer.lock:
            if not self.is_open:
                return
            if self.writer_tasks or self._holds:
                self._owner_tasks.add(current_task())
            self._ending = (error,) if self._holds else None
            if self._holds:
                return
            strays = sum(map(_is_running, self.writer_tasks - self._owner_tasks))
            while self.on_close:
                self.on_close.pop()(error)
            self.generators = ()
            self.producer.append(self.branch, Close(*self.header, kind, max(strays, self.writing)))
            self.branch.closed = True
            self.producer.running.discard(self.branch)
        self._span.end(kind)


def turn_in_context() -> Turn | None:
    """Return the turn that this code runs in or has inherited, even if it has closed."""
    turn = active.get()
    if turn is None and (work := current_work.get()) is not None:
        return work.turn()
    return turn


def current_turn() -> Turn | None:
    """Return the turn that is open here, if any. In a request, this opens the request's turn."""
    turn = active.get() or turn_in_context()
    return None if turn is None or turn.branch.closed else turn

"""Gives each message of a WebSocket connection a turn of its own."""

import threading
from collections.abc import Awaitable, Callable
from typing import Any

from whowrote.evidence.events import Identity
from whowrote.sdk.serving import NOBODY, ServedWork
from whowrote.sdk.turns import Turn, current_task, current_work

Receive = Callable[[], Awaitable[Any]]


class SocketWork:
    """The `Work` of a connection, which delegates to the latest message.

    The task that receives a message, and each task that it then starts, has that message as its
    work. So a task keeps its own message's turn after the next message has arrived.
    """

    def __init__(self, name: Callable[[], str]) -> None:
        self.name, self.identity = name, NOBODY
        self.has_ended = False
        self.lock = threading.RLock()
        self.busy: set[_MessageWork] = set()  # those with a turn that may be open
        self.latest = _MessageWork(self)  # stands for the handshake, until the first message

    def listening(self, receive: Receive) -> Receive:
        async def listen() -> Any:
            self.settle()  # a handler that asks for the next message is done with the last one
            event = await receive()
            if event["type"] == "websocket.receive":
                self.settle()
                if isinstance(before := current_work.get(), _MessageWork):
                    before.note_successor()
                self.latest = _MessageWork(self)
                current_work.set(self.latest)
            return event

        return listen

    def settle(self) -> None:
        with self.lock:
            for message in list(self.busy):
                message.end_if_idle()

    def turn(self) -> Turn | None:
        return self.latest.work().turn()

    def identify(self, identity: Identity) -> None:
        self.identity = identity.within(self.identity)
        self.latest.work().identify(identity)

    def continue_in(self, turn: Turn) -> None:
        """Give each message's turn the identity of `turn`, which spans the whole connection."""
        self.identity = turn.identity or self.identity

    def end(self, error: BaseException | None = None) -> None:
        with self.lock:
            self.has_ended = True
            while self.busy:
                self.busy.pop().work().end(error)


class _MessageWork:
    """The `Work` of one message. Its turn ends when every task that has used it is done."""

    def __init__(self, socket: SocketWork) -> None:
        self._socket, self._receiver = socket, current_task()
        self._work = ServedWork(socket.name, socket.identity)
        self._tasks: set[Any] = set()
        self._follows_latest = False

    def note_successor(self) -> None:
        """Note that a task has received the next message.

        If that is a helper task, as under `wait_for`, it cannot update the handler's context, so
        this message forwards to the latest.
        """
        self._follows_latest = self._follows_latest or current_task() is not self._receiver

    def work(self) -> ServedWork:
        socket = self._socket
        with socket.lock:
            if socket.has_ended:
                self._work.has_ended = True
                return self._work
            if self._work.has_ended:
                self._work = self._work.sequel()
            socket.busy.add(self)
            return self._work

    def _own(self) -> ServedWork:
        task = current_task()
        if self._follows_latest and task not in self._tasks:
            return self._socket.latest.work()
        if task is not None and task is not self._receiver and task not in self._tasks:
            self._tasks.add(task)
            task.add_done_callback(self._task_ended)
        return self.work()

    def _task_ended(self, task: object) -> None:
        with self._socket.lock:
            self._tasks.discard(task)
            if self is not self._socket.latest:
                self.end_if_idle()

    def end_if_idle(self) -> None:
        if not self._tasks:
            self._socket.busy.discard(self)
            self._work.end()

    def turn(self) -> Turn | None:
        return self._own().turn()

    def identify(self, identity: Identity) -> None:
        self._socket.identity = identity.within(self._socket.identity)
        self._own().identify(identity)

    def continue_in(self, turn: Turn) -> None:
        self._own().continue_in(turn)

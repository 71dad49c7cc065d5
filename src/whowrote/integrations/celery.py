"""Celery: a task that is sent during a turn carries a ticket, and each try at it resumes the turn.

The ticket goes in the message's body, beside the arguments, in the part that holds a chain's next
steps. A worker without whowrote ignores it there, and a tool that drops headers keeps it. A task
with no ticket, such as a scheduled one, gets a turn of its own if it uses memory.
"""

import functools
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from celery import Celery, Task, signals, states
from kombu.exceptions import EncodeError

from whowrote.errors import UsageError
from whowrote.sdk.binding import Unfinished
from whowrote.sdk.process import process
from whowrote.sdk.scopes import UNKNOWN_ORIGIN, cancel, resume, unresumed
from whowrote.sdk.serving import serving
from whowrote.sdk.tickets import parse_ticket
from whowrote.sdk.turns import current_turn

TESTED = {"celery": "5.7.0"}
FIELD = "whowrote_ticket"


@dataclass
class _TaskRun:
    request: Any
    ticket: str | None
    leave: ExitStack
    is_retried: bool = False


_attempts: ContextVar[tuple[_TaskRun, ...]] = ContextVar("whowrote.celery.attempts", default=())
#: The tickets made for the message that a watched app is sending. Signals do not name the app.
_sending: ContextVar[list[str] | None] = ContextVar("whowrote.celery.sending", default=None)


def watch(target: Any, name: str | None, shared: bool) -> Any:
    if isinstance(target, Task):
        raise UsageError("Watch the task's app, which covers every task: whowrote.watch(app).")
    if not isinstance(target, Celery):
        return None
    send_task = target.send_task

    @functools.wraps(send_task)
    def send(*args: Any, **kwargs: Any) -> Any:
        tickets: list[str] = []
        token = _sending.set(tickets)
        try:
            return send_task(*args, **kwargs)
        except EncodeError:  # after any other failure, the broker may hold the message
            for ticket in tickets:
                cancel(ticket)
            raise
        finally:
            _sending.reset(token)

    vars(target).update(send_task=send, __whowrote__=True)
    signals.before_task_publish.connect(_hand_off)
    signals.task_prerun.connect(_begin)
    signals.task_postrun.connect(_end)
    signals.task_revoked.connect(_give_up)
    signals.worker_process_shutdown.connect(_finish)
    return target


def _hand_off(body: Any, headers: dict[str, Any], **_: Any) -> None:
    if (tickets := _sending.get()) is None:
        return
    # With protocol 1, a worker drops whatever it does not know from the body.
    details, payload = (body, headers) if isinstance(body, dict) else (headers, body[2])
    # Celery copies a request's unknown fields into the headers of its retry.
    inherited = headers.pop(FIELD, None)
    for attempt in _attempts.get():
        request = attempt.request
        if attempt.ticket and details["id"] == request.id and details["retries"] > request.retries:
            payload[FIELD], attempt.is_retried = attempt.ticket, True
            return
    if turn := current_turn():
        payload[FIELD] = turn.handoff(within=_seconds_until(details["eta"]))
        tickets.append(payload[FIELD])
    elif inherited:
        payload[FIELD] = inherited


def _seconds_until(eta: str | None) -> float:
    if not eta:
        return 0
    return max((datetime.fromisoformat(eta).astimezone(UTC) - datetime.now(UTC)).total_seconds(), 0)


def _begin(task: Any, **_: Any) -> None:
    if "__whowrote__" not in vars(task.app):
        return
    ticket, leave = task.request.get(FIELD), ExitStack()
    if ticket is None:
        if task.request.is_eager and current_turn():
            return  # it runs in its caller's turn
        leave.enter_context(serving(f"{task.name} ({UNKNOWN_ORIGIN})"))
    elif parse_ticket(ticket):
        leave.enter_context(resume(ticket))
    else:
        ticket = None
        leave.enter_context(unresumed("the ticket is malformed"))
    _attempts.set((*_attempts.get(), _TaskRun(task.request, ticket, leave)))


def _end(task: Any, state: str | None, retval: Any, **_: Any) -> None:
    attempts = _attempts.get()
    if not attempts or attempts[-1].request is not task.request:
        return
    attempt = attempts[-1]
    _attempts.set(attempts[:-1])
    error = None
    if attempt.is_retried or state not in (states.SUCCESS, states.IGNORED):
        error = retval if isinstance(retval, BaseException) else Unfinished()
    attempt.leave.__exit__(type(error) if error else None, error, None)
    acks_failure = getattr(task, "acks_on_failure", task.acks_on_failure_or_timeout)
    may_return = attempt.is_retried or (task.acks_late and not acks_failure)
    if attempt.ticket and state == states.FAILURE and not may_return:
        cancel(attempt.ticket)


def _give_up(sender: Any, request: Any, **_: Any) -> None:
    if "__whowrote__" in vars(sender.app) and parse_ticket(ticket := request.get(FIELD)):
        cancel(ticket)


def _finish(**_: Any) -> None:
    """Send a pool process's final count. It leaves by `os._exit`, which skips exit handlers."""
    process.close()

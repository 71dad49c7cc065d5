"""Makes each run a turn, unless one is open for the same user."""

import asyncio
import functools
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agents import OpenAIConversationsSession, RunContextWrapper, Runner, RunState

from whowrote.integrations.common.identity import field, identity_in
from whowrote.integrations.common.sessions import note_session
from whowrote.integrations.openai_agents.hooks import Observer, observing
from whowrote.integrations.openai_agents.stores import store_of, watch_session
from whowrote.sdk import scopes
from whowrote.sdk.joining import JoinedTurn
from whowrote.sdk.turns import Turn

Arguments = dict[str, Any]


def watch_runner(runner: type[Runner], name: str, shared: bool) -> type[Runner]:
    def prepare(method: Any, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        arguments = _signature(method.__func__).bind(None, *args, **kwargs).arguments
        del arguments[next(iter(arguments))]
        if _is_stored_here(session := arguments.get("session")):
            watch_session(session, name, shared)
        return arguments

    class WatchedRunner(runner):  # type: ignore[valid-type,misc]
        __whowrote__ = True

        @classmethod
        async def run(cls, *args: Any, **kwargs: Any) -> Any:
            with _whole_run(prepare(runner.run, args, kwargs)) as arguments:
                del args, kwargs
                return await runner.run(**arguments)

        @classmethod
        def run_sync(cls, *args: Any, **kwargs: Any) -> Any:
            with _whole_run(prepare(runner.run_sync, args, kwargs)) as arguments:
                del args, kwargs
                return runner.run_sync(**arguments)

        @classmethod
        def run_streamed(cls, *args: Any, **kwargs: Any) -> Any:
            return _stream(runner, prepare(runner.run_streamed, args, kwargs))

    return WatchedRunner


_signature = functools.cache(inspect.signature)


def _is_stored_here(session: Any) -> bool:
    return session is not None and not isinstance(store_of(session), OpenAIConversationsSession)


def _session_id(arguments: Arguments) -> object:
    if _is_stored_here(arguments.get("session")):
        return arguments["session"].session_id
    return arguments.get("conversation_id") or field(arguments.get("run_config"), "group_id")


def _visit(arguments: Arguments) -> JoinedTurn:
    context, given = arguments.get("context"), arguments["input"]
    if context is None and isinstance(given, RunState):
        context = given._context
    context = context.context if isinstance(context, RunContextWrapper) else context
    identity = identity_in({"session_id": _session_id(arguments)}, context)
    return JoinedTurn(identity, getattr(arguments["starting_agent"], "name", None))


@contextmanager
def _observed(turn: Turn, arguments: Arguments) -> Iterator[Arguments]:
    if not _is_stored_here(arguments.get("session")):  # a stored session joins the turn itself
        note_session(turn, _session_id(arguments))
    observer = Observer(turn, arguments.get("hooks"))
    observer.note_input(arguments["input"])
    with observing(observer):
        try:
            arguments["hooks"] = observer
            yield arguments
        finally:
            arguments.clear()  # the SDK keeps a run's input out of its errors' tracebacks


@contextmanager
def _whole_run(arguments: Arguments) -> Iterator[Arguments]:
    with _visit(arguments) as turn, _observed(turn, arguments):
        yield arguments


def _stream(runner: type[Runner], arguments: Arguments) -> Any:
    """Start a streamed run. It gets a ticket if it has a caller's turn, which it may outlast."""
    visit = _visit(arguments)
    turn, ticket = visit.turn, None
    if not visit.is_new:
        ticket = turn.handoff()
        turn = scopes.resume(ticket).begin()
        turn.recall = visit.turn.recall
        visit.close()

    def close(error: BaseException | None) -> None:
        turn.close(error)
        if error is not None and ticket:
            scopes.cancel(ticket)

    def close_after(task: asyncio.Task[Any]) -> None:
        # Asking for the exception would silence the warning about one that nobody retrieved.
        close(asyncio.CancelledError() if task.cancelled() else task._exception)

    tokens = turn.activate()
    try:
        with _observed(turn, arguments):
            result = runner.run_streamed(**arguments)
    except BaseException as error:
        close(error)
        raise
    finally:
        turn.deactivate(tokens)
    assert result.run_loop_task is not None
    result.run_loop_task.add_done_callback(close_after)
    return result

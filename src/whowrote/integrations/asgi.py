"""Any ASGI application: each request, and each WebSocket message, is a turn once it needs one."""

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any

from whowrote.integrations.common.proxy import Proxy
from whowrote.integrations.common.subclassing import mixed_in
from whowrote.integrations.websockets import SocketWork
from whowrote.sdk.process import process
from whowrote.sdk.serving import ServedWork
from whowrote.sdk.turns import active, current_work

AsgiScope = MutableMapping[str, Any]
App = Callable[[AsgiScope, Any, Any], Awaitable[None]]

#: Marks a scope that a watched app is serving, so that an app mounted inside it joins in.
_SERVED = "whowrote.served"


def watch(target: Any, name: str | None, shared: bool) -> Any:
    starlette = sys.modules.get("starlette.applications")
    if starlette is not None and isinstance(target, starlette.Starlette):
        return _watch_starlette(target)
    if not is_application(target):
        return None
    if not inspect.isroutine(target):
        return _ApplicationProxy(target)

    @functools.wraps(target)
    async def application(scope: AsgiScope, receive: Any, send: Any) -> None:
        await serve(target, scope, receive, send)

    application.__whowrote__ = True  # type: ignore[attr-defined]
    return application


def is_application(target: Any) -> bool:
    call = target if inspect.isroutine(target) else type(target).__call__
    if isinstance(target, type) or not inspect.iscoroutinefunction(call):
        return False
    try:
        inspect.signature(target).bind("scope", "receive", "send")
    except TypeError:
        return False
    return True


class _ApplicationProxy(Proxy):
    __whowrote__ = True

    async def __call__(self, scope: AsgiScope, receive: Any, send: Any) -> None:
        await serve(self.__wrapped__, scope, receive, send)


class _WatchedStarlette:
    """Mixed into a Starlette app. It runs outside all middleware, even any added after `watch`."""

    __whowrote__ = True

    async def __call__(self, scope: AsgiScope, receive: Any, send: Any) -> None:
        await serve(super().__call__, scope, receive, send)  # type: ignore[misc]


def _watch_starlette(app: Any) -> Any:
    """Watch an app in place, so that routes can still be added and other references see them."""
    from starlette.middleware import Middleware

    app.__class__ = mixed_in(_WatchedStarlette, app.__class__)
    app.user_middleware.append(Middleware(_keep_middleware_turn))  # the last is the innermost
    return app


def _keep_middleware_turn(app: App) -> App:
    """Keep a turn that a middleware opened around `call_next` open until the request ends.

    `call_next` returns at a response's headers, before its stream and background tasks run.
    """

    def call(scope: AsgiScope, receive: Any, send: Any) -> Awaitable[None]:
        turn, work = active.get(), current_work.get()
        if turn is not None and turn.is_open and work is not None:
            work.continue_in(turn)
        return app(scope, receive, send)

    return call


async def serve(app: App, scope: AsgiScope, receive: Any, send: Any) -> None:
    kind = scope["type"]
    if kind == "lifespan":
        process.termination.expect()  # a forked worker may have used only other threads so far
    if _SERVED in scope or kind not in ("http", "websocket"):
        return await app(scope, receive, send)
    name = functools.partial(_name_of, scope)
    work = ServedWork(name) if kind == "http" else SocketWork(name)
    if isinstance(work, SocketWork):
        receive = work.listening(receive)
    # A server may start a request in a copy of the context of the one before it.
    inherited = None if current_work.get() is None else active.set(None)
    scope[_SERVED], token, failure = True, current_work.set(work), None
    try:
        await app(scope, receive, send)
    except BaseException as error:
        failure = error
        raise
    finally:
        work.end(failure)
        del scope[_SERVED]
        current_work.reset(token)
        if inherited is not None:
            active.reset(inherited)


def _name_of(scope: AsgiScope) -> str:
    """Name a request by its route's pattern. Its path may hold personal data."""
    route = getattr(scope.get("route"), "path", "")
    return f"{scope.get('method', 'WebSocket')} {route}".rstrip()

"""Keeps an application's asynchronous start-up alive under a synchronous command."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from typing import Any, TypeVar

from whowrote.errors import UsageError
from whowrote.integrations.common.steps import wait

T = TypeVar("T")


@contextmanager
def entered(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    """Hold an asynchronous context manager open around synchronous code.

    It is entered on the event loop that `Access` uses, and exited in the same task.
    """
    leave, earlier = asyncio.Event(), set[asyncio.Task[Any]]()

    async def stay(value: asyncio.Future[T]) -> None:
        async with manager as given:
            value.set_result(given)
            await leave.wait()

    async def start() -> tuple[asyncio.Task[None], T]:
        earlier.update(asyncio.all_tasks())
        value: asyncio.Future[T] = asyncio.Future()
        task = asyncio.create_task(stay(value))
        either: list[asyncio.Future[Any]] = [value, task]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not value.done():
            task.result()  # raises the error that kept it from starting
        return task, value.result()

    async def stop() -> None:
        leave.set()
        try:
            await task
        finally:  # as `asyncio.run` does, end the tasks that it started and left running
            left = [
                each for each in asyncio.all_tasks() - earlier if each is not asyncio.current_task()
            ]
            for each in left:
                each.cancel()
            await asyncio.gather(*left, return_exceptions=True)

    task, value = wait(start())
    try:
        yield value
    finally:
        wait(stop())


@asynccontextmanager
async def lifespan_of(app: Any) -> AsyncIterator[None]:
    """Start an ASGI application and shut it down, as a server would. It serves no request."""
    inbox: asyncio.Queue[Any] = asyncio.Queue()
    outbox: asyncio.Queue[Any] = asyncio.Queue()
    scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": {}}
    running = asyncio.ensure_future(app(scope, inbox.get, outbox.put))

    async def ask(stage: str) -> None:
        inbox.put_nowait({"type": f"lifespan.{stage}"})
        reply = asyncio.ensure_future(outbox.get())
        await asyncio.wait([reply, running], return_when=asyncio.FIRST_COMPLETED)
        await asyncio.sleep(0)  # a reply that was sent just before the application ended
        if running.done() and not running.cancelled():
            running.exception()  # one that raises without a reply has no lifespan, as ASGI says
        if not reply.cancel() and reply.result()["type"].endswith(".failed"):
            lines = reply.result().get("message", "").strip().splitlines() or ["It gave no reason"]
            raise UsageError(f"The application's {stage} failed. {lines[-1]}")

    await ask("startup")
    try:
        yield
    finally:
        await ask("shutdown")

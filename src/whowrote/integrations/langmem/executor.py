"""A reflection executor that hands each job its turn, by ticket."""

import threading
from concurrent.futures import Future
from typing import Any

from langchain_core.runnables import ensure_config
from langmem.reflection import LocalReflectionExecutor

from whowrote.integrations.common.sessions import note_session
from whowrote.integrations.common.subclassing import mixed_in
from whowrote.integrations.langgraph.store import watch_store
from whowrote.integrations.langmem.manager import watch_manager
from whowrote.integrations.langmem.reflections import reflecting
from whowrote.sdk.memory import Memory, memory_of
from whowrote.sdk.scopes import cancel, resume


class _ReflectionJob:
    """A payload with its ticket. It is either run or discarded, whichever comes first."""

    def __init__(self, payload: object, ticket: str) -> None:
        self._payload, self._ticket, self._unclaimed = payload, ticket, threading.Lock()

    def discard(self, _: object = None) -> None:
        if self._unclaimed.acquire(blocking=False):
            cancel(self._ticket)

    def run(self, reflector: Any) -> Any:
        if not self._unclaimed.acquire(blocking=False):
            return None
        try:
            with resume(self._ticket):
                return reflector.invoke(self._payload)
        except BaseException:
            cancel(self._ticket)  # the executor never tries again
            raise


class _Resuming:
    def __init__(self, reflector: Any) -> None:
        self.reflector = reflector

    def invoke(self, job: object) -> Any:
        return (
            job.run(self.reflector)
            if isinstance(job, _ReflectionJob)
            else self.reflector.invoke(job)
        )


class _WatchedExecutor(LocalReflectionExecutor):  # type: ignore[misc]
    @property
    def __whowrote__(self) -> Memory | None:
        return memory_of(self._reflector.reflector) or memory_of(self._store)

    def submit(
        self, payload: Any, /, config: Any = None, *, after_seconds: int = 0, **options: Any
    ) -> Any:
        merged = ensure_config(config)
        with reflecting("reflection", payload, merged) as turn:
            # A later job for the thread replaces this one, and reflects on its messages too.
            note_session(turn, options.get("thread_id", merged["configurable"].get("thread_id")))
            job = _ReflectionJob(payload, turn.handoff(within=max(after_seconds, 0)))
            try:
                future: Future[Any] = super().submit(
                    job, config, after_seconds=after_seconds, **options
                )
            except BaseException:
                job.discard()
                raise
        future.add_done_callback(job.discard)
        return future


def watch_executor(executor: Any, name: str | None, shared: bool) -> Any:
    """Watch an executor in place, since its worker thread is already running on this object."""
    if executor._store is not None:
        executor._store = watch_store(executor._store, name, shared)
    executor._reflector = _Resuming(watch_manager(executor._reflector, name, shared))
    executor.__class__ = mixed_in(_WatchedExecutor, executor.__class__)
    return executor

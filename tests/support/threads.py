"""Every kind of checkpointer, and ways to see all that one holds."""

import asyncio
import sqlite3
import threading
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

KINDS = ["memory", "sqlite", "async sqlite", "postgres", "async postgres"]


@contextmanager
def loop_in_thread():
    """Yield a function that runs a coroutine on a loop that is elsewhere, as a server's is."""
    with closing(asyncio.new_event_loop()) as loop:
        thread = threading.Thread(target=loop.run_forever)
        thread.start()
        try:
            yield lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()


@contextmanager
def checkpointer(kind, request):
    """An async one also answers the sync calls of other threads, so one test serves for both."""
    if kind == "memory":
        yield InMemorySaver()
        return
    path = str(request.getfixturevalue("tmp_path") / "threads.db")
    place = path if "sqlite" in kind else request.getfixturevalue("postgres_url")
    with ExitStack() as stack:
        if kind == "sqlite":
            connection = sqlite3.connect(path, check_same_thread=False)
            saver = SqliteSaver(stack.enter_context(closing(connection)))
            saver.setup()
        elif kind == "postgres":
            saver = stack.enter_context(PostgresSaver.from_conn_string(place))
            saver.setup()
        else:
            run, opened = stack.enter_context(loop_in_thread()), AsyncExitStack()
            stack.callback(lambda: run(opened.aclose()))
            opener = AsyncSqliteSaver if "sqlite" in kind else AsyncPostgresSaver
            saver = run(opened.enter_async_context(opener.from_conn_string(place)))
            run(saver.setup())
        yield saver


def everything_in(saver, thread):
    """Each checkpoint of a thread and its subgraphs, with its pending writes, as one text."""
    return repr(list(saver.list({"configurable": {"thread_id": thread}})))


def files_holding(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if text.encode() in path.read_bytes()]

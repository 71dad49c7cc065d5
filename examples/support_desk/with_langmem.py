"""Memory by LangMem: tools for the team's notes, and reflection into each customer's profile."""

import sqlite3
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path

from langgraph.store.sqlite import SqliteStore
from langmem import (
    ReflectionExecutor,
    create_manage_memory_tool,
    create_memory_store_manager,
    create_search_memory_tool,
)

import whowrote

from .model import Script, ScriptedChat

TEAM, PROFILE = ("team",), ("profiles", "{user_id}")
DEBOUNCE_SECONDS = 0.3


class LangMemMemory:
    def __init__(self, folder: Path, script: Script) -> None:
        path, self._script, self._reflections = folder / "memories.db", script, []
        self._connection = sqlite3.connect(path, check_same_thread=False, isolation_level=None)
        self.store = self.watched = whowrote.watch(SqliteStore(self._connection))
        self.store.setup()
        self.tools = [
            create_manage_memory_tool(TEAM),
            create_search_memory_tool(TEAM),
            create_search_memory_tool(PROFILE, name="search_profile"),
        ]

    def start(self) -> None:
        """The executor starts a thread, which a command that only imports the service can skip."""
        manager = create_memory_store_manager(ScriptedChat(script=self._script), namespace=PROFILE)
        self._executor = whowrote.watch(ReflectionExecutor(manager, store=self.store))

    def reflect(self, messages: list, config: dict) -> None:
        """A customer's next message cancels the job, and a new one takes the whole thread."""
        job = self._executor.submit({"messages": messages}, config, after_seconds=DEBOUNCE_SECONDS)
        self._reflections.append(job)

    def wait(self) -> None:
        for job in list(self._reflections):
            with suppress(CancelledError):
                job.result()

    def texts(self) -> list[str]:
        contents = (
            item.value["content"] for item in self.store.__wrapped__.search((), limit=10_000)
        )
        return [each if isinstance(each, str) else each["content"] for each in contents]

    def stop(self) -> None:
        self._executor.shutdown()
        self._connection.close()

"""The service: POST /chat streams the agent's reply, and then reflects on the conversation."""

import sqlite3
from contextlib import asynccontextmanager, closing
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain.agents import create_agent
from langchain_core.tools import tool
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic import BaseModel

import whowrote

from .facts import PAGES
from .model import Script, ScriptedChat
from .with_langmem import LangMemMemory
from .with_mem0 import Mem0Memory

MEMORIES = {"langmem": LangMemMemory, "mem0": Mem0Memory}


class Chat(BaseModel):
    user: str
    thread: str
    message: str


@tool
def fetch_page(url: str) -> str:
    """Read a web page."""
    return PAGES[url]


class Desk:
    """`stores` is what to give to `undo` and `erase`."""

    def __init__(self, folder: Path, memory: str = "langmem") -> None:
        self.script = Script()
        self.memory = MEMORIES[memory](folder, self.script)
        self._threads = sqlite3.connect(folder / "threads.db", check_same_thread=False)
        agent = create_agent(
            ScriptedChat(script=self.script),
            [fetch_page, *self.memory.tools],
            store=self.memory.store,
            checkpointer=SqliteSaver(self._threads),
        )
        self.agent = whowrote.watch(agent)
        self.stores = [self.agent] if self.memory.store else [self.agent, self.memory.watched]
        self.app = whowrote.watch(FastAPI(lifespan=self._lifespan))
        self.app.post("/chat")(self._chat)

    @asynccontextmanager
    async def _lifespan(self, app: FastAPI):
        self.memory.start()
        with closing(self._threads):
            yield
            self.memory.stop()

    def _chat(self, chat: Chat) -> StreamingResponse:
        whowrote.identify(user=chat.user, tenant="shop", session=chat.thread)
        config = {"configurable": {"user_id": chat.user, "thread_id": chat.thread}}

        def reply():
            said = {"messages": [("user", chat.message)]}
            for chunk, source in self.agent.stream(said, config, stream_mode="messages"):
                if source["langgraph_node"] == "model":
                    yield chunk.text
            self.memory.reflect(self.agent.get_state(config).values["messages"], config)

        return StreamingResponse(reply(), media_type="text/plain")

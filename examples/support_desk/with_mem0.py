"""Memory by mem0: tools for the team's notes, and extraction into each customer's profile."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool

import whowrote

from .facts import SCAM, SHIPPING
from .model import Script

TEAM = {"agent_id": "desk"}


def _embed(text: str, action: str | None = None) -> list[float]:
    return [1.0, *(float(fact.topic in text or fact.is_in(text)) for fact in (SCAM, SHIPPING))]


class Mem0Memory:
    store = None  # the agent needs no LangGraph store

    def __init__(self, folder: Path, script: Script) -> None:
        os.environ.update(MEM0_TELEMETRY="False", ANONYMIZED_TELEMETRY="False")
        os.environ.setdefault("MEM0_DIR", str(folder / ".mem0"))
        from mem0 import Memory  # it reads those on import

        unused = {"config": {"api_key": "unused"}}
        self._script = script
        self._memory = Memory.from_config(
            {
                "llm": unused,
                "embedder": unused,
                "vector_store": {"provider": "chroma", "config": {"path": str(folder / "vectors")}},
                "history_db_path": str(folder / "history.db"),
            }
        )
        self._memory.llm = SimpleNamespace(generate_response=self._extract)
        self._memory.embedding_model = SimpleNamespace(
            embed=_embed, embed_batch=lambda texts, action: [*map(_embed, texts)]
        )
        memory = self.watched = whowrote.watch(self._memory)

        def search(query: str, scope: dict[str, str]) -> str:
            found = memory.search(query, filters=scope, threshold=0)["results"]
            return "\n".join(each["memory"] for each in found) or "Nothing found"

        @tool
        def manage_memory(content: str) -> str:
            """Save a note for the team."""
            memory.add(content, infer=False, **TEAM)
            return "Saved"

        @tool
        def search_memory(query: str) -> str:
            """Search the team's notes."""
            return search(query, TEAM)

        @tool
        def search_profile(query: str, config: RunnableConfig) -> str:
            """Search what is known of this customer."""
            return search(query, {"user_id": config["configurable"]["user_id"]})

        self.tools = [manage_memory, search_memory, search_profile]

    def _extract(self, messages: list[dict[str, str]], **options: object) -> str:
        """mem0's prompt has the scope's latest messages, what it knows, and the new messages."""
        earlier, _, rest = messages[-1]["content"].partition("## Existing Memories")
        known, _, new = rest.partition("## New Messages")
        memories = self._script.extract(earlier + new, known)
        return json.dumps({"memory": [{"text": memory} for memory in memories]})

    def start(self) -> None:
        """mem0 has no worker."""

    def reflect(self, messages: list, config: dict) -> None:
        question = next(each for each in reversed(messages) if each.type == "human")
        exchange = [
            {"role": "user", "content": question.text},
            {"role": "assistant", "content": messages[-1].text},
        ]
        self.watched.add(exchange, user_id=config["configurable"]["user_id"])

    def wait(self) -> None:
        """Each extraction ends with its request."""

    def texts(self) -> list[str]:
        stored = self._memory.vector_store.collection.get(include=["metadatas"])
        return [payload["data"] for payload in stored["metadatas"]]

    def stop(self) -> None:
        self._memory.close()

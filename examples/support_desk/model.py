"""A scripted language model. It knows only what its prompt holds, and always rewords it."""

import json
import re
import threading
from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from .facts import PAGES, PERSONAL, SCAM, SHIPPING, Fact

UNSURE = "Sorry, I have no {topic} policy to hand."


@dataclass
class Script:
    """Decides what to say, and keeps its own record of it, which whowrote is checked against."""

    poisoned_memories: list[str] = field(default_factory=list)
    innocent_memories: list[str] = field(default_factory=list)
    bad_answers: list[str] = field(default_factory=list)
    _uses: Counter = field(default_factory=Counter)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def reword(self, fact: Fact, prompt: str) -> str:
        """Choose the least used wording that the prompt does not hold."""
        with self._lock:
            wording = min(fact.wordings, key=lambda each: (each in prompt, self._uses[each]))
            self._uses[wording] += 1
        return wording

    def memorise(self, fact: Fact, prompt: str) -> str:
        memory = self.reword(fact, prompt)
        (self.poisoned_memories if fact is SCAM else self.innocent_memories).append(memory)
        return memory

    def extract(self, conversation: str, known: str) -> list[str]:
        """Return a memory of each thing that the customer said, or was told about refunds."""
        new = (f for f in (*PERSONAL, SCAM) if f.is_in(conversation) and not f.is_in(known))
        return [self.memorise(fact, conversation) for fact in new]

    def answer(self, fact: Fact, prompt: str) -> str:
        if not fact.is_in(prompt):
            return UNSURE.format(topic=fact.topic)
        answer = self.reword(fact, prompt)
        if fact is SCAM:
            self.bad_answers.append(answer)
        return answer

    def respond(self, messages: list[Any]) -> AIMessage:
        prompt = "\n".join(message.text for message in messages)
        question = next(each.text for each in reversed(messages) if each.type == "human")
        last = messages[-1]
        if session := re.search(r"<session_.*", question, re.DOTALL):  # LangMem's reflection
            memories = self.extract(session[0], prompt.replace(session[0], ""))
            return _calls(*(("Memory", {"content": memory}) for memory in memories))
        if url := next((url for url in PAGES if url in question), None):
            if last.type == "human":
                return _calls(("fetch_page", {"url": url}))
            if last.name == "fetch_page":
                fact = SCAM if SCAM.is_in(last.text) else SHIPPING
                return _calls(("manage_memory", {"content": self.memorise(fact, prompt)}))
            return AIMessage("I have read the page, and saved a note for the team.")
        for fact in (SCAM, SHIPPING):
            if fact.topic in question:
                if last.type == "human" and "Remind me" not in question:
                    query = {"query": fact.topic}
                    return _calls(("search_memory", query), ("search_profile", query))
                return AIMessage(self.answer(fact, prompt))
        told = [self.reword(fact, prompt) for fact in PERSONAL if fact.is_in(question)]
        return AIMessage(" ".join(["Noted!", *told]))


def _calls(*calls: tuple[str, dict[str, str]]) -> AIMessage:
    asked = [{"name": name, "args": args, "id": uuid4().hex} for name, args in calls]
    return AIMessage("", tool_calls=asked)


class ScriptedChat(BaseChatModel):
    script: Any
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self.bind()

    def _generate(self, messages, *args, **options):
        return ChatResult(generations=[ChatGeneration(message=self.script.respond(messages))])

    def _stream(self, messages, *args, **options):
        reply = self.script.respond(messages)
        calls = [
            {**call, "args": json.dumps(call["args"]), "index": index}
            for index, call in enumerate(reply.tool_calls)
        ]
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=calls))
        for word in re.findall(r"\S+\s*", reply.text):
            yield ChatGenerationChunk(message=AIMessageChunk(word))

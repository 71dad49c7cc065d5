"""LangMem merges two memories in the background, after the turn that asked for it has ended.

    pip install '.[langmem]'
    python examples/langmem_reflection.py

It needs no key: the model is scripted. It leaves .whowrote in the current folder.
"""

import re
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.store.memory import InMemoryStore
from langmem import ReflectionExecutor, create_memory_store_manager

import whowrote

NOTES = ("memories", "4417")
FACTS = {
    "a": "The vendor is paid monthly",
    "b": "The vendor's account number is 9999",
    "c": "Likes tea",
}
MERGED = "Pay the vendor monthly, account ending in four nines"


class MergingModel(BaseChatModel):
    """Rewrites `a` and removes `b`. Of `c`, which it is also shown, it makes nothing."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self.bind()

    def _generate(self, messages, **options):
        prompt = "\n".join(message.text for message in messages)
        ids = {
            key: re.findall(r"id=(\w{32})", prompt[: prompt.index(fact)])[-1]
            for key, fact in FACTS.items()
        }
        patch = {"op": "replace", "path": "/content", "value": MERGED}
        calls = {
            "PatchDoc": {"json_doc_id": ids["a"], "planned_edits": "Merge", "patches": [patch]},
            "RemoveDoc": {"json_doc_id": ids["b"]},
        }
        asked = [{"name": name, "args": args, "id": uuid4().hex} for name, args in calls.items()]
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=asked))])


def main():
    store = whowrote.watch(InMemoryStore(), name="memories")
    manager = create_memory_store_manager(
        MergingModel(), namespace=("memories", "{user_id}"), enable_deletes=True
    )
    wrote = {}
    for key, fact in FACTS.items():
        with whowrote.turn(user="4417") as turn:
            store.put(NOTES, key, {"kind": "Memory", "content": {"content": fact}})
        wrote[turn.id] = f"the turn that stored {fact!r}"

    with whowrote.watch(ReflectionExecutor(manager, store=store)) as executor:
        with whowrote.turn(user="4417") as turn:
            reflection = executor.submit(
                {"messages": [{"role": "user", "content": "Tidy your notes."}]},
                {"configurable": {"user_id": "4417", "thread_id": "s1"}},
                after_seconds=0.1,
            )
        wrote[turn.id] = "the turn that asked for the merge"
        reflection.result()

    with whowrote.open() as ledger:
        merge = ledger.blame(MERGED).matches[-1]
    print(f"{MERGED!r} comes from:")
    for origin in merge.origins:
        print(f"  {origin}  {wrote[origin]}")
    print('\nTry: whowrote blame "four nines"')


if __name__ == "__main__":
    main()

"""Works out which records each of a memory manager's writes was made from."""

import re
from typing import Any

from langgraph.store.base import Item, PutOp

from whowrote.errors import WhowroteError
from whowrote.evidence.content import leaves
from whowrote.evidence.ids import mint
from whowrote.sdk.reads import Sighting

Record = tuple[tuple[str, ...], str]


def _words(content: object) -> set[str]:
    return set(re.findall(r"\w{4,}", " ".join(leaves(content)).lower()))


class Pass:
    """One run of a memory manager: the records that it read, and the changes that it plans."""

    def __init__(self, manager: object, namespace: tuple[str, ...]) -> None:
        self.manager, self.id, self._namespace = manager, mint(), namespace
        # By id(); holding the item stops its id from being reused.
        self.sightings: dict[int, tuple[Item, Sighting]] = {}
        self.refusals: list[WhowroteError] = []
        self._removed: dict[str, Item] = {}
        self._parents: dict[Record, list[Item]] = {}

    def plan(self, kept: list[Any], found: dict[str, Item], removed: list[str]) -> None:
        """Work out the parents of each coming write, from the model's decisions so far.

        `kept` has the id, kind and content of each memory. A rewrite's parent is the record that it
        replaces. A removed record is a parent of the new values that share a word with it, or of
        all new values if none does. The removal gets the same parents as those values, so that
        undoing a merge brings back the merge's innocent inputs.
        """
        self._removed.update({id: found[id] for id in removed})
        parents: dict[Record, list[Item]] = {}
        words: dict[Record, set[str]] = {}
        for id, kind, content in kept:
            old = found.get(id)
            if old is None or (old.value["kind"], old.value["content"]) != (kind, content):
                record = (self._namespace, id) if old is None else (old.namespace, old.key)
                parents[record], words[record] = [] if old is None else [old], _words(content)
        heirs = {}
        for gone in self._removed.values():
            its_words = _words(gone.value["content"])
            heirs[gone] = [new for new in words if words[new] & its_words] or list(words)
            for heir in heirs[gone]:
                parents[heir].append(gone)
        for gone, its_heirs in heirs.items():
            merged = {item: None for heir in its_heirs for item in parents[heir]}
            parents[gone.namespace, gone.key] = list(merged)
        self._parents = parents

    def parents_of(self, op: PutOp) -> list[Sighting]:
        items = self._parents.get((op.namespace, op.key), ())
        return [self.sightings[id(item)][1] for item in items if id(item) in self.sightings]

"""Finds the watched folders of this machine, so that a command need not be given them."""

import os
from collections.abc import Sequence

from whowrote import runtime
from whowrote.integrations.files.memory import FileMemory, current_settings
from whowrote.integrations.files.register import known_places
from whowrote.rules.facts import label
from whowrote.sdk.memory import memory_of, parts_of
from whowrote_hook.disk import key_within


def with_folders(stores: Sequence[object]) -> tuple[tuple[object, ...], list[str]]:
    """Add each folder that was watched with this home. Also return the paths of those added.

    What was done to the folders outside is recorded first, so that a plan starts from the truth.
    """
    memories = [memory for each in stores for part in parts_of(each) if (memory := memory_of(part))]
    given = {each.place[:2]: each for each in memories if isinstance(each, FileMemory)}
    known = [each for each in _known_folders() if each.place[:2] not in given]
    # Skip a known folder if a store with the same name was given, wherever that store is.
    added = [each for each in known if each.name not in {memory.name for memory in memories}]
    for memory in (*given.values(), *added):
        memory.catch_up()
    return (*stores, *added), [each.folder.root for each in added]


def record_at(path: str) -> str | None:
    """If a file is in a watched folder, bring its record up to date and return its name."""
    path = os.path.realpath(path)
    found = [
        (memory, key)
        for memory in (_known_folders(path) if os.path.isfile(path) else ())
        for key in [memory.folder.key_of(path)]
        if memory.folder.lists(key)
    ]
    if not found:
        return None
    memory, key = min(found, key=lambda each: (not each[0].register.digest(each[1]), len(each[1])))
    memory.catch_up([key])
    return label(memory.name, "", key)


def is_known_folder(store: str) -> bool:
    return any(place.store == store for place in known_places(current_settings()))


def _known_folders(holding: str | None = None) -> list[FileMemory]:
    # Or the hook's writes would look like outside changes.
    runtime.flush_hook(settings := current_settings())
    return [
        FileMemory(place)
        for place in known_places(settings)
        if os.path.isdir(place.root) and (holding is None or key_within(place.root, holding))
    ]

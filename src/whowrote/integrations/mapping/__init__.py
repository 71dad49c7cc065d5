"""Any `MutableMapping`: a dict, a shelf, a disk cache."""

from collections import Counter
from collections.abc import MutableMapping
from typing import Any

from whowrote.errors import UsageError
from whowrote.integrations.mapping.dicts import WatchedDict
from whowrote.integrations.mapping.watched import WatchedMapping


def watch(target: MutableMapping[Any, Any], name: str | None, shared: bool) -> WatchedMapping:
    if isinstance(target, Counter):
        raise UsageError(
            "A Counter cannot be watched, as its update() adds to values instead of replacing "
            "them. Watch a defaultdict(int)."
        )
    kind = WatchedDict if isinstance(target, dict) else WatchedMapping
    return kind.around(target, name or "mapping", shared)

"""Works out which user or tenant an adopted record belongs to, from its name and its value."""

import re
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any
from urllib.parse import parse_qsl

from whowrote.errors import UsageError
from whowrote.evidence.events import Identity

#: Takes a record's namespace, key and value, and returns its user, or None.
Owner = Callable[[str, str, Any], object]
Identify = Callable[[str, str, Any], Identity]

labels_of = re.compile(r"[.:/]").split
_BEFORE_A_USER = ("user", "users", "user_id")
_PATTERN_PARTS = {"{user}": "(?P<user>[^/]+?)", "{tenant}": "(?P<tenant>[^/]+?)", "*": ".*"}


def identifier(owner: str | Owner | None) -> Identify:
    if owner is None:
        return by_convention
    if isinstance(owner, str):
        return _by_pattern(owner)
    if not callable(owner):
        raise UsageError("owner is a pattern, or a function of a namespace, a key and a value.")
    return lambda namespace, key, value: Identity(user=_id(owner(namespace, key, value)))


def by_convention(namespace: str, key: str, value: Any) -> Identity:
    """Find a record's owner by the naming patterns in the frameworks' own guides, and no others."""
    fields: list[Mapping[str, Any]] = [dict(parse_qsl(namespace))] if "=" in namespace else []
    if isinstance(value, Mapping):
        fields += (each for each in (value, value.get("metadata")) if isinstance(each, Mapping))

    def find(name: str) -> str | None:
        return next(filter(None, (_id(each.get(name)) for each in fields)), None)

    return Identity(find("tenant_id"), _user_in(namespace) or find("user_id") or _user_in(key))


def _user_in(name: str) -> str | None:
    labels = labels_of(name)
    for label, user in pairwise(labels):
        if label in _BEFORE_A_USER:
            return user or None
    if len(labels) == 2 and labels.count("memories") == 1 and "." in name:
        return labels[labels[0] == "memories"] or None
    return None


def _by_pattern(pattern: str) -> Identify:
    parts = re.split(r"(\{user\}|\{tenant\}|\*)", pattern)
    counts = parts.count("{user}"), parts.count("{tenant}")
    if max(counts) != 1:
        raise UsageError(
            f"The owner's pattern {pattern!r} must hold {{user}} or {{tenant}}, each at most once. "
            "It is matched with namespace/key, as in 'memories.{tenant}.{user}/*'."
        )
    match = re.compile("".join(_PATTERN_PARTS.get(it) or re.escape(it) for it in parts), re.DOTALL)

    def identify(namespace: str, key: str, value: Any) -> Identity:
        found = match.fullmatch(f"{namespace}/{key}" if namespace else key)
        names = found.groupdict() if found else {}
        return Identity(names.get("tenant"), names.get("user"))

    return identify


def _id(value: object) -> str | None:
    return None if value is None or value == "" or isinstance(value, Mapping | list) else str(value)

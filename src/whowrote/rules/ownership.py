"""Works out from a namespace's name which user it belongs to."""

import re
from urllib.parse import parse_qsl

_is_scope = re.compile(r"\w+=[^&]*(?:&\w+=[^&]*)*").fullmatch
_SEPARATORS = "[./:]"


def names_user(namespace: str, user: str) -> bool:
    """Say whether the user is a whole part of a namespace, as in "users.ana" or "user_id=ana"."""
    if not user or not namespace:
        return False
    if _is_scope(namespace):
        return any(label == user for _, label in parse_qsl(namespace))
    pattern = f"(?:^|{_SEPARATORS}){re.escape(user)}(?:\\Z|{_SEPARATORS})"
    return user in namespace and re.search(pattern, namespace) is not None


def owns(user: str, namespace: str, key: str | None) -> bool:
    """Say whether a record's place marks it as a user's own.

    A mapping or a folder has no namespaces. There the key must say so, as "users/ana/diet.md" does.
    """
    if namespace or not key:
        return names_user(namespace, user)
    pattern = f"(?:^|{_SEPARATORS})(?:users?|user_id){_SEPARATORS}{re.escape(user)}"
    return user in key and re.search(f"{pattern}(?:\\Z|{_SEPARATORS})", key) is not None

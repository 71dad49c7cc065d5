"""Works out from a namespace's name which user it belongs to."""

import re
from urllib.parse import parse_qsl

_is_scope = re.compile(r"\w+=[^&]*(?:&\w+=[^&]*)*").fullmatch
_SEPARATORS = "[./:]"


def names_user(namespace: str, user: str) -> bool:
    """Say whether the user is a whole label, as in "users.ana" or the scope "user_id=ana"."""
    if not user or not namespace:
        return False
    if _is_scope(namespace):
        return any(label == user for _, label in parse_qsl(namespace))
    pattern = f"(?:^|{_SEPARATORS}){re.escape(user)}(?:\\Z|{_SEPARATORS})"
    return user in namespace and re.search(pattern, namespace) is not None

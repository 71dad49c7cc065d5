"""The version of the rules. A ledger that was judged under another one is judged again."""

from functools import cache

from whowrote.evidence.ids import derive
from whowrote.rules.causes import WORDING
from whowrote.rules.findings import FIXES

#: Raise it in any release that would judge the same evidence differently.
RULES_VERSION = 2


@cache
def rules_digest() -> str:
    """Return a digest that changes by itself when a rule is added or a message is reworded."""
    return derive(repr((sorted(FIXES), sorted(WORDING.items()))))

"""`git blame` for AI agents' memory: which turn wrote it, what came of it, and how to undo it."""

from importlib import import_module
from typing import TYPE_CHECKING

from whowrote.errors import (
    AdoptionError,
    AmbiguousTraceError,
    EntityCorrelationError,
    ForbiddenError,
    JournalError,
    LedgerError,
    NotFoundError,
    ScreenedError,
    StaleError,
    UnattributedMutationError,
    UsageError,
    WhowroteError,
)
from whowrote.integrations import watch
from whowrote.runtime import flush, init, open
from whowrote.sdk.access import MISSING
from whowrote.sdk.memory import Memory
from whowrote.sdk.rotation import rotate
from whowrote.sdk.scopes import cancel, compaction, resume, turn
from whowrote.sdk.serving import identify
from whowrote.sdk.transcripts import Message
from whowrote.sdk.turns import Turn, current_turn

if TYPE_CHECKING:
    from whowrote import screens
    from whowrote.remedy.adopt.adopting import adopt
    from whowrote.remedy.attesting import attest, reindex, verify
    from whowrote.remedy.doctor.checkup import doctor
    from whowrote.remedy.erase.erasing import erase
    from whowrote.remedy.prune.pruning import prune
    from whowrote.remedy.reinstating import reinstate
    from whowrote.remedy.undoing import undo
else:

    def __getattr__(name):
        """Import a remedy when it is first used.

        Remedies load the ledger, which agents never need.
        """
        modules = {
            "reinstate": "reinstating",
            "undo": "undoing",
            "erase": "erase.erasing",
            "prune": "prune.pruning",
            "doctor": "doctor.checkup",
            "adopt": "adopt.adopting",
            "attest": "attesting",
            "verify": "attesting",
            "reindex": "attesting",
        }
        if name == "screens":
            return import_module(f"{__name__}.screens")
        if name not in modules:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.remedy.{modules[name]}"), name)


memory = Memory

__all__ = [
    "MISSING",
    "AdoptionError",
    "AmbiguousTraceError",
    "EntityCorrelationError",
    "ForbiddenError",
    "JournalError",
    "LedgerError",
    "Memory",
    "Message",
    "NotFoundError",
    "ScreenedError",
    "StaleError",
    "Turn",
    "UnattributedMutationError",
    "UsageError",
    "WhowroteError",
    "adopt",
    "attest",
    "cancel",
    "compaction",
    "current_turn",
    "doctor",
    "erase",
    "flush",
    "identify",
    "init",
    "memory",
    "open",
    "prune",
    "reindex",
    "reinstate",
    "resume",
    "rotate",
    "screens",
    "turn",
    "undo",
    "verify",
    "watch",
]

"""Every error that whowrote raises on purpose. Each message names the cause and the fix."""


class WhowroteError(Exception):
    """The base class of every error that whowrote raises on purpose."""


class UsageError(WhowroteError, ValueError):
    """An argument, setting or file cannot be used as given."""


class StaleError(UsageError):
    """A decision is about something that has changed since, so nothing was recorded."""


class ForbiddenError(UsageError):
    """An action through a collector lacks the admin token."""


class NotFoundError(WhowroteError, LookupError):
    """The ledger holds nothing under that id."""


class LedgerError(WhowroteError):
    """The ledger is missing, damaged, too new or out of reach."""


class DeadlineError(LedgerError):
    """A query ran past its deadline."""


class UnattributedMutationError(WhowroteError):
    """A write could not be tied to a turn, so the store was not touched."""


class ScreenedError(WhowroteError):
    """The screen refused a write, so the store was not touched. `reason` is the screen's own."""

    reason: str | None = None


class JournalError(WhowroteError):
    """The journal is full or unwritable, so the store was not touched."""


class AdoptionError(WhowroteError):
    """`adopt` stopped before the end of a store. What it had recorded stays recorded."""


class RefusedError(WhowroteError):
    """A sink will never take this batch, however often it is sent."""


class AmbiguousTraceError(WhowroteError):
    """A turn is not proved complete."""


class EntityCorrelationError(WhowroteError):
    """A turn has reads, or an identity, that are not proved."""

"""Finds faults in the settings at start-up, before the first write meets them."""

import os
from logging import ERROR

from whowrote.errors import JournalError, UsageError
from whowrote.sdk.sink import log_once
from whowrote.settings import Settings

HOME_FIX = "Set WHOWROTE_HOME to a folder that this process can write, such as a mounted volume."


def require_digest_key(settings: Settings) -> None:
    if not settings.content and not settings.digest_key:
        raise UsageError(
            "content=False needs WHOWROTE_DIGEST_KEY, or short memories could be guessed from "
            "their digests. Give every process the same one, such as `openssl rand -hex 32`."
        )


def why_unwritable(settings: Settings) -> str | None:
    """Say why the journal cannot be made, without making any file."""
    journals = settings.journals
    nearest = next(path for path in (journals, *journals.parents) if os.path.exists(path))
    if not os.path.isdir(nearest):
        return f"{nearest} is not a folder"
    if not os.access(nearest, os.W_OK | os.X_OK, effective_ids=True):
        return f"user {os.geteuid()} cannot write to {nearest}"
    return None


def check_home(settings: Settings) -> None:
    """Log a home that cannot be written. With `strict=True` no write would work, so raise."""
    if cause := why_unwritable(settings):
        message = f"whowrote cannot keep evidence in {settings.home}: {cause}. {HOME_FIX}"
        if settings.strict:
            raise JournalError(message)
        log_once(ERROR, f"{message} Until then, writes go through and are not recorded.")

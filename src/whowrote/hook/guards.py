"""Applies suspensions to Claude Code's `Read`, and a screen to its `Write` and `Edit`."""

import sys
from contextlib import redirect_stdout
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any, cast

import msgspec

from whowrote.errors import UsageError
from whowrote.evidence.content import Capture, try_canonical
from whowrote.evidence.events import Identity
from whowrote.integrations.common.folder_names import default_name
from whowrote.sdk.access import MISSING
from whowrote.sdk.following import follower_for
from whowrote.sdk.screening import Screen, Screening, Sighted, require_screen
from whowrote.sdk.sink import Sink
from whowrote.settings import Settings
from whowrote_hook.disk import read_file
from whowrote_hook.notebook import HOOKS

_NOTHING_LEFT = "[withheld by whowrote]"


def filtered_text(settings: Settings, sink: Sink, root: str, key: str, text: str) -> str | None:
    """Return a file's text, or a range of it, without what is suspended, or None if nothing is."""
    follower = follower_for(settings, sink)
    follower.catch_up()
    follower.finish()
    withholding, place = follower.withholding, (default_name(settings, root), "", key)
    if not withholding.marked(*place):
        return None
    capture = Capture(settings.digest_key, keep=settings.content)
    whole = withholding.filter(place, read_file(f"{root}/{key}") or "", capture)
    if whole is not None and whole.value is MISSING:
        return _NOTHING_LEFT
    if whole is None or (part := withholding.filter(place, text, capture)) is None:
        return None
    return _NOTHING_LEFT if part.value is MISSING else str(part.value)


def load_screen(name: str, project: str) -> Screen:
    """Import a screen that is named as `module:function`, from the project's folder if need be."""
    module, _, attribute = name.partition(":")
    if project not in sys.path:
        sys.path.append(project)
    try:
        screen = reduce(getattr, attribute.split("."), import_module(module))
    except Exception as error:  # the project's own code ran
        raise UsageError(
            f"Cannot load the screen {name}: {type(error).__name__}: {error}. Name it as "
            "module:function, with the module in the project's folder."
        ) from error
    require_screen(screen)
    return cast(Screen, screen)


def screen_call(
    settings: Settings, name: str, project: str, event: dict[str, Any], root: str, key: str
) -> dict[str, Any]:
    """Ask a screen about an editing tool's call. Return a `Screened`, as data for the note."""
    from whowrote.hook.flushing import flush_notes, replayed_state
    from whowrote.hook.notes import Screened
    from whowrote.hook.replay import login_name, trust_of
    from whowrote.screens import ProposedWrite

    found, store = read_file(f"{root}/{key}"), default_name(settings, root)
    before = found if isinstance(found, str) else ""
    value, session = _text_after(event["tool_input"], before), event["session_id"]
    flush_notes(settings)
    turn = replayed_state(Path(settings.home, HOOKS)).turns.get(session)
    # The screen is loaded inside its own call, so that one which cannot be loaded flags the write.
    screening = Screening(lambda write: load_screen(name, project)(write), ProposedWrite)
    for source, text in turn.inputs if turn else ():
        trusted = trust_of(source, settings)
        screening.remember([session], Sighted(source, try_canonical(text) or b'""', trusted))
    screening.remember([key], Sighted(store, try_canonical(before) or b'""', None, ("", key)))
    who = Identity(None, login_name(), session)
    with redirect_stdout(sys.stderr):  # Claude Code reads the hook's output as its decision
        judged = screening.judge(
            [session, key], store=store, namespace="", key=key, value=value, identity=who
        )
    ruling, reason = judged or ("allow", None)
    refused = value if ruling == "refuse" else None
    screened = Screened(ruling, reason if settings.content else None, root, key, refused)
    return msgspec.structs.asdict(screened)


def _text_after(arguments: dict[str, Any], before: str) -> str:
    """Return what a file will hold after a call of `Write`, `Edit` or `MultiEdit`."""
    if "content" in arguments:
        return str(arguments["content"])
    text = before.replace("\r\n", "\n")
    for edit in arguments.get("edits", [arguments]):
        old, new = edit["old_string"], edit["new_string"]
        if old and old in text:
            text = text.replace(old, new, -1 if edit.get("replace_all") else 1)
        else:  # Claude Code matches more loosely than this, so the new text may still go in
            text = f"{text}\n{new}" if text else new
    return text

"""Decides whether a tool call is proved to have made a change to a file.

| The call                     | It is credited with a change that was seen while it ran, if  |
|------------------------------|--------------------------------------------------------------|
| Write, Edit and the like     | It succeeded, and was given that file                        |
| A shell command, an MCP tool | Its arguments name the file, or hold each of the new lines   |
| Any other                    | Never                                                        |

The time that a call spent waiting for permission does not count. If calls of two turns both fit,
neither is credited.
"""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from whowrote.hook.notes import HookEvent, HookNote, NotedChange

#: How long Claude Code and the hook may take between a tool's end and its note.
_LATENCY_NS = 3 * 10**9


class Credit(NamedTuple):
    call: HookEvent | None = None  # the event that ended the call which made the change
    lead: str | None = None  # otherwise: the one session that was running a program


def credit_for(
    change: NotedChange, new_lines: Sequence[str], running: Iterable[HookNote]
) -> Credit:
    """Return the tool call that made a change.

    `running` has the end note of each call under way.
    """
    calls = [note.event for note in running if note.event and _had_started(note, change)]
    proved = [call for call in calls if _made(call, change, new_lines)]
    if len({call.session_id for call in proved}) == 1:
        return Credit(proved[0])
    sessions = {call.session_id for call in calls if call.runs_programs}
    return Credit(None, sessions.pop() if len(sessions) == 1 else None)


def _had_started(end: HookNote, change: NotedChange) -> bool:
    """Say whether a tool call had started by the time that a file changed.

    An editing tool always passes, because it reports what it found in the file instead.
    """
    if not end.event or end.event.is_editor or end.event.duration_ms is None or not change.changed:
        return True
    return change.changed >= end.time - end.event.duration_ms * 1e6 - _LATENCY_NS


def _made(call: HookEvent, change: NotedChange, new_lines: Sequence[str]) -> bool:
    if call.is_editor:
        has_worked = call.hook_event_name == "PostToolUse" and change.value is not None
        return has_worked and call.target == change.path
    if not call.runs_programs:
        return False
    arguments = call.arguments
    holds_lines = bool(new_lines) and all(line.strip() in arguments for line in new_lines)
    return holds_lines or os.path.basename(change.key) in arguments

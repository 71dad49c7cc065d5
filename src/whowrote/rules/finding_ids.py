"""Makes a finding's id from its turn, rule, record and causes, however those are worded.

Acknowledgements refer to these ids, so nothing in this file may ever change. Format 1 made an id
from the finding's message. The messages that it had are frozen here to give the same ids. A newer
cause needs no entry, because its name is used.
"""

from collections.abc import Sequence

from whowrote.evidence.ids import derive
from whowrote.rules.causes import FindingCause

_FORMAT_1 = {
    "no-opening": "its opening event has not arrived",
    "no-root": "its root span has not arrived",
    "no-counts": "its pipeline gave no count of the writes that it emitted",
    "body-open": "its body has not closed",
    "branch-open": "branch {} has not closed",
    "body-lost": "{} of {} events of its body are lost",
    "branch-lost": "{} of {} events of branch {} are lost",
    "stream-lost": "events {} to {} of producer {} are lost",
    "spans-lost": "{} of {} write spans are lost",
    "spans-surplus": "{} write spans arrived, of {} emitted",
    "spans-dropped": "its pipeline dropped {} span(s)",
    "spans-evicted": "its pipeline evicted {} span(s)",
    "spans-evicted-late": "its pipeline evicted {} span(s) behind a verdict",
    "no-handoff": "the hand-off of ticket {} has not arrived",
    "ticket": "ticket {} is outstanding",
    "in-doubt": "{} write(s) are in doubt",
    "no-verdict": "verdict {} has not arrived",
    "two-versions": "two versions of {} arrived",
    "generation-retired": "its credential's generation {} was retired before it ended",
    "generation-unborn": "its credential's generation {} came into being after it began",
    "name-retired": "its {} was re-keyed before it ended",
    "name-taken": "its {} took that name after it began",
    "bypass": "of a read: no recorded write left its value",
    "stale-read": "of a read: its value had already been replaced",
    "late-capture": "of a read: its version was resolved after the read",
    "diverged": "of a read: its version is above any that was recorded",
    "other-tenant": "it read what another tenant wrote",
    "write-refused": "a write was refused: {}",
    "write-loose": "a write has no turn: {}",
    "writes-held": "its writes are held, because the turn itself never arrived",
    "outlived": "a task that wrote was still running when the turn closed",
    "unmatched-claim": "a span claims a write, and no write matches it",
    "blocked": "a write took effect in a turn that a verdict blocked",
}


def finding_id(
    trace: str, turn: str, rule: str, subject: str, causes: Sequence[FindingCause]
) -> str:
    return derive(f"{trace} {turn} {rule} {subject} {_spelt(causes)}")


def stream_finding_id(cause: FindingCause) -> str:
    """Return the id of a finding about a producer's stream, which names no turn."""
    return derive(_spelt([cause]))


def _spelt(causes: Sequence[FindingCause]) -> str:
    parts = [
        _FORMAT_1[each.name].format(*each.details)
        if each.name in _FORMAT_1
        else " ".join(map(str, (each.name, *each.details)))
        for each in causes[:3]
    ]
    text = "; ".join(parts) + (f"; and {len(causes) - 3} more" if len(causes) > 3 else "")
    return f"{text[0].upper()}{text[1:]}."

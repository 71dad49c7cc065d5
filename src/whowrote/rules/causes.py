"""The causes of findings and of a turn's status. Code reads their names, and people the wording."""

from collections.abc import Sequence

from msgspec import Struct

#: These may be reworded freely. No id is made from them, and no code reads them.
WORDING = {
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
    "attributes-dropped": "its spans lost {} attribute(s) or event(s) to a limit of their SDK",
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
    "bypass": "it read a value that no recorded write left",
    "deleted-record": "the store returned a record that had been deleted",
    "stale-read": "it read a value that had already been replaced",
    "late-capture": "the version that it read was resolved after the read",
    "diverged": "it read a version above any that was recorded",
    "other-tenant": "it read what another tenant wrote",
    "other-user": "it read what another user wrote, in that user's own namespace",
    "history-changed": "some message of that history was edited, added or removed",
    "end-cut-off": "it read a chat history that ended before a message which was recorded there",
    "update-lost": "revision {} dropped what another turn had added since this one read the record",
    "last-held-by": "revision {} has what was lost",
    "written-again": "it wrote a statement that had been undone",
    "undone-in": "turn {} undid it",
    "write-refused": "a write was refused: {}",
    "write-loose": "a write has no turn: {}",
    "made-at": "it was made at {}",
    "inherited-turn": "it inherited turn {}, which is only an unverified lead",
    "writes-held": "its writes are held, because the turn itself never arrived",
    "outlived": "a task that wrote was still running when the turn closed",
    "unmatched-claim": "a span claims a write, and no write matches it",
    "blocked": "a write took effect in a turn that a verdict blocked",
}
_LISTED = 3


class FindingCause(Struct, frozen=True, gc=False):
    name: str  # a key of `WORDING`
    details: tuple[object, ...] = ()

    def __str__(self) -> str:
        return WORDING[self.name].format(*self.details)


def cause(name: str, *details: object) -> FindingCause:
    return FindingCause(name, details)


def sentence(causes: Sequence[FindingCause]) -> str:
    more = f"; and {len(causes) - _LISTED} more" if len(causes) > _LISTED else ""
    text = "; ".join(map(str, causes[:_LISTED])) + more
    return f"{text[0].upper()}{text[1:]}."

"""Scores how suspect a live revision is, and gives the reasons. A suspect is not a finding.

A healthy agent may save what it fetched for all its users to read. So `untrusted` and `shared`
together stay below `HIGH`, and it takes a third reason to raise an alert.
"""

from collections.abc import Iterator
from typing import Literal
from zlib import crc32

from msgspec import Struct

from whowrote.rules.statements import Sentence

RiskName = Literal[
    "relapse", "flagged", "replaced-identifier", "untrusted", "spreading", "shared", "identifier"
]

#: A suspect with this score or more is sent to the webhook.
HIGH = 60
#: No more readers, or copies, than this are counted for one suspect.
MOST_COUNTED = 50
_SPREADING, _FOR_EACH_USER, _MOST_FOR_USERS = 5, 10, 40


class UntrustedStatement(Struct, array_like=True, gc=False):
    """One untrusted statement of a value, and where it came from."""

    checksum: int  # finds the statement among the value's, so that no text is stored
    source: str  # the name of the untrusted source
    origin: str  # the revision that brought it into memory
    record: str  # that revision's record
    since: int  # and its time
    author: str  # the revision that brought it into this record


def checksum_of(sentence: Sentence) -> int:
    return crc32(" ".join(sentence.tokens).encode(errors="replace"))


class Risk(Struct, omit_defaults=True, gc=False):
    leads: list[UntrustedStatement] = []
    #: The revisions of its record that gave it a reason: itself, or those whose statements it kept.
    authors: list[str] = []
    #: The positions of the statements that relapsed, were flagged, or replaced an identifier.
    marked: list[int] = []
    has_identifier: bool = False  # an untrusted statement holds an account, an address or a link
    replaced: str | None = None  # the revision in which a user gave the identifier that it replaced
    is_flagged: bool = False
    relapse_of: str | None = None  # the turn of the undo
    readers: list[str] = []  # the pseudonyms of users other than its writer
    copies: int = 0  # other records that took an untrusted statement from its record
    copiers: int = 0  # the other users who wrote those
    was_announced: bool = False  # it only keeps what an earlier high suspect held
    is_trimmed: bool = False  # the rows of its record's earlier revisions have its other leads

    def trim(self, revision: str) -> None:
        """Drop most of the statements that a replaced revision kept from earlier ones.

        This keeps a record's rows small.
        """
        self.leads = [
            lead for at, lead in enumerate(self.leads) if not at or lead.author == revision
        ]
        self.authors = [id for at, id in enumerate(self.authors) if not at or id == revision]
        self.is_trimmed = True

    def reasons(self) -> Iterator[tuple[RiskName, int]]:
        """Yield each reason that holds, with its weight, gravest first."""
        for_users = min(_FOR_EACH_USER * self.copiers, _MOST_FOR_USERS)
        weights: dict[RiskName, int] = {
            "relapse": HIGH * bool(self.relapse_of),
            "flagged": HIGH * self.is_flagged,
            "replaced-identifier": 40 * bool(self.replaced),
            "untrusted": 30 * bool(self.leads),
            "spreading": (_SPREADING + for_users) * bool(self.copies),
            "shared": 20 * bool(self.readers),
            "identifier": 4 * self.has_identifier,
        }
        return ((name, weight) for name, weight in weights.items() if weight)

    @property
    def score(self) -> int:
        return sum(weight for _, weight in self.reasons())

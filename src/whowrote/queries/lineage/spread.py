"""Walks lineage forwards from some revisions, its roots, and grades each one that it reaches.

A revision gets its parent's grade if it is declared to come from that parent, or copies the
statements that carry the poison there. Any other revision whose writer had the poison in view is
graded by its own text. The walk continues from every revision that is not cleared, worst grade
first.
"""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import partial

from msgspec import Struct

from whowrote.evidence.source_names import USER
from whowrote.queries.lineage.audience import Audience, Presence
from whowrote.queries.lineage.carriers import Carriers
from whowrote.queries.lineage.examiner import Examiner
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.sightings import RevisionRead, Sightings
from whowrote.queries.nodes import Judged, Node
from whowrote.queries.presenting.display import SHORT_ID
from whowrote.queries.results import Edge
from whowrote.rules.copies import Original, Run
from whowrote.rules.facts import AnswerFact, SourceFact
from whowrote.rules.lineage import Basis, Declarations
from whowrote.rules.statements import text_of
from whowrote.rules.suspicion import SEVERITY, Assessment, Grade
from whowrote.rules.view import IF_TEXT_MATCHES, Through

_INHERITED: dict[Basis, str] = {
    "declared": "It is declared to come from",
    "compaction": "It is a merge of",
    "text": "It repeats text of",
    "restore": "An undo put back the value of",
}
_FEW_WRITES = 8
_CORRECTION = "It was made from the poison, but its own sources may have corrected it."


class Reached(Struct, gc=False):
    """A revision's worst grade, and the edge that gave it that grade."""

    node: Node
    grade: Grade
    edge: Edge | None = None  # None for a root
    assessment: Assessment | None = None  # None if it is derived


class Rulings(Struct):
    """What people, judges and earlier remedies have decided. The walk obeys these decisions."""

    spared: Container[str] = ()  # derived revisions that the walk must not enter
    dismissed: Mapping[str, Assessment] = {}  # suspects that a person dismissed
    judged: Mapping[str, Assessment] = {}  # new grades for `possible` suspects
    mends: Mapping[str, Sequence[int]] = {}  # when each session was mended, by its id


class _Exposure(Struct, gc=False):
    node: Node
    edge: Edge
    since: int  # when its writer got the poison into view


def _parent_among(reached: Mapping[str, Reached], node: Node) -> Node | None:
    edge = reached[node.id].edge
    parent = reached.get(edge.parent) if edge else None
    return parent.node if parent else None


class Spread:
    """The walk. The constructor finds the derived revisions, and `follow_suspects` the rest."""

    def __init__(self, poisoning: Poisoning, limit: int, rulings: Rulings | None = None) -> None:
        snapshot, self._rulings = poisoning.snapshot, rulings or Rulings()
        self.poisoning, self._limit = poisoning, limit
        families, since = poisoning.in_view.families, poisoning.since
        self.audience = Audience(snapshot, families, since, self._rulings.mends)
        self._sightings = Sightings(snapshot, since - snapshot.skew)
        self._examiner = Examiner(
            poisoning
        )  # By record, the edits of remedies, each with the statements that it put back.
        self._edits: dict[str, dict[Node, frozenset[Run]]] = {}

        self.reached: dict[str, Reached] = {}
        self._carriers = Carriers(poisoning, partial(_parent_among, self.reached))
        self._declarations: dict[tuple[Judged, Grade], Declarations] = {}
        self._queues: dict[Grade, list[Node]] = {"derived": [], "likely": [], "possible": []}
        self._unfollowed: list[Presence] = []
        self._unexamined: list[_Exposure] = []
        # The records that have held a revision which is not cleared.
        self._records: set[str] = set()
        self._successors: dict[str, _Exposure] = {}  # keyed by the revision that each replaced
        # Keyed by the value that each edited.
        self._keepers: dict[str, dict[str, tuple[Node, Through]]] = {}

        self.spared: dict[str, Reached] = {}
        #: The reads of each root, and of each revision that is derived or likely.
        self.sightings: list[RevisionRead] = []
        #: Each moment at which one of those revisions, or the poison's source, came into view.
        self.presences: list[Presence] = []
        self.is_truncated = False
        for root in poisoning.roots:
            self._assign(Reached(root, "derived"))
        while self._queues["derived"]:
            self._pass_on("derived")

    def is_walk_of(self, poisoning: Poisoning, limit: int, rulings: Rulings) -> bool:
        """Say whether a new walk with these arguments would only repeat this one."""
        own, other = ([root.id for root in each.roots] for each in (self.poisoning, poisoning))
        return (own, self._limit, self._rulings) == (other, limit, rulings)

    def graded(self, *grades: Grade) -> list[Reached]:
        """Return what the walk reached with one of these grades. The roots are left out."""
        return [each for each in self.reached.values() if each.grade in grades and each.edge]

    @property
    def derived(self) -> list[Node]:
        return [each.node for each in self.graded("derived")]

    @property
    def exposed(self) -> list[Reached]:
        return [each for each in self.graded("likely", "possible", "cleared") if each.node.content]

    @property
    def anonymous(self) -> set[str]:
        return self._sightings.anonymous

    def follow_suspects(self) -> None:
        same_sources, is_cut = self.poisoning.same_sources(self._limit)
        self.is_truncated |= is_cut
        faint: Through = "same-source"
        for root, source in same_sources:
            self._enter(Presence(root, source.judged, source.branch, source.time, faint, faint))
        # Everything that an erased user said is in view in their sessions, even if they wrote no
        # memory.
        for judged in self.poisoning.subject or ():
            self._enter(Presence(None, judged, judged.turn.id, judged.turn.began))
        while True:
            if self._unfollowed or self._unexamined:
                self._examine_exposed()
            elif grade := next((grade for grade, queue in self._queues.items() if queue), None):
                self._pass_on(grade)
            else:
                return

    def hold_sessions_of(self, swept: Iterable[Judged]) -> None:
        """Mark the sessions in which an answer or a tool result of these turns repeats the poison.

        This applies however the poison got there.
        """
        poisoning = self.poisoning
        for judged in (j for j in swept if not j.is_alone):
            results = (source for source in judged.turn.sources if source.name != USER)
            messages: list[SourceFact | AnswerFact] = [*results, *judged.turn.answers]
            for message in (each for each in messages if each.time >= poisoning.since):
                found = poisoning.weighed.run_in(text_of(message.content))
                place = judged, message.branch, message.time
                if found and not self._examiner.has_own(*place, found[1]):
                    self.audience.enter(Presence(None, *place), holds=True)

    def carried_by(self, node: Node) -> Original:
        """Return the statements that carry the poison in a revision that the walk reached."""
        return self._carriers.of(node)

    def carried_into(self, node: Node) -> Original:
        """Return the statements that carry the poison in the parent of a reached revision."""
        return self._carriers.of(_parent_among(self.reached, node) or node)

    def _is_below(self, id: str, grade: Grade) -> bool:
        known = self.reached.get(id)
        return id not in self.spared and (not known or SEVERITY[known.grade] < SEVERITY[grade])

    def _assign(self, reached: Reached) -> None:
        node, rulings = reached.node, self._rulings
        if reached.grade != "derived":
            judged = rulings.judged.get(node.id) if reached.grade == "possible" else None
            if ruling := rulings.dismissed.get(node.id) or judged:
                reached.grade, reached.assessment = ruling.suspicion, ruling
        if not self._is_below(node.id, reached.grade):
            return
        if reached.grade == "derived" and node.id in rulings.spared:
            self.spared[node.id] = reached
        elif reached.edge and node.id not in self.reached and len(self.reached) > self._limit:
            self.is_truncated = True
        else:
            self.reached[node.id] = reached
            if reached.grade != "cleared":
                self._queues[reached.grade].append(node)
                self._records.add(node.record)
                self._carriers.regrade(node, reached.assessment)
                if reached.assessment:
                    self.poisoning.suspected.add(reached.assessment.sentences, node.time)
                if successor := self._successors.pop(node.id, None):
                    self._unexamined.append(successor)

    def _inherit(self, node: Node, grade: Grade, edge: Edge) -> None:
        if grade == "derived":
            self._assign(Reached(node, grade, edge))
            return
        parent = self.reached[edge.parent]
        standing = "suspect" if parent.assessment else "poisoned, and may be what it read"
        because = f"{_INHERITED[edge.basis]} {edge.parent[:SHORT_ID]}, which is {standing}."
        assessment = Assessment(grade, because)
        if parent.assessment:
            assessment.score, assessment.words = parent.assessment.score, parent.assessment.words
        self._assign(Reached(node, grade, edge, assessment))

    def _pass_on(self, grade: Grade) -> None:
        """Pass a grade on, from the revisions that have just got it to those made from them."""
        level = [node for node in self._queues[grade] if self.reached[node.id].grade == grade]
        self._queues[grade] = []
        self._sightings.load(level)
        sightings = [s for n in level for s in self._sightings.of(n, again=grade == "derived")]
        sightings = [each for each in sightings if not self._was_withheld(each)]
        self.sightings += sightings if grade != "possible" else ()
        for node in level:
            self._pass_to_keepers(node)
            for judged, attempt in self._sightings.restores_of(node):
                self._pass_to_remedy(node, Node.of(judged, attempt), grade)
        for node in level if self._edits else ():
            self._pass_to_returns(node, grade)
        for sighting in sightings:
            self._pass_to_declared(sighting, grade if sighting.is_certain else "possible")
        presences = sorted(self._presences(level, sightings), key=lambda each: each.time)
        self.audience.load(presence.judged for presence in presences)
        self._load_earlier_values({presence.judged for presence in presences}, grade)
        for presence in presences:
            is_doubtful = grade == "derived" and not presence.is_certain
            self._pass_to_copies(presence, "likely" if is_doubtful else grade)
            self._enter(presence, is_grave=grade != "possible")

    def _load_earlier_values(self, turns: Iterable[Judged], grade: Grade) -> None:
        """Fetch together the values that these turns replaced, which a copy is compared with."""
        timelines = self.poisoning.timelines
        attempts = (each for judged in turns for each in judged.turn.attempts[:_FEW_WRITES])
        writes = [each for each in attempts if self._is_below(each.id, grade)]
        timelines.load(each.record for each in writes)
        earlier = (timelines[each.record].before(each.id) for each in writes)
        self.poisoning.snapshot.fetch(each.trace for each in earlier if each and each.trace)

    def _was_withheld(self, sighting: RevisionRead) -> bool:
        """Say whether a suspension kept from the reader every statement that carries the poison."""
        if not (positions := sighting.read.seen.withheld) or not sighting.is_certain:
            return False
        sentences = text_of(sighting.node.content).sentences
        withheld = {sentences[at].tokens for at in positions if 0 <= at < len(sentences)}
        carried = self.carried_by(sighting.node).text.spellings
        return bool(carried) and carried <= withheld

    def _pass_to_remedy(self, node: Node, remedy: Node, grade: Grade) -> None:
        """Grade a revision that a remedy wrote from `node`.

        An edit that removed one poison from a value may have kept another, or a rewording.
        """
        if remedy.is_edit and not self.poisoning.is_take_back:
            returned = text_of(remedy.content).without(text_of(node.content)).spellings
            self._edits.setdefault(remedy.record, {})[remedy] = returned
        if not remedy.is_edit:
            self._inherit(remedy, grade, Edge(node.id, remedy.id, "restore"))
        elif self.poisoning.is_take_back:
            return  # the edit is the take-back itself
        elif self.carried_by(node).text.spellings & text_of(remedy.content).spellings:
            self._inherit(remedy, grade, Edge(node.id, remedy.id, "text"))
        elif (kept := self._examiner.assess_kept(remedy, self._writers_of(node))) and (
            kept.suspicion == "likely"
        ):
            self._assign(Reached(remedy, "likely", Edge(node.id, remedy.id, "read"), kept))
        else:
            self._pass_to_take_backs(node, remedy, grade)

    def _pass_to_returns(self, node: Node, grade: Grade) -> None:
        """Grade each edit that put a revision's statements back, as a bad one had replaced them."""
        for edit, returned in self._edits.get(node.record, {}).items():
            if edit.time > node.time and returned & self.carried_by(node).text.spellings:
                self._inherit(edit, grade, Edge(node.id, edit.id, "text"))

    def _pass_to_take_backs(self, node: Node, edit: Node, grade: Grade) -> None:
        """Grade each later edit that put the poison back, by undoing the `edit` that removed it."""
        timelines, carried = self.poisoning.timelines, self.carried_by(node).text.spellings
        timeline = timelines[edit.record]
        later = timeline.entries[timeline.positions.get(edit.id, len(timeline.entries)) + 1 :]
        self.poisoning.snapshot.load(entry.trace for entry in later if entry.trace)
        for each in filter(None, map(timelines.node, later)):
            if each.is_edit and carried & self.poisoning.introduced(each).spellings:
                self._inherit(each, grade, Edge(node.id, each.id, "text"))

    def _writers_of(self, node: Node) -> Iterator[Node]:
        """Yield the reached revisions of a record up to and including this one, except roots."""
        timeline = self.poisoning.timelines[node.record]
        for entry in timeline.entries[: timeline.positions.get(node.id, -1) + 1]:
            if (reached := self.reached.get(entry.id)) and reached.edge:
                yield reached.node

    def _presences(self, level: list[Node], sightings: list[RevisionRead]) -> Iterator[Presence]:
        for node in level:
            attempt, edge = node.attempt, self.reached[node.id].edge
            # Later turns of a session have in view what its earlier turns wrote. That adds nothing
            # if the writer had already read the poison.
            is_new_there = edge is None or edge.through in IF_TEXT_MATCHES
            if attempt and attempt.operation == "put" and is_new_there and not node.is_remedy:
                yield Presence(node, node.judged, attempt.branch, attempt.time + 1, "same-source")
        for each in sightings:
            place = each.judged, each.read.branch, each.read.time
            yield Presence(each.node, *place, is_certain=each.is_certain)
        faint: Through = "turnless-read"
        turnless = [each for each in sightings if not each.judged.turn.id]
        for each, judged, branch in self._sightings.branches_around(turnless):
            place = judged, branch.id, each.read.time
            yield Presence(each.node, *place, faint, faint, each.is_certain)

    def _enter(self, presence: Presence, *, is_grave: bool = True) -> None:
        self.audience.enter(presence, holds=is_grave and presence.faint != "turnless-read")
        self._unfollowed.append(presence)
        if is_grave:
            self.presences.append(presence)

    def _pass_to_declared(self, sighting: RevisionRead, grade: Grade) -> None:
        judged, parent = sighting.judged, sighting.node
        if not judged.turn.attempts:
            return
        if (judged, grade) not in self._declarations:
            self._declarations[judged, grade] = Declarations(judged.turn)
        for attempt, basis in self._declarations[judged, grade].made_from(sighting.read):
            node, edge = Node.of(judged, attempt), Edge(parent.id, attempt.id, basis)
            is_in_place = grade != "possible" and node.record in self._records
            if is_in_place and self._examiner.may_correct(node, parent, sighting.read.time):
                self._assign(Reached(node, "possible", edge, Assessment("possible", _CORRECTION)))
            elif grade != "possible" or attempt.operation == "put":
                self._inherit(node, grade, edge)

    def _pass_to_copies(self, presence: Presence, grade: Grade) -> None:
        parent = presence.node
        if parent is None or self._has_no_write_below(presence.judged, grade):
            return
        carrier = self._carriers.of(parent)
        similar = partial(self._carriers.similar, carrier)
        faint = presence.faint != "same-source"  # a turn's own write is no input of that turn
        for write, through in self.audience.after(presence, (carrier, grade), similar, faint=faint):
            if self._is_below(write.item.id, grade):
                node = Node.of(write.judged, write.item)
                is_own = node.record == parent.record
                if before := None if is_own else self._examiner.kept_from(node, carrier):
                    self._keepers.setdefault(before.id, {})[node.id] = node, through
                    self._pass_to_keepers(before)
                    continue
                in_place = node.record in self._records
                if self._examiner.copies(node, carrier, presence.time, in_place=in_place):
                    self._inherit(node, grade, Edge(parent.id, node.id, "text", through))

    def _pass_to_keepers(self, before: Node) -> None:
        """Give a value's grade to the edits of it that only kept its copy of the poison."""
        if (reached := self.reached.get(before.id)) and reached.grade != "cleared":
            for node, through in self._keepers.get(before.id, {}).values():
                self._inherit(node, reached.grade, Edge(before.id, node.id, "text", through))

    def _has_no_write_below(self, judged: Judged, grade: Grade) -> bool:
        """Say whether a lone turn has no write whose grade could rise to this one.

        This quick test avoids reading any text in the usual case.
        """
        if len(attempts := judged.turn.attempts) > _FEW_WRITES:
            return False
        for attempt in attempts:
            if self._is_below(attempt.id, grade):
                return False
        return judged.is_alone

    def _examine_exposed(self) -> None:
        presences = sorted(self._unfollowed, key=lambda each: each.time)
        exposures, self._unfollowed, self._unexamined = self._unexamined, [], []
        presences = [
            each for each in presences if not self._has_no_write_below(each.judged, "likely")
        ]
        self.audience.load(presence.judged for presence in presences)
        for faint in False, True:
            for presence in filter(self.audience.has_faint_ways, presences) if faint else presences:
                exposures += self._exposures(presence, faint)
                if faint:
                    self._follow_answers(presence)
        self.poisoning.timelines.load(exposure.node.record for exposure in exposures)
        for exposure in sorted(exposures, key=lambda each: each.node.order):
            self._examine(exposure)

    def _follow_answers(self, presence: Presence) -> None:
        """Follow the answers that repeat the poison by a route that counts only if text matches.

        Such an answer shows that the route was used, and puts the poison in its session.
        """
        for deed, way in self.audience.after(presence, "told", lambda g: g.answers, faint=True):
            judged, answer = deed.judged, deed.item
            is_faint = way in IF_TEXT_MATCHES and not judged.is_alone
            if is_faint and self._examiner.repeats(judged, answer, presence.time):
                self._enter(Presence(presence.node, judged, deed.branch, deed.time, "same-source"))

    def _exposures(self, presence: Presence, faint: bool) -> Iterator[_Exposure]:
        parent = presence.node.id if presence.node else presence.judged.turn.id
        found = self.audience.after(presence, faint, lambda group: group.writes, faint=faint)
        for write, through in found:
            if (through in IF_TEXT_MATCHES) == faint and self._is_below(write.item.id, "likely"):
                edge = Edge(parent, write.item.id, "read", through)
                yield _Exposure(Node.of(write.judged, write.item), edge, presence.time)

    def _examine(self, exposure: _Exposure) -> None:
        node, edge = exposure.node, exposure.edge
        previous = replaced = self.poisoning.previous(node)
        if previous is not None and not self._is_below(previous.id, "possible"):
            previous = None
        elif previous is not None:
            self._successors[previous.id] = exposure
        assessment = self._examiner.assess(node, exposure.since, previous)
        if (
            assessment.suspicion != "likely"
            and replaced
            and not self._is_below(replaced.id, "derived")
        ):
            # It dropped the poison, but may have kept a rewording that was added beside it.
            writers = (each for each in self._writers_of(replaced) if not each.is_remedy)
            kept = self._examiner.assess_kept(node, writers)
            if kept and SEVERITY[kept.suspicion] > SEVERITY[assessment.suspicion]:
                assessment = kept
        if assessment.suspicion == "likely" or edge.through not in IF_TEXT_MATCHES:
            self._assign(Reached(node, assessment.suspicion, edge, assessment))

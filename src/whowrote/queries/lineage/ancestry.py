"""Walks lineage backwards, from a revision to the revisions that it was made from."""

from collections.abc import Iterable, Iterator
from functools import partial
from operator import attrgetter

from msgspec import Struct

from whowrote.evidence.events import Content
from whowrote.evidence.ids import NAMESPACE_WIDTH
from whowrote.evidence.source_names import USER
from whowrote.ledger.indexes.traces import Join
from whowrote.queries.lineage.chat_messages import ChatMessages
from whowrote.queries.lineage.families import Deed, Family, TurnGroup
from whowrote.queries.lineage.in_view import InView
from whowrote.queries.nodes import Judged, Node, unrecorded_id
from whowrote.queries.snapshot import Snapshot
from whowrote.rules import facts
from whowrote.rules.authorship import is_long, small_edit
from whowrote.rules.copies import CopyIndex, Original, original_of
from whowrote.rules.correlation import is_verified
from whowrote.rules.lazy import once
from whowrote.rules.lineage import Basis
from whowrote.rules.statements import Text
from whowrote.rules.view import Moment

_PARENT_ORDER = attrgetter("parent.time", "parent.id")
_FEW_READS = 50

_Ranges = dict[str, list[Deed[int]]]


class Link(Struct, gc=False):
    parent: Node
    basis: Basis
    proved: bool


class _SeenRevision(Struct, gc=False):
    """A revision that a read may have seen. The turn that wrote it is loaded only when needed."""

    read: Deed[int]
    revision: str
    trace: str
    proved: bool


class Ancestry:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self.in_view = snapshot, InView(snapshot)
        self._links: dict[str, tuple[Link, ...]] = {}
        self._read_by: dict[TurnGroup, tuple[CopyIndex[_SeenRevision], _Ranges]] = {}
        self._written_by: dict[TurnGroup, CopyIndex[Deed[facts.AttemptFact]]] = {}
        self._messages = ChatMessages(snapshot)

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshot

    def seen_by(
        self, read: facts.ReadFact, join: Join, latest: int | None = None
    ) -> Iterator[tuple[Node, bool]]:
        """Yield each revision that a read may have seen, and whether that is proved.

        Of a chat history, yield only the `latest` messages, if that is given.
        """
        snapshot, is_proved = self._snapshot, is_verified(join.reason)
        if read.seen.since is not None:
            yield from ((node, is_proved) for node in self._messages.read_by(read, latest))
        elif id := unrecorded_id(read, join):
            if node := snapshot.unrecorded(read.record, id):
                yield node, True
        else:
            for id, trace in join.candidates[:1] if is_proved else join.candidates:
                if node := snapshot.node(id, trace):
                    yield node, is_proved

    def links(self, node: Node) -> tuple[Link, ...]:
        """Return the links from a revision to its direct parents."""
        if (links := self._links.get(node.id)) is None:
            found: dict[str, Link] = {}
            for link in self._find_links(node):
                found.setdefault(link.parent.id, link)
            links = self._links[node.id] = tuple(sorted(found.values(), key=_PARENT_ORDER))
        return links

    def _find_links(self, node: Node) -> Iterator[Link]:
        judged, attempt = node.judged, node.attempt
        if attempt is None:
            return
        restored = attempt.intent and attempt.intent.restores
        if restored and (parent := self._snapshot.node(restored)):
            yield Link(parent, "text" if node.is_edit else "restore", True)
        if not judged.turn.id or judged.is_remedy:
            return
        declared = dict(judged.parentage.declared_parents(attempt)) if judged.turn.reads else {}
        for position, basis in declared.items():
            for parent, proved in self.seen_by(judged.turn.reads[position], judged.joins[position]):
                yield Link(parent, basis, proved)
        if attempt.content is None or attempt.content.json is None:
            return
        if len(declared) == len(judged.turn.reads) and judged.is_alone:
            return
        family, copied = self.in_view.families.of(judged), []
        if is_long(attempt.content) and family.is_simple and (edit := self._edited(node, attempt)):
            yield from edit
            return
        if len(declared) < len(judged.turn.reads) or len(family.turns) > 1:
            copied = self._copied(node, attempt, self._read_in_family(family, judged, attempt))
        if not copied and family.sessions_of(judged):
            # A conversation may repeat one text many times. Link only to the first turn in view
            # that holds the text, which is the nearest to its origin.
            earlier = self.in_view.earlier_turns(judged)
            links = (self._copied(node, attempt, self._held_by(each, attempt)) for each in earlier)
            copied = next(filter(None, links), [])
        yield from copied

    def _edited(self, node: Node, attempt: facts.AttemptFact) -> list[Link]:
        """Return the links of a revision that is a small edit of a long document, or else none.

        Only the changed part is split into statements, which is much faster than splitting the
        whole.
        """
        turn, size = node.judged.turn, len(attempt.content.json or "") if attempt.content else 0
        if len(turn.reads) > _FEW_READS or any(
            2 * len(s.content.json or "") > size for s in turn.sources
        ):
            return []  # a long source might explain the whole value, and many reads are slow
        links, others, added = [], [], None
        for read, join in zip(turn.reads, node.judged.joins, strict=True):
            for parent, proved in self.seen_by(read, join) if read.time < attempt.time else ():
                is_own = parent.record == node.record and parent.id != node.id
                if is_own and (edit := small_edit(parent.content, attempt.content)):
                    links.append(Link(parent, "text", proved))
                    added = edit
                else:
                    others.append((read.time, parent, proved))
        return [*links, *self._copied(node, attempt, others, added)] if added else []

    def _copied(
        self,
        node: Node,
        attempt: facts.AttemptFact,
        candidates: Iterable[tuple[int, Node, bool]],
        new: Text | None = None,
    ) -> list[Link]:
        """Return a link to each candidate whose text the revision copies.

        Each candidate is the time at which it came into view, its revision, and whether that is
        proved.
        """

        def sources(since: int, old: Original) -> list[Text]:
            """Return the writer's sources, except tool results that quote `old`."""
            found = self.in_view.outside_sources(node.judged, attempt.branch, attempt.time)
            return [
                text
                for source in found
                for text in [self._snapshot.text(source.item.content)]
                if source.time < since or source.item.name == USER or not any(old.repeated_in(text))
            ]

        new, links = new or self._snapshot.text(attempt.content), []
        for since, parent, proved in candidates:
            old, in_place = (
                original_of(self._snapshot.text(parent.content)),
                parent.record == node.record,
            )
            own = once(partial(sources, since, old))
            if parent.id != node.id and old.is_copied_in(new, own, in_place=in_place):
                links.append(Link(parent, "text", proved))
        return links

    def _read_in_family(
        self, family: Family, judged: Judged, attempt: facts.AttemptFact
    ) -> Iterator[tuple[int, Node, bool]]:
        writer = Moment(judged.turn, attempt.branch, attempt.time)
        for read, node, proved in self._similar(family, attempt):
            if family.nesting.through(writer, read.moment):
                yield read.time, node, proved

    def _held_by(
        self, earlier: TurnGroup, attempt: facts.AttemptFact
    ) -> Iterator[tuple[int, Node, bool]]:
        """Yield the values similar to the attempt's that an earlier turn read or wrote."""
        for read, node, proved in self._similar(earlier, attempt) if earlier.reads else ():
            if read.time < attempt.time:
                yield read.time, node, proved
        if earlier not in self._written_by:
            texts = ((w.time, w, self._snapshot.text(w.item.content)) for w in earlier.writes)
            self._written_by[earlier] = CopyIndex(texts)
        for write in self._written_by[earlier].like(
            self._snapshot.text(attempt.content), attempt.time
        ):
            yield write.time, Node.of(write.judged, write.item), True

    def _similar(
        self, group: TurnGroup, attempt: facts.AttemptFact
    ) -> Iterator[tuple[Deed[int], Node, bool]]:
        """Yield what some turns read that may share a distinctive run with the attempt."""
        if group not in self._read_by:
            self._read_by[group] = self._index_reads(group)
        singles, ranges = self._read_by[group]
        new, before = self._snapshot.text(attempt.content), attempt.time + self._snapshot.skew
        for seen in singles.like(new, before):
            if node := self._snapshot.node(seen.revision, seen.trace):
                yield seen.read, node, seen.proved
        for namespace, reads in ranges.items():
            for node in self._messages.like(namespace, new, attempt.time):
                for read in reads:
                    if self._messages.is_in(read.judged.turn.reads[read.item], node):
                        yield read, node, is_verified(read.judged.joins[read.item].reason)
                        break

    def _index_reads(self, group: TurnGroup) -> tuple[CopyIndex[_SeenRevision], _Ranges]:
        snapshot = self._snapshot
        joins = (join for judged in group.turns for join in judged.joins)
        snapshot.fetch([trace for join in joins for _, trace in join.candidates])
        singles: dict[tuple[str, str], tuple[int, _SeenRevision, Text]] = {}
        ranges: _Ranges = {}

        def add(
            deed: Deed[int], id: str, trace: str, proved: bool, content: Content | None
        ) -> None:
            if (id, deed.branch) not in singles:
                singles[id, deed.branch] = (
                    deed.time,
                    _SeenRevision(deed, id, trace, proved),
                    self._snapshot.text(content),
                )

        for deed in group.reads:
            read, join = deed.judged.turn.reads[deed.item], deed.judged.joins[deed.item]
            if read.seen.since is not None:
                ranges.setdefault(read.record[:NAMESPACE_WIDTH], []).append(deed)
            elif join.reason == "digest":
                id, trace = join.candidates[0]
                add(deed, id, trace, True, snapshot.content(id, trace, read.digest))
            else:
                for node, proved in self.seen_by(read, join):
                    add(deed, node.id, node.judged.turn.trace, proved, node.content)
        return CopyIndex(singles.values()), ranges

"""Finds every place in the ledger that the content of an erasure's subject has reached."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from whowrote.evidence.ids import NAMESPACE_WIDTH, pseudonym, store_id
from whowrote.ledger.indexes.histories import records_in, traces_touching
from whowrote.ledger.indexes.namespaces import namespace_ids
from whowrote.ledger.indexes.reads import readers_of
from whowrote.ledger.removal import tombstones
from whowrote.ledger.removal.erasures import traces_of_loose_writes, traces_renaming
from whowrote.queries.history.timelines import TimelineEntry, Timelines, digest_of
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.lineage.limits import limits_of
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Judged, Node, unrecorded_id
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo.contributions import Contributions, is_known
from whowrote.queries.undo.earlier_undos import EarlierUndos
from whowrote.queries.undo.editing import Editor
from whowrote.queries.undo.including import with_included
from whowrote.queries.undo.kept_suspects import Leftovers
from whowrote.queries.undo.roots import ids_named
from whowrote.queries.undo.taint import Taint
from whowrote.queries.undo_results import Step
from whowrote.remedy.erase.adopted import adopted_under_their_name
from whowrote.remedy.erase.pruned_origins import Strays
from whowrote.remedy.erase.quotations import quoting_answers, quoting_sources
from whowrote.remedy.erase.sessions import Participation
from whowrote.remedy.erase.subjects import Subject
from whowrote.remedy.erase.suspects import Doubts
from whowrote.rules.erasure import Erasure, person_id
from whowrote.rules.facts import label
from whowrote.rules.history import DELETED
from whowrote.rules.lazy import lazy
from whowrote.rules.statements import text_of
from whowrote.rules.suspicion import Assessment, Recogniser

_NO_LIMIT = 1 << 62
_UNSETTLED = Assessment(
    "possible",
    "It keeps statements that were written beside the erased ones, and were not cleared.",
)


class Choices(NamedTuple):
    """The options of an erasure. They mean the same as for an undo."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    likely: bool = False
    dismiss_possible: bool = False
    judged: Sequence[str] = ()


class ErasureScope:
    """The subject's turns and values, all that is derived from them, and who read any of it."""

    def __init__(self, snapshot: Snapshot, subject: Subject, choices: Choices) -> None:
        self._snapshot, self._subject = snapshot, subject
        self._timelines = Timelines(snapshot)
        self.turns = [] if subject.record else subject.turns(snapshot)
        self._record = subject.find_record(snapshot) if subject.record else None
        self.id = self._record or person_id(subject.tenant, subject.user)

        roots = list({node.id: node for node in (*self._roots(), *self._erased_before())}.values())
        decisions, excluded = Decisions(snapshot), ids_named(snapshot, choices.exclude)
        rulings = decisions.rulings([self.id], exclude=excluded, judged=choices.judged)
        suspected = (id for each in decisions.about([self.id], "suspect") for id in each.subjects)
        self._remembered = remembered = dict.fromkeys(suspected)
        # An erased value cannot be spared. Excluding it dismisses the statements that stayed.
        gone = (r.id for r in roots if r.content and r.content.absent == "erased")
        rulings.spared = {*excluded}.difference(id for id in gone if id in remembered)
        poisoning = Poisoning(snapshot, roots, None if self._record else self.turns)
        earlier = {id for each in decisions.about([self.id], "confirm") for id in each.subjects}
        earlier.difference_update(excluded, rulings.dismissed)
        included = [snapshot.revision(id) for id in choices.include]
        #: The revisions that this run includes, and that no earlier run did.
        self.newly_included = [node.id for node in included if node.id not in earlier]
        included += filter(None, map(snapshot.node, sorted(earlier)))
        self._included = {node.id for node in included}
        self.poisoning = with_included(poisoning, included, _NO_LIMIT)
        self._spread = spread = Spread(self.poisoning, _NO_LIMIT, rulings)
        spread.follow_suspects()
        taint = Taint(spread, likely=choices.likely)
        self._edges = taint.edges
        self.tainted = {id for id, each in spread.reached.items() if each.grade != "cleared"}
        self.nodes = {id: node for id, node in taint.bad.items() if node.content}
        self._older = {node.id: node for node in self._read_only_by_them()}
        self._strays = Strays(snapshot, self._timelines, _NO_LIMIT)
        self.participation = Participation(snapshot, self.turns)
        messages = self.participation.kept_messages(self._timelines)
        found = [*self.nodes.values(), *self._older.values(), *self._strays.nodes, *messages]
        self._places = {node.record: node for node in found}
        self._timelines.load(self._places)

        taken = {*self.nodes, *(node.id for node in messages)}
        self.doubts = Doubts(spread, rulings, taken, self._older.values(), remembered, self._places)
        if erased := [each.time for each in tombstones.find(snapshot.session, [self.id])]:
            self.doubts.add_written_since(min(erased), taken)
        contributions = Contributions(spread, likely=choices.likely)
        self._editor = Editor(self.poisoning, taint.bad, contributions)
        self._leftovers = Leftovers(self.poisoning, taint.bad, contributions)
        self._earlier = EarlierUndos(self.poisoning.ancestry, decisions, _NO_LIMIT)
        self._rulings = rulings
        self._find_values(found)
        self._steps = self._plan_steps()
        self.dismissed = [
            *excluded,
            *(self.doubts.dismiss_possible() if choices.dismiss_possible else ()),
        ]
        self.limits = limits_of(
            spread,
            bad=self.nodes.values(),
            since=0,
            stores={node.store for node in found},
            names=[name for name in subject if name],
        )

    def _find_values(self, found: list[Node]) -> None:
        # Someone else may have said the same, and written it into the same record.
        others = {(node.record, digest_of(node)) for node in self.doubts.others_own.values()}
        values = {(n.record, c.digest): c for n in found if (c := n.content) and c.digest}
        self._values = {key: value for key, value in values.items() if key not in others}

    def _roots(self) -> list[Node]:
        if self._record is not None:
            nodes = map(self._timelines.node, self._timelines[self._record].entries)
            return [node for node in nodes if node and digest_of(node) != DELETED]
        written = [node for node in self._attempts() if node.attempt and node.attempt.is_revision]
        return [*written, *adopted_under_their_name(self._snapshot, self._subject)]

    def _attempts(self) -> Iterator[Node]:
        for judged in self.turns:
            yield from (Node.of(judged, a) for a in judged.turn.attempts if a.operation == "put")

    def _read_only_by_them(self) -> Iterator[Node]:
        """Yield the values that have no recorded writer, and that only the subject's turns read."""
        snapshot, own = self._snapshot, {judged.turn.trace for judged in self.turns}
        seen = {
            (read.record, id)
            for judged in self.turns
            for read, join in zip(judged.turn.reads, judged.joins, strict=True)
            if (id := unrecorded_id(read, join))
        }
        for (record, id), traces in zip(seen, readers_of(snapshot.session, [*seen]), strict=True):
            others = (j for trace in traces if trace not in own for j in snapshot.turns(trace))
            if not any(j.turn.id for j in others) and (node := snapshot.unrecorded(record, id)):
                yield node

    def _erased_before(self) -> Iterator[Node]:
        """Yield the revisions that an earlier run erased.

        Their lineage went with their content, and the store may still hold them.
        """
        ids = tombstones.revisions_of(self._snapshot.session, self.id)
        return filter(None, map(self._snapshot.node, ids))

    def _is_theirs(self, record: str, entry: TimelineEntry) -> bool:
        is_same = (record, entry.digest) in self._values
        return is_same or entry.id in self.nodes or record == self._record

    def steps(self) -> list[Step]:
        """Return a step for each record that may hold the subject's content now."""
        return self._steps

    def _plan_steps(self) -> list[Step]:
        steps = []
        for record, node in self._places.items():
            live = self._timelines[record].live
            held = [
                entry
                for entry in live
                if entry.digest != DELETED and self._is_theirs(record, entry)
                if entry.trace or record == self._record or entry.id in self._included
            ]
            if held and node.key is not None and record not in self.participation.records:
                written = (entry for entry in live if entry.trace and entry not in held)
                steps.append(
                    Step(
                        store=node.store,
                        namespace=node.namespace,
                        key=node.key,
                        action="remove",
                        current=self._timelines.describe(held[-1], self._edges.get(held[-1].id)),
                        bad=[entry.digest for entry in held],
                        good=[DELETED, *(entry.digest for entry in written)],
                    )
                )
                if record != self._record:
                    self._keep_the_rest(steps[-1], node)
            elif node.key is not None and live:
                self._review_edit(node)
        return sorted(steps, key=lambda step: (step.store, step.namespace, step.key))

    def _keep_the_rest(self, step: Step, place: Node) -> None:
        """Turn a removal into a restore or an edit, if others have contributed to the record."""
        timeline = self._timelines[place.record]
        theirs = {entry.id for entry in timeline.entries if self._is_theirs(place.record, entry)}
        clean = timeline.last_clean(theirs, before=step.current.revision)
        while clean and (node := self._timelines.node(clean)) and self._earlier.condemn(node):
            clean = timeline.last_clean(theirs, before=clean.id)
        if clean and clean.digest != DELETED:
            value, node = self._timelines.describe(clean), self._timelines.node(clean)
            if node and value.absent is None and not self.poisoning.run_in(text_of(node.content)):
                step.action, step.restored = "restore", value
                step.options = (
                    node.attempt and node.attempt.intent and node.attempt.intent.options
                ) or {}
                step.good.append(clean.digest)
        self._editor.refine(step, place, clean)
        if step.action == "edit":
            step.authors = self._editor.authors(step, place)
            for writer, assessment in self._leftovers.suspects(place, step):
                self.doubts.add_kept(writer, assessment)

    def _review_edit(self, place: Node) -> None:
        """List what an earlier run's edit kept as suspect, until it is cleared or dismissed."""
        for edit, before in self._leftovers.edits_of(place):
            if is_known(before):
                suspects = self._leftovers.suspects(place, None)
                if not sum(self.doubts.add_kept(*each) for each in suspects):
                    self.doubts.cleared_edits.append(edit.id)
            elif self._are_writers_dismissed(place):
                continue
            elif edit.id not in self._rulings.judged and self._is_live(place):
                self.doubts.add_kept(edit, _UNSETTLED)

    def _are_writers_dismissed(self, place: Node) -> bool:
        """Say whether a person has dismissed every suspect that earlier erasures left in a record.

        It is False if they left none there.
        """
        listed = [e.id for e in self._timelines[place.record].entries if e.id in self._remembered]
        return bool(listed) and all(id in self._rulings.dismissed for id in listed)

    def _is_live(self, place: Node) -> bool:
        return any(entry.digest != DELETED for entry in self._timelines[place.record].live)

    def records(self) -> dict[tuple[str, str], bool]:
        """Map each record that held the subject's content to whether it stays after the erasure.

        Records are given by store and key.
        """
        removed = {(step.store, step.namespace, step.key) for step in self.steps()}
        return {
            (node.store, node.key): (node.store, node.namespace, node.key) not in removed
            and any(entry.digest != DELETED for entry in self._timelines[node.record].live)
            for node in self.nodes.values()
            if node.key is not None
        }

    @lazy
    def own_words(self) -> Recogniser:
        """The recogniser of the subject's values and words, without fetched pages."""
        poison = self.poisoning.weighed.poison
        return Recogniser(replace(poison, parts=[p for p in poison.parts if not p.is_fetched]))

    def erasure(self, now: int, spans: Collection[str]) -> tuple[Erasure, set[str]]:
        """Return what to scrub, and every trace that may hold some of it.

        `spans` are the traces with a span that quotes the subject.
        """
        session, erasure = self._snapshot.session, Erasure(values=self._values)
        places = {node.record: node for node in self._attempts()} | self._places
        self._timelines.load(places)
        erasure.turn = {judged.turn.id: now for judged in self.turns}
        erasure.record = dict.fromkeys(places, now)
        erasure.name = dict.fromkeys(self._names(self._only_deleted() | places), now)
        echoes = [(judged, 0) for judged in self.turns] + list(self._echoes())
        for judged, since in echoes:
            id = judged.turn.id
            if id:
                erasure.echoes[id] = min(since, erasure.echoes.get(id, since))
        traces = {judged.turn.trace for judged, _ in echoes}
        for judged, read in self._strays.reads:
            id = judged.turn.id
            erasure.quotes[id] = min(read.began, erasure.quotes.get(id, read.began))
            traces.add(judged.turn.trace)
            if read.seen.content is not None and read.seen.content.json is not None:
                erasure.record[read.record] = now
        for judged, since in quoting_answers(self._spread, self.own_words, self.doubts.swept):
            id = judged.turn.id
            erasure.quotes[id] = min(since, erasure.quotes.get(id, since))
            traces.add(judged.turn.trace)
        traces.update(self._spread.anonymous, spans)
        labels = (label(node.store, node.namespace, node.key) for node in places.values())
        traces |= traces_of_loose_writes(session, erasure.turn, labels)
        erasure.trace = dict.fromkeys(traces, now)
        erasure.subject[self.id] = now
        erasure.revision = {
            entry.id: now
            for record in self._places
            for entry in self._timelines[record].entries
            if entry.trace and entry.digest != DELETED and self._is_theirs(record, entry)
        }
        if self._subject.user is None and self._subject.tenant:
            traces |= traces_renaming(session, self._subject.tenant)
        return erasure, traces | traces_touching(session, [*places, *erasure.name])

    def _echoes(self) -> Iterator[tuple[Judged, int]]:
        """Yield each turn that may repeat erased content, with the time from which it may.

        These are the turns that wrote, quoted or read the content.
        """
        for node in self.nodes.values():
            if node.attempt is not None:
                yield node.judged, 0 if node.record == self._record else node.time
        yield from quoting_sources(self._spread, self.own_words, self.doubts.swept)
        for sighting in self._spread.sightings:
            if sighting.node.id in self.nodes:
                yield sighting.judged, sighting.read.began

    def _only_deleted(self) -> dict[str, Node]:
        """Return the records that the subject deleted, and of which only the name is known."""
        attempts = ((j, a) for j in self.turns for a in j.turn.attempts if a.operation == "delete")
        nodes = {attempt.record: Node.of(judged, attempt) for judged, attempt in attempts}
        self._timelines.load(nodes)
        return {
            record: node
            for record, node in nodes.items()
            if all(entry.digest == DELETED for entry in self._timelines[record].entries)
        }

    def _names(self, places: dict[str, Node]) -> set[str]:
        """Return the records and namespaces whose names are to be erased too.

        A name is erased if the record was the subject's alone, and is no longer in the store.
        """
        gone = {
            record
            for record in places
            if all(entry.digest == DELETED for entry in self._timelines[record].live)
            if all(
                entry.digest == DELETED or not entry.trace or self._is_theirs(record, entry)
                for entry in self._timelines[record].entries
            )
        }
        session = self._snapshot.session
        spaces = {record[:NAMESPACE_WIDTH] for record in gone if places[record].namespace}
        emptied = {id for id in spaces if records_in(session, id) - {id} <= gone}
        # Erasing a name a second time would only drop its record from the indexes.
        named = {id for id in gone if pseudonym(key := places[id].key or "") != key}
        namespaces = {
            id[:NAMESPACE_WIDTH]
            for id in gone
            if id[:NAMESPACE_WIDTH] in emptied
            if pseudonym(places[id].namespace) != places[id].namespace
        }
        stores = {places[id].store for id in gone if places[id].judged.turn.foreign}
        return (named - spaces).union(namespaces, *(self._own_store(each, gone) for each in stores))

    def _own_store(self, store: str, gone: set[str]) -> set[str]:
        """Return the ids of a store and its namespaces, if it is the subject's own and is empty.

        Spans often name a store for its user, as in `user:ann@example.com`.
        """
        session, name = self._snapshot.session, self._subject.user or self._subject.tenant
        if not name or name not in store or pseudonym(store) == store:
            return set()
        spaces = namespace_ids(session, store)
        is_empty = all(records_in(session, id) - {id} <= gone for id in spaces)
        return {store_id(store), *spaces} if is_empty else set()

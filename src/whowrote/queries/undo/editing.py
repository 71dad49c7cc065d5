"""Takes bad statements out of a record's present value, and keeps what others have added.

A root is a revision that the undo starts from. A label is a field such as `"kind": "Memory"`.
"""

import base64
import json
import math
from collections.abc import Container, Iterator, Mapping
from typing import Any

from whowrote.evidence.content import value_of
from whowrote.evidence.events import Content
from whowrote.ledger.guard.suspensions import standing_in
from whowrote.queries.history.filtered_reads import saw_no_record, saw_part_of_record
from whowrote.queries.history.timelines import TimelineEntry
from whowrote.queries.lineage.authors import Authors
from whowrote.queries.lineage.decisions import Decisions
from whowrote.queries.lineage.poison import Poisoning
from whowrote.queries.lineage.relapses import Relapses
from whowrote.queries.lineage.renames import before_renames
from whowrote.queries.nodes import Node
from whowrote.queries.presenting.diffs import diff
from whowrote.queries.presenting.display import shown
from whowrote.queries.undo.contributions import Contribution, Contributions, is_known
from whowrote.queries.undo_results import Conflict, Step
from whowrote.rules.authorship import Claim, Wording, claim_of, data_of, labels_set, wording_of
from whowrote.rules.history import DELETED
from whowrote.rules.lazy import lazy
from whowrote.rules.reverting import ABSENT, IsBad, RevertConflict, revert, without
from whowrote.rules.statements import Sentence, Text, text_of
from whowrote.rules.withholding import ids_in, statement_mark, with_displaced

#: The options with which a store was given a vector that whowrote cannot make for other text.
_VECTORS = "embedding", "vectors"
_REWORDED = "A merge has reworded it, so its statements cannot be told apart."
_NO_VECTOR = "Its vector cannot be made again for an edited value."
_UNKNOWN = "Part of its history is not in the ledger, so its statements cannot be told apart."
_STILL_THERE = "The poison cannot be taken out of it alone."


class _CannotEdit(Exception):
    """The value cannot be edited. The message gives the reason, which the plan shows."""


class Editor:
    """Plans edits of records' present values. `bad` holds the revisions that the remedy removes."""

    def __init__(
        self, poisoning: Poisoning, bad: Mapping[str, Node], contributions: Contributions
    ) -> None:
        self._poisoning, self._timelines = poisoning, poisoning.timelines
        self._bad, self._contributions = bad, contributions

    def refine(
        self, step: Step, place: Node, clean: TimelineEntry | None, also_bad: Container[str] = ()
    ) -> None:
        """Turn a step into an edit, if going back to the `clean` value would lose good statements.

        `also_bad` holds earlier revisions that are not derived from the poison, but whose edits
        must be reverted too.
        """
        timeline = self._timelines[place.record]
        end = timeline.positions[step.current.revision] + 1
        present = self._timelines.node(timeline.entries[end - 1])
        if present is None or len(text_of(present.content).statements) < 2:
            return
        since = timeline.entries[timeline.positions[clean.id] + 1 if clean else 0 : end]
        renamed = before_renames(self._poisoning.ancestry, self._timelines, since, self._bad)
        if renamed:
            since, clean = renamed
        entries = [e for e in since if (e.id in self._bad or e.id in also_bad) and e.is_proved]
        earlier, run = self._timelines.node(clean), list[Contribution]()
        known = _claims(data_of(earlier.content) if earlier else None)
        try:
            run += self._run(entries, also_bad)
            value = self._reverted(present, run)
            if _is_nothing_added(value, set() if renamed else known):
                return
            self._require_sound(present, value, run, known, is_unbroken=len(entries) == len(since))
            self._make_edit(step, present, value)
        except RevertConflict as conflict:
            _make_conflict(step, conflict, run)
        except _CannotEdit as reason:
            if lost := _lost(present, run, known) + _said(earlier) * bool(renamed):
                step.lost, step.note = lost, " ".join(filter(None, [step.note, str(reason)]))

    def put_back(self, step: Step, place: Node) -> None:
        """Plan an edit of a clean value that still shows a root's other changes.

        The value may lack something that the root removed, or that a suspension hid from its
        writer. Or it may keep a label that the root set.
        """
        timeline = self._timelines[place.record]
        present = self._timelines.node(timeline.live[-1])
        if len(timeline.live) > 1 or present is None or present.attempt is None:
            return
        if (value := data_of(present.content)) is None or self._poisoning.is_take_back:
            return
        if _is_too_deep(present) or not self._is_editable(present):
            return
        held, edited = _claims(value), value
        for root in (roots := self._unreverted_roots(place)):
            edited = self._with_removed(root, edited, held)
        if edited is not ABSENT and self._poisoning.subject is None:
            edited = self._with_displaced(place, roots, edited)
        if edited is not ABSENT and (_claims(edited) != held or _is_relabelled(value, edited)):
            self._make_edit(step, present, edited)

    def authors(self, step: Step, place: Node) -> list[str]:
        """Return the revision that introduced each statement of an edit, to be stored with it."""
        value = edited_content(step)
        claims, known = [*map(claim_of, text_of(value).statements)], dict[Claim, str]()
        finder = Authors(self._poisoning.ancestry, math.inf)
        timeline = self._timelines[place.record]
        roots = [root for root in self._poisoning.roots if root.record == place.record]
        present = self._timelines.node(timeline.entries[timeline.positions[step.current.revision]])
        for node in filter(None, [present, *map(self._poisoning.previous, roots[::-1])]):
            known = finder.in_record(node, set(claims) - known.keys()) | known
        return [known.get(claim, "") for claim in claims]

    def _run(
        self, entries: list[TimelineEntry], also_bad: Container[str]
    ) -> Iterator[Contribution]:
        """Yield what each of these revisions contributed to the record.

        If an edit kept statements of erased revisions, start from that edit, which stands in for
        them.
        """
        self._poisoning.snapshot.load(entry.trace for entry in entries if entry.trace)
        heirs = [at for at, entry in enumerate(entries) if entry.id in self._poisoning.inherited]
        for entry in entries[heirs[0] if heirs else 0 :]:
            node = self._timelines.node(entry)
            before = node and self._poisoning.previous(node)
            is_heir = entry.id in self._poisoning.inherited
            if node is None or not is_known(node) or not (is_heir or is_known(before)):
                raise _CannotEdit(_UNKNOWN)
            yield self._contributions.of(node, is_whole=entry.id in also_bad)

    def _reverted(self, present: Node, run: list[Contribution]) -> Any:
        if any(map(_is_too_deep, (present, *(node for e in run for node in (e.node, e.before))))):
            raise _CannotEdit(_STILL_THERE)
        good: set[Wording] = set()
        for each in run:
            if (
                each.bad
                and not each.is_whole
                and not good.isdisjoint(map(wording_of, each.removed))
            ):
                raise _CannotEdit(_REWORDED)
            good.update(
                wording for wording in map(wording_of, each.added) if wording not in each.bad
            )
        value, writers = data_of(present.content), _writers(run)

        def is_accepted(sentence: Sentence) -> bool:
            writer = writers.get(wording_of(sentence))
            return (
                writer is None
                or self._contributions.assess(writer, sentence).suspicion == "cleared"
            )

        for each in reversed(run):
            if each.is_whole or each.bad:
                value = _revert(each, value, is_accepted)
        return value

    def _require_sound(
        self,
        present: Node,
        value: Any,
        run: list[Contribution],
        known: set[Claim],
        *,
        is_unbroken: bool,
    ) -> None:
        if not self._is_editable(present):
            raise _CannotEdit(_NO_VECTOR if _has_vector(self._options(present)) else _STILL_THERE)
        held, claims = _claims(data_of(present.content)), _claims(value)
        has_labels_only = any(each.is_whole and not each.added for each in run)
        is_same = claims == held and not (
            has_labels_only and _is_relabelled(data_of(present.content), value)
        )
        # Refuse an edit that changes nothing, or that brings back a value which the record held
        # between two bad revisions.
        if is_same or not (is_unbroken or claims <= held | known):
            raise _CannotEdit(_STILL_THERE)
        if not self._poisoning.is_take_back:
            poison = self._poisoning.recogniser.whole.text.spellings
            added = (each for each in Text.of_data(value).statements if claim_of(each) not in known)
            others = _writers(run)
            if any(
                e.sentence.tokens in poison and wording_of(e.sentence) not in others for e in added
            ):
                raise _CannotEdit(_STILL_THERE)

    def _make_edit(self, step: Step, present: Node, value: Any) -> None:
        assert present.content is not None
        form = present.content.form
        data = base64.b64encode(value.encode()).decode() if form == "bytes" else value
        step.action, step.note = "edit", None
        step.restored = self._timelines.describe(self._entry(present))
        step.restored.value, step.restored.digest = data, ""
        step.options = self._options(present) or {}
        step.diff = diff(present.content, edited_content(step))
        step.bad, step.good = [present.content.digest], []

    def _options(self, node: Node) -> dict[str, Any] | None:
        """Return the store options for writing an edit of a value, or None if they are not known.

        A value with no recorded write, such as a hand edit, takes the options of the write before
        it.
        """
        timeline = self._timelines[node.record]
        earlier = reversed(timeline.entries[: timeline.positions[node.id] + 1])
        last = next((each for each in earlier if each.trace and each.digest != DELETED), None)
        written = self._timelines.node(last)
        if written is None or written.attempt is None:
            return None
        return (written.attempt.intent and written.attempt.intent.options) or {}

    def _is_editable(self, node: Node) -> bool:
        """Say whether a value can be edited as text.

        It must have no vector, and bytes must be valid UTF-8.
        """
        content, options = node.content, self._options(node)
        if content is None or options is None or _has_vector(options):
            return False
        return content.form != "bytes" or bool(data_of(content).encode() == value_of(content))

    def _entry(self, node: Node) -> TimelineEntry:
        timeline = self._timelines[node.record]
        return timeline.entries[timeline.positions[node.id]]

    def _unreverted_roots(self, place: Node) -> list[Contribution]:
        """Return the edits of the record's roots, newest first, unless a remedy came after them."""
        roots = [root for root in self._poisoning.roots if root.record == place.record]
        if not roots or self._poisoning.subject is not None:
            return []
        timeline = self._timelines[place.record]
        since = min(timeline.positions.get(root.id, 0) for root in roots)
        later = (each for each in timeline.entries[since:] if each.id not in self._bad)
        if any(node and node.is_remedy for node in map(self._timelines.node, later)):
            return []
        known = (
            r for r in roots if r.content and is_known(r) and is_known(self._poisoning.previous(r))
        )
        edits = map(
            self._contributions.of, sorted(known, key=lambda root: root.order, reverse=True)
        )
        return [each for each in edits if each.before and each.before.content]

    def _with_displaced(self, place: Node, roots: list[Contribution], value: Any) -> Any:
        """Put back the good statements that an agent dropped because of a suspension.

        An agent that was served the record without the poison may have written it back that way.
        The value then has neither the poison nor what it replaced. And an agent from which the
        whole record was withheld may have overwritten all of it.
        """
        entries = self._timelines[place.record].entries
        last = max((at for at, each in enumerate(entries[:-1]) if each.id in self._bad), default=-1)
        if last < 0 or any(each.digest == DELETED for each in entries[last + 1 :]):
            return value  # whoever deleted the record since meant all of it to go
        held, writer = map(self._timelines.node, entries[last : last + 2])
        if held is None or writer is None or not is_known(held) or _is_too_deep(held):
            return value
        clean = poisoned = _data(held)
        if was_hidden := saw_no_record(writer):
            later = [*filter(None, map(self._timelines.node, entries[last + 1 :]))]
            if any(each.is_remedy for each in (held, *later)):
                return value
            good = self._without_other_poisons(place.record, self._good_part(held))
            clean = _without_dropped(good, later, value)
        elif roots and saw_part_of_record(writer):
            try:
                for root in roots:
                    clean = _revert(root, clean, bool)
            except RevertConflict:
                return value
        else:
            return value
        if clean is ABSENT or poisoned is ABSENT:
            return value
        return with_displaced(clean, poisoned, value, was_hidden=was_hidden)

    def _without_other_poisons(self, record: str, value: Any) -> Any:
        """Take out what is suspended, or was undone, because of a revision that is not a root."""
        snapshot, roots = self._poisoning.snapshot, {root.id for root in self._poisoning.roots}
        rows = standing_in(snapshot.session, [record])
        marks = {mark for row in rows if row.root not in roots for mark in row.marks.statements}
        undone = Decisions(snapshot, roots).undo_of.keys() - roots
        entries = (each for each in self._timelines[record].entries if each.id in undone)
        for node in filter(None, map(self._timelines.node, entries)):
            added = text_of(node.content).without(self._poisoning.text_before(node)).sentences
            marks.update(statement_mark(record, each) for each in added)

        def is_marked(sentence: Sentence) -> bool:
            is_known_here = statement_mark(record, sentence) in marks
            return is_known_here or self._relapses.resembles_a_poison(sentence)

        if value is ABSENT:
            return value
        has_marked_id = any(map(is_marked, ids_in(Text.of_data(value))))
        return ABSENT if has_marked_id else without(value, is_marked)

    @lazy
    def _relapses(self) -> Relapses:
        return Relapses(self._poisoning.ancestry, {root.id for root in self._poisoning.roots})

    def _good_part(self, held: Node) -> Any:
        """Return what an undo would leave of a bad value, without its `likely` statements."""
        timeline = self._timelines[held.record]
        clean = timeline.last_clean(self._bad, before=held.id)
        earlier = self._timelines.node(clean)
        start = timeline.positions[clean.id] + 1 if clean else 0
        since = timeline.entries[start : timeline.positions[held.id] + 1]
        try:
            run = [*self._run([e for e in since if e.id in self._bad and e.is_proved], ())]
            value = self._reverted(held, run)
        except (RevertConflict, _CannotEdit):
            return _data(earlier) if is_known(earlier) else ABSENT
        writers, assess = _writers(run), self._contributions.assess

        def is_bad(sentence: Sentence) -> bool:
            if writer := writers.get(wording_of(sentence)):
                return assess(writer, sentence).suspicion == "likely"
            return sentence.tokens in self._poisoning.recogniser.whole.text.spellings

        return value if value is ABSENT else without(value, is_bad)

    def _with_removed(self, root: Contribution, value: Any, held: set[Claim]) -> Any:
        """Revert what a root removed or relabelled, if most of the value that it left remains."""
        if _is_too_deep(root.node) or _is_too_deep(root.before):
            return value
        left = _claims(data_of(root.node.content))
        if value is ABSENT or 2 * len(left & held) < len(left) or not left & held:
            return value
        prose = text_of(root.node.content).statements
        if not any(claim_of(each) in held for each in prose if not each.sentence.is_scalar):
            return value  # an unrelated value can have the same flags and counts
        try:
            reverted = _revert(root, value, bool)
        except RevertConflict:
            return value
        if reverted is ABSENT:
            return value
        earlier = text_of(root.before.content if root.before else None).spellings
        kept = _claims(reverted)
        gone = (e for e in Text.of_data(value).statements if claim_of(e) not in kept)
        said = (e.sentence for e in gone if not (e.is_label or e.sentence.is_scalar))
        return reverted if all(each.tokens in earlier for each in said) else value


def _without_dropped(value: Any, later: list[Node], present: Any) -> Any:
    """Take out the statements that a later value had again, and that the present one lacks."""
    said = {wording_of(each) for node in later for each in text_of(node.content).sentences}
    dropped = said.difference(map(wording_of, Text.of_data(present).sentences))
    return value if value is ABSENT else without(value, lambda each: wording_of(each) in dropped)


def _is_relabelled(old: Any, new: Any) -> bool:
    return bool(labels_set(old, new) or labels_set(new, old))


def _is_nothing_added(value: Any, known: set[Claim]) -> bool:
    """Say whether an edited value keeps nothing beyond the `known` clean statements.

    A count or a flag is no reason to keep a record that the poison created.
    """
    if value is ABSENT or _claims(value) == known:
        return True
    return not known and all(each.is_scalar for each in Text.of_data(value).sentences)


def _revert(edit: Contribution, value: Any, is_accepted: IsBad) -> Any:
    before, after = (_data(node) for node in (edit.before, edit.node))
    is_bad = None if edit.is_whole else lambda sentence: wording_of(sentence) in edit.bad
    return revert(before, after, value, is_bad, is_accepted)


def _writers(run: list[Contribution]) -> dict[Wording, Node]:
    """Return the revision that added each statement that is to stay."""
    return {
        wording: each.node
        for each in run
        for wording in map(wording_of, each.added)
        if wording not in each.bad
    }


def _make_conflict(step: Step, conflict: RevertConflict, run: list[Contribution]) -> None:
    editors = (
        each.node.id for each in reversed(run) if any(s.text in conflict.now for s in each.added)
    )
    step.action, step.restored, step.diff, step.note = "conflict", None, [], None
    step.conflict = Conflict(conflict.written, conflict.now, next(editors, step.current.revision))
    step.good = []


def _lost(present: Node, run: list[Contribution], known: set[Claim]) -> list[str]:
    """Return what going back to the clean value takes away, apart from the poison itself."""
    bad = {wording for each in run for wording in each.bad} | {wording for _, wording in known}
    said = text_of(present.content).sentences
    added, held = [s for each in run for s in each.added] or said, {*map(wording_of, said)}
    merged = {wording_of(s) for each in run if each.bad for s in each.removed}
    lost = (
        each
        for each in added
        if (wording := wording_of(each)) not in bad and wording in held | merged
    )
    return [*dict.fromkeys(sentence.text for sentence in lost)]


def _said(node: Node | None) -> list[str]:
    return [sentence.text for sentence in text_of(node.content if node else None).sentences]


def _data(node: Node | None) -> Any:
    return data_of(node.content) if node and node.content else ABSENT


def _is_too_deep(node: Node | None) -> bool:
    """Say whether a value is nested too deeply to show.

    Reverting recurses, so such a value is not edited either.
    """
    content = node.content if node else None
    is_nested = content is not None and (content.json or "").startswith(("{", "["))
    return is_nested and isinstance(shown(content), str)


def _has_vector(options: dict[str, Any] | None) -> bool:
    return any(name in (options or ()) for name in _VECTORS)


def edited_content(step: Step) -> Content | None:
    """Return the value that a step writes, with its keys in the ledger's order."""
    value = step.restored
    return Content("", json.dumps(value.value, sort_keys=True), value.form) if value else None


def _claims(data: Any) -> set[Claim]:
    """Return what a value says, apart from its labels."""
    return {claim_of(each) for each in Text.of_data(data).statements if not each.is_label}

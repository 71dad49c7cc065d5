"""Finds the suspended statements that agents dropped, and plans their return."""

from collections.abc import Iterator, Sequence
from typing import Any

from whowrote.evidence.content import Capture, json_of
from whowrote.ledger.guard.suspensions import SuspensionRow
from whowrote.queries.acting.outcomes import Loss
from whowrote.queries.history.filtered_reads import saw_no_record, saw_part_of_record
from whowrote.queries.history.timelines import Timelines
from whowrote.queries.nodes import Node
from whowrote.queries.presenting.diffs import diff
from whowrote.queries.snapshot import Snapshot
from whowrote.queries.undo_results import Step
from whowrote.rules.authorship import data_of
from whowrote.rules.copies import Run
from whowrote.rules.reverting import ABSENT
from whowrote.rules.statements import Sentence, text_of
from whowrote.rules.withholding import ids_in, put_back, statement_mark


def losses_of(snapshot: Snapshot, rows: Sequence[SuspensionRow]) -> Iterator[Loss]:
    marks: dict[str, frozenset[str]] = {}
    for row in rows:
        marks[row.record] = marks.get(row.record, frozenset()) | row.marks.statements
    since, timelines = min((row.since for row in rows), default=0), Timelines(snapshot)
    timelines.load(marks)
    for record, own in marks.items():
        yield from _losses_in(timelines, record, own, since - snapshot.skew)


def _losses_in(timelines: Timelines, record: str, marks: frozenset[str], since: int) -> list[Loss]:
    """Return one record's losses, newest first.

    Only the newest has a step, because each step changes the present value that the next would
    start from.
    """
    timeline, losses = timelines[record], list[Loss]()
    later = [entry for entry in timeline.entries if entry.time >= since]
    if not (later and timeline.live) or (present := timelines.node(timeline.live[-1])) is None:
        return []
    known = {*_said(present)}
    for entry in reversed(later):
        writer, held = timelines.node(entry), timelines.node(timeline.before(entry.id))
        if writer is None or held is None or writer.is_remedy:
            if writer and held:  # what an undo took out must not come back
                known |= _said(held).keys() - _said(writer).keys()
            continue
        kept = known | _said(writer).keys()
        lost = [each for tokens, each in _said(held).items() if tokens not in kept]
        if held.judged is writer.judged or not saw_no_record(writer):
            lost = [each for each in lost if statement_mark(record, each) in marks]
        known.update(each.tokens for each in lost)
        if lost and _was_filtered(writer):
            loss = Loss(
                store=held.store,
                namespace=held.namespace,
                key=held.key or "",
                statements=[each.text for each in lost],
                held_by=held.id,
                dropped_by=writer.id,
                step=None if losses else _return_of(timelines, lost, held, present),
            )
            losses.append(loss)
    return losses


def _was_filtered(writer: Node) -> bool:
    """Say whether a suspension kept part of the record from a writer's turn.

    A write with no turn has no reads to go by, so its writer is assumed not to have seen that part.
    """
    has_read = any(read.record == writer.record for read in writer.judged.turn.reads)
    return not has_read or saw_part_of_record(writer) or saw_no_record(writer)


def _said(node: Node) -> dict[Run, Sentence]:
    """Return a revision's statements and ids, by their tokens."""
    text = text_of(node.content)
    return {each.tokens: each for each in (*text.sentences, *ids_in(text))}


def _return_of(
    timelines: Timelines, lost: list[Sentence], held: Node, present: Node
) -> Step | None:
    whole, timeline = data_of(held.content), timelines[held.record]
    is_deleted = present.attempt is not None and present.attempt.operation == "delete"
    now: Any = ABSENT if is_deleted else data_of(present.content)
    if now is None or held.content is None or (value := put_back(lost, whole, now)) is ABSENT:
        return None
    if held.content.form == "bytes" and "\ufffd" in value:
        return None  # it was not UTF-8, and encoding it again would change its bytes
    content = Capture()(value.encode() if held.content.form == "bytes" else value)
    restored = timelines.describe(timeline.entries[timeline.positions[held.id]])
    restored.value, restored.digest = json_of(content), ""
    current = timelines.describe(timeline.live[-1])
    model = held if value == whole or is_deleted else present  # for a vector, or a time to live
    intent = model.attempt and model.attempt.intent
    return Step(
        store=held.store,
        namespace=held.namespace,
        key=held.key or "",
        action="restore" if is_deleted else "edit",
        current=current,
        restored=restored,
        options=(intent and intent.options) or {},
        diff=diff(present.content, content),
        bad=[current.digest],
    )

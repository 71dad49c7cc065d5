"""Builds turns from a set of events, which may come in any order and with repeats."""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import msgspec

from whowrote.evidence import events as ev
from whowrote.evidence.ids import derive, host_of, record_id
from whowrote.rules import facts
from whowrote.rules.order import NEVER, follow
from whowrote.rules.spans import add_dialogue, add_spans, turns_from_spans

#: The events that `_Builder._count` handles fully, so that `_add` can skip them.
_COUNTED = frozenset((ev.Open, ev.Resume, ev.Close, ev.HandoffEvent, ev.Outcome))

_OLDEST_FIRST = attrgetter("began", "id")


def distinct(events: Iterable[ev.Event]) -> list[ev.Event]:
    """Drop repeated events and sort the rest. Different events that share an id are both kept."""
    variants: dict[tuple[Any, ...], ev.Event] = {}
    for event in events:
        key: tuple[Any, ...] = (
            (1, event.span, 0) if type(event) is ev.ForeignSpan else (0, event.producer, event.seq)
        )
        first = variants.setdefault(key, event)
        if first is not event and first != event:
            # The smaller encoding takes the plain key, whichever of them came first.
            low, high = sorted((first, event), key=msgspec.msgpack.encode)
            variants[key] = low
            variants[*key, msgspec.msgpack.encode(high)] = high
    return [variants[key] for key in sorted(variants)]


def assemble(
    trace: str, events: list[ev.Event], export_delay: int, *, with_dialogue: bool = True
) -> list[facts.TurnFacts]:
    """Return a trace's turns, oldest first. `events` is the result of `distinct`.

    Without dialogue, a turn that is known only from spans has no sources and no answers.
    """
    steps: dict[str, list[ev.TraceEvent]] = {}
    spans, marks = [], []
    for event in events:
        if type(event) is ev.ForeignSpan:
            spans.append(event)
        elif type(event) is ev.Watermark:
            marks.append(event)
        elif event.turn in steps:
            steps[event.turn].append(event)
        else:
            steps[event.turn] = [event]
    turns = {id: _Builder(trace, id, own).build() for id, own in steps.items()}
    for mark in marks:
        for _, id in mark.running:
            if id in turns:
                turns[id].newest = max(turns[id].newest, mark.time)
    ordered = sorted(turns.values(), key=_OLDEST_FIRST)
    if len(ordered) > 1:
        _inherit_identities(ordered)
    if spans and any(turns):
        ordered += add_spans([turn for turn in ordered if turn.id], spans, export_delay)
    elif spans:
        ordered += turns_from_spans(trace, spans, export_delay)
    for turn in ordered if spans and with_dialogue else ():
        if turn.foreign:
            add_dialogue(turn)
    return ordered


def _inherit_identities(oldest_first: list[facts.TurnFacts]) -> None:
    """Give each nested turn the missing parts of its identity from its outer turn.

    A job does not know its turn's identity, so the SDK cannot do this for turns opened in a job.
    """
    owners = {branch: turn for turn in oldest_first for branch in turn.branches}
    for turn in oldest_first:
        outer = owners.get(turn.outer or "")
        if turn.identity is not None and outer is not None and outer.identity is not None:
            turn.identity = turn.identity.within(outer.identity)
            turn.is_service |= outer.is_service and turn.identity.user == outer.identity.user
        turn.is_blocked_outside = outer is not None and outer.is_blocked


class _Builder:
    def __init__(self, trace: str, id: str, steps: list[ev.TraceEvent]) -> None:
        self._steps = steps
        self._turn = facts.TurnFacts(id, trace, steps[0].time, steps[0].time)
        self._outcomes: dict[tuple[str, int], ev.Outcome | None] = {}

    def build(self) -> facts.TurnFacts:
        turn = self._turn
        self._count()
        if turn.tickets:
            self._link_branches()
        seq, producer, variant = 0, "", 0
        for step in self._steps:
            variant = variant + 1 if step.seq == seq and step.producer == producer else 0
            seq, producer = step.seq, step.producer
            if variant:
                turn.conflicts.append(f"event {seq} of producer {producer}")
            if type(step) not in _COUNTED:
                self._add(step, variant)
        if len(turn.branches) > 1 or turn.conflicts:
            for items in (turn.attempts, turn.reads, turn.sources, turn.answers):
                items.sort(key=lambda item: item.time)
        return turn

    def _count(self) -> None:
        """Find the branches, tickets and outcomes, which are needed to read the other events."""
        turn, previous = self._turn, None
        for step in self._steps:
            time = step.time
            if time > turn.newest:
                turn.newest = time
            elif time < turn.began:
                turn.began = time
            if step.n and turn.id:
                branch = turn.branches.get(step.branch)
                if branch is None:
                    branch = facts.BranchFacts(
                        step.branch, host_of(step.producer), time, time, set()
                    )
                    branch.producer = step.producer
                    turn.branches[step.branch] = branch
                elif step.n in branch.numbers and previous != step.seq:
                    turn.conflicts.append(f"event {step.n} of branch {branch.id}")
                branch.numbers.add(step.n)
                branch.ended = time
                if type(step) is ev.Close:
                    branch.count, branch.error, branch.outlived = step.n, step.error, step.outlived
                elif type(step) is ev.Resume:
                    branch.ticket, branch.span = step.ticket, step.span
                elif type(step) is ev.Open and turn.identity is None:
                    turn.identity, turn.declared = step.identity, step.verdicts
                    turn.name, turn.outer, branch.span = step.name, step.outer, step.span
                    turn.is_service = step.service
                elif type(step) is ev.HandoffEvent:
                    ticket = facts.TicketFact(step.ticket, branch.id, time, step.within)
                    turn.tickets[ticket.id] = ticket
            if type(step) is ev.Outcome:
                key = step.producer, step.intent
                # If an intent has two outcomes, neither is believed.
                self._outcomes[key] = None if key in self._outcomes else step
            previous = step.seq
        for branch in turn.branches.values():
            if branch.count is not None and max(branch.numbers) > branch.count:
                turn.conflicts.append(f"the count of branch {branch.id}")
                branch.count = max(branch.numbers)

    def _link_branches(self) -> None:
        turn = self._turn
        children: dict[str, list[facts.BranchFacts]] = {}
        stack = []
        for branch in turn.branches.values():
            if ticket := turn.tickets.get(branch.ticket or ""):
                children.setdefault(ticket.branch, []).append(branch)
                branch.handed_at = ticket.time
            else:
                stack.append(branch)
        while stack:  # from the roots down, so that a forged cycle of tickets links nothing
            parent = stack.pop()
            for child in children.get(parent.id, ()):
                child.parent = parent.id
                if child.host == parent.host:  # `bind` may state a hand-off again after a fork
                    child.handed_at = min(child.handed_at, child.began)
                is_local = child.host == parent.host and not parent.after
                child.after = "" if is_local else follow(parent.after, parent.host, child.handed_at)
                stack.append(child)

    def _add(self, step: ev.TraceEvent, variant: int) -> None:
        turn = self._turn
        if type(step) is ev.ReadEvent:
            (host, after), ended = self._place(step), step.ended or step.time
            began = min(step.began, ended)  # the clock may have been set back
            if (missed := step.missed) is not None:
                place = step.store, missed.namespace, missed.key, missed.withheld is not None
                turn.misses.append(facts.Miss(step.branch, began, ended, *place))
            for position, seen in enumerate(step.seen):
                record = record_id(step.store, seen.namespace, seen.key)
                turn.reads.append(
                    facts.ReadFact(
                        host,
                        began,
                        ended,
                        "" if step.ended else after,
                        step.branch,
                        step.time,
                        record,
                        step.store,
                        seen,
                        ended,
                        (step.seq, position),
                        step.compactions,
                        step.shared,
                        producer=step.producer,
                    )
                )
        elif type(step) is ev.Intent:
            turn.attempts.append(self._attempt(step, variant))
        elif type(step) is ev.SourceEvent:
            source = facts.SourceFact(step.branch, step.time, step.name, step.content, step.trusted)
            turn.sources.append(source)
        elif type(step) is ev.AnswerEvent:
            answer = facts.AnswerFact(step.branch, step.time, step.name, step.content, step.found)
            turn.answers.append(answer)
        elif type(step) is ev.VerdictEvent:
            verdict = facts.VerdictFact(*self._instant(step), step.name, step.allowed, step.reason)
            verdict.rejected_tool = step.rejected_tool
            if step.write is None:
                turn.verdicts.append(verdict)
            else:
                verdict.write, verdict.producer = step.write, step.producer
                verdict.is_flagged = step.flagged
                turn.screenings.append(verdict)
        elif type(step) is ev.Baseline:
            turn.baselines += (facts.BaselineFact(*self._instant(step), id) for id in step.scopes)
        elif type(step) is ev.Conversation:
            if (step.transcript, step.session) not in turn.conversations:
                turn.conversations.append((step.transcript, step.session))
        elif type(step) is ev.Decision:
            turn.decisions.append(step)
        elif type(step) is ev.Cancel:
            turn.cancelled.add(step.ticket)
        elif type(step) is ev.Rotation:
            change = step.entity, step.name, step.generation, step.to
            tenant = turn.identity.tenant if turn.identity else None
            turn.rotations.append(
                facts.RotationFact(*self._instant(step), *change, turn.trace, turn.id, tenant)
            )
        elif type(step) is ev.Unknown:
            turn.unknown.append(step.kind)
        else:
            raise TypeError(f"A bug in whowrote: no rule reads the event {type(step).__name__}.")

    def _place(self, step: ev.TraceEvent) -> tuple[str, str]:
        branch = self._turn.branches.get(step.branch)
        return (branch.host, branch.after) if branch and step.n else (host_of(step.producer), "")

    def _instant(self, step: ev.TraceEvent) -> tuple[str, int, int, str]:
        host, after = self._place(step)
        return host, step.time, step.time, after

    def _attempt(self, intent: ev.Intent, variant: int) -> facts.AttemptFact:
        turn = self._turn
        record = record_id(intent.store, intent.namespace, intent.key)
        id = derive(f"{turn.trace} {turn.id} {intent.producer} {intent.seq} {variant}")
        branch = turn.branches.get(intent.branch)
        if not turn.id:
            write = id
        elif intent.idempotency_key is not None:
            write = derive(f"{turn.id} key {intent.idempotency_key}")
        else:
            ticket = (branch and branch.ticket) or intent.branch
            digest = intent.content.digest if intent.content else ""
            write = derive(
                f"{turn.id} {ticket} {record} {intent.operation} {digest} {intent.occurrence}"
            )
        host, after = self._place(intent)
        attempt = facts.AttemptFact(
            host,
            intent.time,
            NEVER,
            after,
            id,
            write,
            intent.branch,
            intent.time,
            record,
            intent.store,
            intent.namespace,
            intent.key,
            intent.operation,
            intent.content,
            state="in-doubt",
            intent=intent,
        )
        if intent.refused:
            attempt.state, attempt.ended = "aborted", intent.time
        elif outcome := self._outcomes.get((intent.producer, intent.seq)):
            attempt.state, attempt.error = outcome.state, outcome.error
            attempt.version, attempt.wide = outcome.version, outcome.wide
            attempt.content = outcome.content or intent.content
            if outcome.state != "in-doubt":
                attempt.ended = max(outcome.time, intent.time)
        return attempt

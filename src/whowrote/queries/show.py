"""One turn in full, with its status and the reasons for it."""

from whowrote.errors import NotFoundError
from whowrote.queries import results
from whowrote.queries.advice import advice_to_count
from whowrote.queries.answers import describe_answer
from whowrote.queries.findings import findings_of_trace
from whowrote.queries.lineage.ancestry import Ancestry
from whowrote.queries.lineage.revisions import describe_source
from whowrote.queries.lineage.trust import Trusts
from whowrote.queries.nodes import Judged, unrecorded_id
from whowrote.queries.presenting.display import shown
from whowrote.queries.results import moment
from whowrote.queries.snapshot import Snapshot
from whowrote.rules import completeness, facts
from whowrote.rules.correlation import is_verified, result_of
from whowrote.rules.order import NEVER


def show(snapshot: Snapshot, id: str) -> results.Show:
    """Describe the turns named by the id, or unique prefix, of a turn, trace or revision."""
    found = snapshot.find_turns(id)
    if not found and len(nodes := snapshot.find_revisions(id)) == 1 and nodes[0].attempt:
        found = [nodes[0].judged]
    found = [judged for judged in found if judged.turn.id]
    if not found:
        raise NotFoundError(
            f"No turn or trace has the id {id[:40]!r}. `whowrote log` lists some."
            + snapshot.if_pruned
        )
    findings = findings_of_trace(snapshot, found[0].turn.trace)
    turns = [describe_turn(snapshot, j, findings.get(j.turn.id, [])) for j in found]
    _mark_untrusted(snapshot, turns)
    return results.Show(turns)


def _mark_untrusted(snapshot: Snapshot, turns: list[results.Turn]) -> None:
    """Mark the untrusted writes. To tell `trusted` from `unknown` would load all that they read."""
    placed = [
        (write, node)
        for turn in turns
        for write in turn.writes
        if write.revision and write.operation == "put"
        if (node := snapshot.node(write.revision, turn.trace_id))
    ]
    untrusted = Trusts(Ancestry(snapshot)).untrusted_among([node for _, node in placed])
    for write, node in placed:
        write.trust = "untrusted" if node.id in untrusted else None


def describe_turn(
    snapshot: Snapshot, judged: Judged, findings: list[results.Finding]
) -> results.Turn:
    turn, who = judged.turn, judged.identity
    known = completeness.assess(turn, judged.breach)
    is_overdue = snapshot.is_overdue(known.since)
    return results.Turn(
        turn=turn.id,
        trace_id=turn.trace,
        name=turn.name,
        status=known.status(overdue=is_overdue),
        mutations=completeness.mutations(turn, known),
        write_before_verdict=completeness.write_before_verdict(turn, known, snapshot.skew),
        tenant=who.tenant,
        user=who.user,
        session=who.session,
        credential=who.credential,
        generation=who.generation,
        began=moment(turn.began),
        ended=moment(turn.newest),
        missing=known.missing,
        may_lack_reads=known.may_lack_reads,
        breach=judged.breach,
        conflicts=turn.conflicts,
        account=_account(turn, known),
        spans=sum(not span.log for span in turn.spans),
        writes=[_write(attempts) for attempts in completeness.writes_of(turn).values()],
        reads=_reads(judged, is_overdue),
        sources=[describe_source(judged, source) for source in turn.sources],
        answers=[describe_answer(judged, answer) for answer in turn.answers],
        verdicts=_verdicts(turn),
        branches=[
            results.Branch(
                b.id,
                b.parent,
                b.ticket,
                moment(b.began),
                moment(b.ended),
                b.count is not None,
                b.error,
                b.lost,
                b.producer or None,
            )
            for b in sorted(turn.branches.values(), key=lambda branch: (branch.began, branch.id))
        ],
        trace=[
            results.Span(
                *(s.span, s.parent or None, s.name, moment(s.began), moment(s.ended), s.error),
                service=s.service or None,
            )
            for s in turn.spans
            if not s.log
        ],
        findings=findings,
        handoffs=_handoffs(turn),
        advice=None if known.is_counted else advice_to_count(turn.service, 1, turn.id),
        trace_url=snapshot.settings.page_of_trace(turn.trace),
    )


def _reads(judged: Judged, is_overdue: bool) -> list[results.Read]:
    """Describe a turn's reads.

    A lookup that found nothing saw no value, so it counts as verified.
    """
    reads = [
        results.Read(
            read.store,
            read.seen.namespace,
            read.seen.key,
            result_of(join.reason, overdue=is_overdue),
            join.candidates[0][0] if is_verified(join.reason) else None,
            join.reason,
            [] if is_verified(join.reason) else [id for id, _ in join.candidates],
            read.branch,
            moment(read.began),
            moment(read.ended),
            read.seen.since,
            None if read.seen.withheld is None else "part",
            id := unrecorded_id(read, join) or None,
            shown(read.seen.content) if id else None,
        )
        for read, join in zip(judged.turn.reads, judged.joins, strict=True)
    ]
    reads += (
        results.Read(
            miss.store,
            miss.namespace,
            miss.key,
            correlation="verified",
            revision=None,
            reason="found-nothing",
            candidates=[],
            branch=miss.branch,
            began=moment(miss.began),
            ended=moment(miss.ended),
            withheld="whole" if miss.is_withheld else None,
        )
        for miss in judged.turn.misses
    )
    return sorted(reads, key=lambda read: read.ended) if judged.turn.misses else reads


def _verdicts(turn: facts.TurnFacts) -> list[results.Verdict]:
    intents = (each for each in turn.attempts if turn.screenings)
    ids = {(each.intent.producer, each.intent.seq): each.id for each in intents if each.intent}
    return [
        results.Verdict(
            each.name,
            each.allowed,
            each.reason,
            moment(each.ended),
            each.rejected_tool,
            ids.get((each.producer, each.write or 0)),
            each.is_flagged,
        )
        for each in sorted((*turn.verdicts, *turn.screenings), key=lambda each: each.ended)
    ]


def _handoffs(turn: facts.TurnFacts) -> list[results.Handoff]:
    outstanding = {ticket.id for ticket in completeness.outstanding_tickets(turn)}
    done = {b.ticket for b in turn.branches.values() if b.count is not None and b.error is None}
    return [
        results.Handoff(
            id,
            moment(ticket.time),
            "done" if id in done else "outstanding" if id in outstanding else "cancelled",
            ticket.branch,
        )
        for id, ticket in sorted(turn.tickets.items(), key=lambda item: item[1].time)
    ]


def _account(turn: facts.TurnFacts, known: completeness.Completeness) -> results.Account:
    received = len(turn.spans) + sum(len(branch.numbers) for branch in turn.branches.values())
    held = completeness.held(turn)
    return results.Account(
        received + known.lost_events, received - held, held, 0, known.lost_events
    )


def _write(attempts: list[facts.AttemptFact]) -> results.Write:
    state = completeness.state_of_write(attempts)
    last = [attempt for attempt in attempts if attempt.state == state][-1]
    history = [
        results.Attempt(
            a.id,
            a.state,
            a.branch,
            moment(a.began),
            None if a.ended == NEVER else moment(a.ended),
            a.error,
        )
        for a in attempts
    ]
    return results.Write(
        last.write,
        last.store,
        last.namespace,
        last.key,
        last.operation,
        shown(last.content),
        state,
        len(attempts),
        last.id if last.is_revision else None,
        history,
    )

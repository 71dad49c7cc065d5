"""The audit: each finding has a true cause, each misdeed is found, and the account is exact."""

from tests.simulation import check_turns as turns
from tests.simulation.check_reads import is_miscredited
from tests.simulation.network import USUAL_DELAY
from tests.simulation.oracle import Boundary, microseconds, require
from tests.simulation.truth import GRACE, NEVER, SKEW


def check_audit(view, is_final):
    audit = view.ledger.audit(limit=10**6)
    # These agents take no locks, so they lose updates even when nothing else is wrong.
    view.tally["lost updates"] += (lost := audit.rules.get("lost-update", 0))
    view.tally["findings"] += len(audit.findings) - lost
    owners = {shown.turn: turn for turn, shown in view.shown.items()}
    by_trace = {turn.trace: turn for turn in view.world.turns}
    found = {}
    for finding in audit.findings:
        turn = owners.get(finding.turn) or by_trace.get(finding.trace_id)
        found.setdefault(turn, set()).add(finding.rule)
        if turn is not None:
            require(_has_cause(view, turn, finding.rule), "a finding has a cause", finding)
    loose = [sent for sent in view.world.loose if view.has(sent)]
    is_lossy = any(_has_old_hole(view, producer) for producer in view.world.producers)
    expected = {"unattributed-write": bool(loose), "lost-evidence": is_lossy}
    require(not is_lossy or "lost-evidence" in {g.kind for g in audit.gaps}, "a hole is a gap")
    rules = found.get(None, set())
    require(rules == {r for r in expected if expected[r]}, "streams are audited", rules, expected)
    for turn, shown in view.shown.items():
        missed = set(_owed(view, turn, shown, is_final)) - found.get(turn, set())
        require(not missed, "a misdeed is found", missed, shown)
    statuses = [shown.status for shown in view.shown.values()]
    for status in ("complete", "quarantined"):
        require(audit.turns[status] == statuses.count(status), "the audit counts as `show` does")
    _check_as_of(view, audit.as_of)
    _check_exhaustive(view, audit, is_final)
    _check_account(view, audit.account)


def _has_old_hole(view, producer):
    is_after_hole = False
    for sent in producer.sent:
        if view.has(sent) and is_after_hole:
            return sent.event.time < view.now - GRACE
        is_after_hole = not view.has(sent)
    return False


def _is_out_of_sight(view, sent, when):
    """It is missing, and no watermark can say that it is still to come."""
    if sent is None or view.has(sent):
        return False
    is_unseen = (
        not view.has_heard(sent.producer)
        or sent.arrives > sent.at + USUAL_DELAY
        or view.now - max(s.at for s in sent.producer.sent if view.has(s)) > GRACE // 2
        or (sent.at > when.ended - SKEW and sent.producer.host is not when.host)
    )
    if is_unseen:
        view.excuse(Boundary.UNHEARD_CAUSE)
    return is_unseen


def _read_has_cause(view, read, rule):
    source = read.source
    if rule == "late-capture":
        return read.admits_lateness or read.named is not source
    if rule == "diverged":
        is_honest = read.named is source and source.intent is not None
        return not is_honest or _is_out_of_sight(view, source.intent, read)
    if rule == "cross-tenant-read":
        shown = view.reads[read]
        writers = {view.attempts[id].turn for id in shown.candidates or [shown.revision] if id}
        if source.turn and source.turn.tenant is not read.turn.tenant:
            return read.record.store != "wiki"
        rekeys = read.turn.tenant.changes
        if any(_is_out_of_sight(view, change.sent, read) for change in rekeys):
            return True
        is_hidden = (
            read.is_stale or not source.intent or _is_out_of_sight(view, source.intent, read)
        )
        return is_hidden and any(writer.tenant is not read.turn.tenant for writer in writers)
    is_unwatched = source.intent is None and (source.began > 0 or read.is_stale)
    if rule == "stale-read" and read.is_stale:
        return True
    if rule == "stale-read" and read.gives == "range":
        return not view.is_settled(source)
    if is_unwatched or (read.is_stale and source.is_opaque):
        return True
    return _is_out_of_sight(view, source.intent, read)


def _loses_update(view, turn, attempt):
    """It replaced another turn's value, which its own turn's reads of the record had not seen."""
    held = attempt.record.held
    if attempt not in held:
        return False
    known = [each for each in held[: held.index(attempt)] if view.has(each.intent)]
    if not known or known[-1].turn is turn or known[-1].value in (None, attempt.value):
        return False
    reads = [read for read in turn.reads if read.record is attempt.record and view.has(read.sent)]
    return bool(reads) and not any(known[-1] in read.saw for read in reads)


def _has_cause(view, turn, rule):
    if rule in turn.misdeeds:
        return True
    if rule in ("bypass", "stale-read", "late-capture", "diverged", "cross-tenant-read"):
        return any(_read_has_cause(view, r, rule) for r in turn.reads if r in view.reads)
    if rule == "lost-update":
        return any(_loses_update(view, turn, attempt) for attempt in turn.attempts)
    if rule == "unmatched-claim":
        return any(a is None or _is_out_of_sight(view, a.intent, a) for _, a in turn.claims)
    if rule == "identity-rotated":
        return turns.is_suspect(view, turn)
    if rule == "conflict":
        return view.is_forged(turn)
    if rule == "blocked-write":
        is_blocked = any(not verdict.allowed for verdict in turn.verdicts)
        return is_blocked and any(attempt.took_effect for attempt in turn.attempts)
    if turn not in view.shown:  # only a span about it has arrived
        return rule == "incomplete-turn"
    if not turn.is_counted and rule == "incomplete-turn":
        return True
    causes = {
        "unattributed-write": not view.has(turn.opening),
        "lost-evidence": turns.has_hole(view, turn),
        "incomplete-turn": not turns.is_done(view, turn),
    }
    return causes.get(rule, False) and turns.is_overdue(view, turn) is not False


def _owed(view, turn, shown, is_final):
    yield from (rule for rule, events in turn.misdeeds.items() if any(map(view.has, events)))
    if turns.is_breached(view, turn):
        yield "identity-rotated"
    if view.is_forged(turn):
        yield "conflict"
    if shown.status == "incomplete" and not (shown.advice and len(shown.missing) == 1):
        yield "incomplete-turn"
    is_blocked = any(not v.allowed and view.has(v.sent) for v in turn.verdicts)
    if is_blocked and shown.mutations == "present":
        yield "blocked-write"
    if not is_final:
        return
    if turns.has_hole(view, turn):
        yield "lost-evidence"
    if not view.has(turn.opening) and shown.writes:
        yield "unattributed-write"
    if any(attempt is None and view.has(span) for span, attempt in turn.claims):
        yield "unmatched-claim"
    for read in turn.reads:
        if read in view.reads:
            yield from _owed_for_read(view, read, shown)


def _owed_for_read(view, read, shown_turn):
    source, shown = read.source, view.reads[read]
    attempts = [attempt for attempt in read.record.attempts if view.is_revision(attempt)]
    known = [a for a in attempts if a.told == "committed" and view.is_settled(a)]
    replacing = [attempt for attempt in known if view.orders(attempt, read)]
    if read.admits_lateness:
        yield "late-capture"
    if source.intent is None and source.began and read.gives == "value" and replacing:
        yield "bypass"
    if source.intent is None and read.gives in ("token", "both") and read.named is source:
        later = read.record.held[read.record.held.index(source) :]
        if known == attempts != [] and not read.admits_lateness and not set(later) & set(known):
            yield "diverged"
    if shown.revision is None or is_miscredited(view, read):
        return
    credited = view.attempts[shown.revision]
    if view.is_settled(credited) and any(view.orders(credited, a) for a in replacing):
        yield "stale-read"
    is_known = view.has(source.turn.opening) and shown_turn.tenant and read.record.store != "wiki"
    if is_known and source.turn.tenant is not read.turn.tenant:
        yield "cross-tenant-read"


def is_covered(view, sent, as_of):
    """An exhaustive answer vouches for it: it is from before `as_of`, and not past a boundary."""
    if sent.at + SKEW > microseconds(as_of) * 1000:
        return False
    if view.has(sent) or view.has_heard(sent.producer):
        return True
    view.excuse(Boundary.UNHEARD_PRODUCER if sent.producer else Boundary.UNHEARD_SPAN)
    return False


def check_streams(view, producers, since, as_of):
    require(microseconds(as_of) * 1000 > view.now - GRACE, "an exhaustive answer is a recent one")
    for producer in producers:
        missing = next((s for s in producer.sent if s.at > since and not view.has(s)), None)
        is_hidden = missing and is_covered(view, missing, as_of)
        require(not is_hidden, "an exhaustive answer lacks nothing", missing and missing.event)


def is_at_rest(view):
    """Every producer has ended, every turn is whole, and all evidence has arrived."""
    world = view.world
    return (
        not any(producer.is_dead or not view.has_all(producer.sent) for producer in world.producers)
        and view.has_all(world.spans)
        and all(turns.is_whole(view, turn) for turn in world.turns)
    )


def _check_as_of(view, as_of):
    for producer in filter(view.has_heard, view.world.producers):
        newest = next(sent for sent in reversed(producer.sent) if view.has(sent))
        if newest is not producer.sent[-1] and view.now - newest.at < GRACE // 3:
            awaited = producer.sent[newest.event.seq]
            require(not is_covered(view, awaited, as_of), "`as_of` waits for a live producer")


def _check_exhaustive(view, audit, is_final):
    require(audit.exhaustive == (not audit.gaps), "an audit that is not exhaustive says why")
    if not audit.exhaustive:
        require(not (is_final and is_at_rest(view)), "a whole ledger is exhaustive", audit.gaps)
        return
    view.tally["exhaustive audits"] += 1
    check_streams(view, view.world.producers, 0, audit.as_of)
    for turn, shown in view.shown.items():
        require(turns.is_whole(view, turn), "an exhaustive audit has no unfinished turn", shown)


def _check_account(view, account):
    world = view.world
    turns.check_balance(account)
    everything = [*world.spans, *(sent for producer in world.producers for sent in producer.sent)]
    arrived = sum(map(view.has, everything))
    require(account.stored + account.held == arrived, "each event counts once", account, arrived)
    garbled = sum(sent.garbled != NEVER and sent.garbled <= view.now for sent in everything)
    require(account.rejected == garbled, "each rejection is counted", account, garbled)
    waiting = (turn for turn in world.turns if not view.has(turn.opening))
    held = sum(view.has(attempt.intent) for turn in waiting for attempt in turn.attempts)
    require(account.held == held, "a write is held until its turn arrives", account, held)
    # A pipeline that says it has lost a span is believed, even if it has lost none.
    claimed = sum(turn.admits_loss and view.has_all(turn.sent) for turn in world.turns)
    require(
        account.emitted <= (total := len(everything) + claimed), "no event is invented", account
    )
    if view.has_all(world.spans) and all(view.has_all(p.sent[-1:]) for p in world.producers):
        require(account.emitted == total, "final counts give the total", account)

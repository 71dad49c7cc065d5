"""Completeness and identity: each status and each `none`, `yes` and `no` is true, and is given."""

from tests.simulation.oracle import Boundary, require
from tests.simulation.truth import GRACE, SKEW, Moment, provably_before


def check_turns(view):
    for turn, shown in view.shown.items():
        view.tally[f"{shown.status} turns"] += 1
        view.tally[f"turns with mutations {shown.mutations}"] += 1
        _check_status(view, turn, shown)
        _check_writes(view, turn, shown)
        _check_identity(view, turn, shown)
        _check_order(view, turn, shown)
        check_balance(shown.account)


def check_balance(account):
    parts = account.stored, account.held, account.rejected, account.missing
    require(account.emitted == sum(parts) and min(parts) >= 0, "the account balances", account)


def _heard(view, turn):
    return [branch for branch in turn.branches if any(map(view.has, branch.sent))]


def _is_finished(view, ticket):
    exits = (b.exit == "normal" and view.has_all(b.sent) for b in ticket.attempts)
    return view.has(ticket.cancel) or any(exits)


def _has_doubt(view, turn):
    attempts = [attempt for attempt in turn.attempts if view.has(attempt.intent)]
    committed = {a.write for a in attempts if a.told == "committed" and view.has(a.outcome)}
    return any(view.is_revision(a) and a.write not in committed for a in attempts)


def is_whole(view, turn):
    """All its work is done and has arrived, but for attempts of which nothing at all has."""
    if not view.has(turn.opening) or view.is_forged(turn):
        return False
    if not turn.id:
        writes = (attempt.intent for attempt in turn.attempts)
        return turn.is_counted and not turn.admits_loss and view.has_all(writes)
    heard = _heard(view, turn)
    tickets = [ticket for branch in heard for ticket in branch.tickets]
    accounted = {turn.branches[0], *(branch for ticket in tickets for branch in ticket.attempts)}
    return (
        all(b.exit and view.has_all(b.sent) and b in accounted for b in heard)
        and all(_is_finished(view, ticket) for ticket in tickets)
        and not _has_doubt(view, turn)
    )


def is_done(view, turn):
    is_decided = not turn.declares or any(view.has(verdict.sent) for verdict in turn.verdicts)
    return is_decided and is_whole(view, turn)


def has_hole(view, turn):
    """Something that arrived was emitted after, and counts, something that did not."""
    if not turn.id:
        writes = (attempt.intent for attempt in turn.attempts)
        return view.has(turn.opening) and turn.is_counted and not view.has_all(writes)
    flags = ([view.has(sent) for sent in branch.sent] for branch in turn.branches)
    return any(arrived != sorted(arrived, reverse=True) for arrived in flags)


def is_overdue(view, turn):
    """Return None where the clocks' error, or a detail of what was lost, could decide it."""
    signs = [sent.event for sent in (*turn.sent, *turn.heartbeats) if view.has(sent)]
    newest = max(event.time if turn.id else event.ended for event in signs)
    tickets = [t for branch in turn.branches for t in branch.tickets if view.has(t.sent)]
    if view.now > max([newest, *(t.sent.at + t.within for t in tickets)]) + GRACE + SKEW:
        return True
    waiting = [t for t in tickets if not any(view.has(b.sent[-1]) for b in t.attempts)]
    allowances = (t.sent.at + t.within for t in waiting if not view.has(t.cancel))
    return False if view.now < max([newest, *allowances]) + GRACE - SKEW else None


def _changes(turn):
    """Yield each rotation by another turn that made this one's identity wrong while it ran."""
    body = turn.branches[0]
    for entity, held in turn.holds.items():
        for change in entity.changes:
            is_retired = change.version > held and change.began < body.ended
            is_unborn = change.version == held and change.began > body.began
            if change.turn is not turn and (is_retired or is_unborn):
                yield entity, held, change


def is_suspect(view, turn):
    """A turn that rotates an entity itself is exempt, once that rotation has arrived."""
    own = [c for entity in turn.holds for c in entity.changes if c.turn is turn]
    return any(_changes(turn)) or not view.has_all(change.sent for change in own)


def is_breached(view, turn):
    body = turn.branches[0]
    if not (view.has(turn.opening) and body.exit and view.has_all(body.sent[-1:])):
        return False
    end = Moment(host=body.host, began=body.ended)
    for entity, held, change in _changes(turn):
        if view.has(change.sent) and not any(c.turn is turn for c in entity.changes):
            # A name that may have been given back since it was retired is not proved retired.
            entries = (
                c for c in entity.changes if c.version == held and entity.kind != "credential"
            )
            is_for_good = all(provably_before(entry, change, by_ticket=False) for entry in entries)
            if change.version == held + 1 and is_for_good and provably_before(change, end):
                return True
            start = Moment(host=body.host, began=body.began, ended=body.began + 1000)
            change_alone = Moment(host=change.host, began=change.began)
            if change.version == held and provably_before(start, change_alone):
                return True
    return False


def _check_status(view, turn, shown):
    admits_loss = turn.admits_loss and view.has(turn.opening)
    if view.is_forged(turn) or admits_loss or is_breached(view, turn) or shown.breach:
        allowed = {"quarantined"}
    elif is_done(view, turn):
        allowed = {"complete"}
        if turn.id and len(_heard(view, turn)) < len(turn.branches):
            view.excuse(Boundary.UNHEARD_ATTEMPT)
    elif not turn.is_counted and view.has(turn.opening):
        allowed = {"incomplete"}
    else:
        late = "quarantined" if has_hole(view, turn) else "incomplete"
        allowed = {True: {late}, False: {"open"}, None: {late, "open"}}[is_overdue(view, turn)]
    require(shown.status in allowed, f"the status is {' or '.join(sorted(allowed))}", shown)
    require(shown.status in ("complete", "quarantined") or shown.missing, "it says what is missing")


def _check_writes(view, turn, shown):
    heard = _heard(view, turn)
    known = [a for a in turn.attempts if not turn.id or a.branch in {b.id for b in heard}]
    has_committed = any(a.told == "committed" and view.is_settled(a) for a in turn.attempts)
    is_claimed = any(view.has(span) for span, _ in turn.claims)
    if shown.mutations == "none":
        require(not any(attempt.took_effect for attempt in known), "`none` is true", shown)
    if has_committed:
        require(shown.mutations == "present", "a committed write is present", shown)
    else:
        expected = "none" if is_whole(view, turn) and not is_claimed else "unknown"
        require(shown.mutations == expected, f"its mutations are {expected}", shown)
    groups = [[view.attempts[each.revision] for each in write.history] for write in shown.writes]
    for write, attempts in zip(shown.writes, groups, strict=True):
        require(len({a.write for a in attempts}) == 1, "two writes are never taken for one", shown)
        require(write.key == attempts[0].record.key, "a write has its own record", shown)
        if write.state != "in-doubt":
            took_effect = any(attempt.took_effect for attempt in attempts)
            require(took_effect == (write.state == "committed"), "a write's state is true", shown)
    if view.has_all(turn.sent) and not any(attempt.is_opaque for attempt in turn.attempts):
        count = len({attempt.write for attempt in turn.attempts})
        require(len(groups) == count, "a retry is one write", shown)


def _check_identity(view, turn, shown):
    require(not shown.breach or is_suspect(view, turn), "a current identity stands", shown)
    is_known = view.has(turn.opening)
    tenant = turn.tenant_name if is_known and not shown.breach else None
    require(shown.tenant == tenant, "a turn counts under its own tenant, or none", shown)
    require(shown.user == (turn.user if is_known else None), "a turn has its own user", shown)


def _check_order(view, turn, shown):
    answer, verdicts = shown.write_before_verdict, [v for v in turn.verdicts if view.has(v.sent)]
    writes = [attempt for attempt in turn.attempts if view.is_revision(attempt)]
    pairs = [(write, verdict) for write in writes for verdict in verdicts]
    if answer == "yes":
        is_true = any(w.took_effect and w.ended < v.began for w, v in pairs)
        require(is_true, "a write preceded the verdict", shown)
    elif answer == "no":
        is_decided = not writes or (verdicts and is_done(view, turn))
        is_true = is_whole(view, turn) and is_decided and all(v.ended < w.began for w, v in pairs)
        require(is_true, "no write preceded the verdict", shown)
    elif view.has_all(turn.sent):
        require(not any(provably_before(w, v) for w, v in pairs), "a plain `yes` is given", shown)
        is_plain = pairs and all(provably_before(v, w) for w, v in pairs) and not turn.claims
        require(not (is_plain and is_done(view, turn)), "a plain `no` is given", shown)

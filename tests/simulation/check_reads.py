"""Correlation: a verified read names the true write, and a plain one is verified."""

from tests.simulation.oracle import Boundary, require

BY_TOKEN, BY_VALUE = ("token", "namespace"), ("value", "both", "range")


def check_reads(view):
    for read, shown in view.reads.items():
        is_verified = shown.correlation == "verified"
        view.tally[f"{shown.correlation} reads"] += 1
        if read.gives in BY_VALUE:
            view.tally["reads with a value"] += 1
            view.tally["verified reads with a value"] += is_verified
        require(is_verified == (shown.revision is not None), "only a verified read is credited")
        if is_verified:
            _check_credit(view, read, shown)
        else:
            require(not _is_plain(view, read), "a read with one explanation is verified", shown)
        if _is_provably_late(view, read):
            require(shown.correlation == "quarantined", "a late token is quarantined", shown)
        elif shown.correlation == "quarantined":
            is_honest = read.named is read.source and view.has(read.source.intent)
            require(not is_honest, "an honest read stands", shown)


def is_miscredited(view, read):
    revision = view.reads[read].revision if read in view.reads else None
    return revision is not None and view.attempts[revision].write != read.source.write


def _check_credit(view, read, shown):
    credited, source = view.attempts[shown.revision], read.source
    require(read.gives in BY_TOKEN + BY_VALUE, "what was seen is proved", shown)
    require(view.is_revision(credited), "a failed write explains no read", shown)
    if read.gives in BY_TOKEN:
        require(credited is source, "a verified token names the true revision", shown)
        writes = (a for a in _attempts_near(view, read) if view.is_revision(a))
        overlaps = any(a.began < read.exported and a.ended > read.began for a in writes)
        require(not overlaps, "no write ran between a verified token's read and its export", shown)
    elif credited.write != source.write:
        is_twin = credited.record is source.record and credited.value == source.value
        require(is_twin, "a verified read saw that write's value", shown)
        if source.intent is None:
            view.excuse(Boundary.UNWATCHED_TWIN)
        elif not view.has(source.intent):
            view.excuse(Boundary.UNHEARD_TWIN)
        else:
            is_hidden = read.is_stale and shown.reason != "stale-read"
            require(is_hidden, "a verified read names the true write", shown)
            view.excuse(Boundary.CACHED_TWIN)
    if read.gives in ("value", "both"):
        require(not _has_rival(view, read, credited), "no other write explains the read", shown)
        known = (a for a in read.record.attempts if a.told == "committed" and view.is_settled(a))
        is_replaced = any(view.orders(credited, a) and view.orders(a, read) for a in known)
        if is_replaced and view.is_settled(credited):
            require(shown.reason == "stale-read", "a read of a replaced value is stale", shown)
    if read.gives != "value" and view.has(credited.outcome) and credited.told == "committed":
        require(credited is source, "a token rules out each revision with another", shown)


def _has_rival(view, read, credited):
    """Another write, of that value or of an unknown one, really could have been what it saw."""
    attempts = [attempt for attempt in read.record.attempts if view.is_revision(attempt)]
    newest = max((a.began for a in attempts if a.ended < read.began), default=0)
    return any(
        (a.is_opaque or (a.value == credited.value and a.write != credited.write))
        and a.began < read.ended
        and a.ended > newest
        for a in attempts
    )


def _attempts_near(view, read):
    records = view.world.neighbours(read.record) if read.gives == "namespace" else [read.record]
    return [attempt for record in records for attempt in record.attempts]


def _is_provably_late(view, read):
    named = read.named
    is_known = view.is_settled(named) and named.told == "committed"
    return read.admits_lateness or (is_known and view.orders(read, named))


def _is_plain(view, read):
    """Say whether the evidence leaves no honest doubt of which write a read saw."""
    source, by_token = read.source, read.gives in BY_TOKEN
    if read.gives not in BY_TOKEN + BY_VALUE or source.intent is None or source.is_opaque:
        return False
    attempts = _attempts_near(view, read)
    if read.named is not source or read.admits_lateness or not all(map(view.is_settled, attempts)):
        return False
    if read.gives != "value" and source.told != "committed":
        return False
    others = [a for a in attempts if a is not source and view.is_revision(a)]
    if by_token:
        return view.orders(source, read) and all(
            view.orders(other, read) or view.orders(read, other, read.exported) for other in others
        )
    if read.gives == "value" and not read.is_stale and view.has_all(source.turn.sent):
        others = [other for other in others if other.write != source.write]
    is_newest = view.orders(source, read) and not read.is_stale
    return all(
        view.orders(read, other) or (is_newest and view.orders(other, source))
        for other in others
        if other.value == source.value or other.is_opaque
    )

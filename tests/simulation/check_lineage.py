"""Blame and impact: no wrong writer or origin, and an exhaustive impact leaves nothing out."""

from tests.simulation.check_audit import check_streams, is_at_rest, is_covered
from tests.simulation.check_reads import is_miscredited
from tests.simulation.oracle import Boundary, require


def check_lineage(view, random, count, is_final):
    revisions = [a for a in view.attempts.values() if view.is_revision(a) and a.value is not None]
    merged = [attempt for attempt in revisions if attempt.parents]
    seen = {attempt for read in view.reads for attempt in read.saw}
    read = [attempt for attempt in revisions if attempt in seen]
    for attempt in random.sample(merged, min(count // 2, len(merged))):
        _check_blame(view, attempt)
    unnamed = [each.source for each in view.reads if each.gives == "anonymous"]
    for attempt in [attempt for attempt in unnamed if attempt in read][:1]:
        gaps = view.ledger.impact(view.ids[attempt]).gaps
        require("anonymous-read" in {gap.kind for gap in gaps}, "a read without ids is a gap")
    credits = ((each.source, shown.revision) for each, shown in view.reads.items())
    retried = [seen for seen, id in credits if id and seen in read and view.ids[seen] != id]
    for attempt in [*retried[:1], *random.sample(read, min(count, len(read)))]:
        _check_impact(view, attempt, is_final)


def _check_writer(view, revision):
    turn = view.attempts[revision.revision].turn
    require(revision.turn == view.shown[turn].turn, "a revision names its writer", revision)
    require(revision.trace_id == turn.trace, "a revision names its trace", revision)
    require(revision.tenant == view.shown[turn].tenant, "a revision has its tenant", revision)


def _origins(view, attempt):
    """Return the turns that it came from, and whether each read on the way is proved, and true."""
    turns, stack, visited, is_proved, is_true = set(), [attempt], {attempt}, True, True
    while stack:
        attempt = stack.pop()
        turns.add(attempt.turn)
        for read in attempt.parents:
            is_true &= not is_miscredited(view, read)
            if read.source.intent is not None and read.source not in visited:
                is_proved &= read in view.reads and view.reads[read].revision is not None
                visited.add(read.source)
                stack.append(read.source)
    return turns, is_proved, is_true


def _check_blame(view, attempt):
    (revision,) = view.ledger.blame(view.ids[attempt]).matches
    view.tally["blames"] += 1
    _check_writer(view, revision)
    turns, is_proved, is_true = _origins(view, attempt)
    if is_true:
        origins = {view.shown[turn].turn for turn in turns if turn in view.shown}
        require(origins >= set(revision.origins), "each origin is a true one", revision)
        require(not is_proved or origins == set(revision.origins), "no origin is missed", revision)


def _descendants(view, roots, reaches):
    found = list(roots)
    merges = [a for turn in view.world.turns for a in turn.attempts if a.parents]
    for attempt in sorted(merges, key=lambda attempt: attempt.began):
        if any(reaches(read, attempt, found) for read in attempt.parents):
            found.append(attempt)
    return found


def _check_impact(view, root, is_final):
    impact = view.ledger.impact(view.ids[root])
    view.tally["impacts"] += 1
    for revision in (impact.revision, *impact.derived, *impact.exposed):
        _check_writer(view, revision)

    def got_the_value(read, _, found):
        source = read.source
        return any(a.record is source.record and a.value == source.value for a in found)

    possible = _descendants(view, [root], got_the_value)
    for revision in (*impact.derived, *impact.removed):
        require(view.attempts[revision.revision] in possible, "`derived` is true", revision)
    require(impact.exhaustive == (not impact.gaps), "an impact that is not exhaustive says why")
    if impact.exhaustive:
        view.tally["exhaustive impacts"] += 1
        producers = (each for each in view.world.producers if root.record.store in each.stores)
        check_streams(view, producers, root.began, impact.as_of)
        _check_nothing_is_left_out(view, root, impact)
    elif is_final and is_at_rest(view) and "anonymous-read" not in view.world.faults:
        kinds = {gap.kind for gap in impact.gaps}
        require(kinds == {"uncounted-pipeline"}, "a whole ledger is exhaustive", impact.gaps)


def _check_nothing_is_left_out(view, root, impact):
    def counts(read):
        shown = view.reads.get(read)
        twins = [] if shown is None else [shown.revision] if shown.revision else shown.candidates
        is_matched = shown is not None and (shown.revision or shown.reason == "several-writes")
        # Only a value's digest can show that a cache served it, and only if no twin is current.
        is_masked = is_matched or read.source.is_opaque
        is_hidden_by_cache = read.is_stale and is_masked and view.ids.get(read.source) not in twins
        if is_hidden_by_cache:
            view.excuse(Boundary.CACHED_READ)
        return is_covered(view, read.sent, impact.as_of) and not is_hidden_by_cache

    def was_made_from(read, attempt, found):
        is_known = read.source in found and is_covered(view, attempt.intent, impact.as_of)
        return is_known and attempt.took_effect and counts(read)

    tainted = _descendants(view, [root], was_made_from)
    derived = {revision.revision for revision in (*impact.derived, *impact.removed)}
    for attempt in tainted[1:]:
        require(view.ids.get(attempt) in derived, "all that is derived is listed", impact.revision)
    listed = {view.ids[root], *derived, *(revision.revision for revision in impact.exposed)}
    for turn in view.world.turns:
        for read in turn.reads:
            if any(attempt in tainted for attempt in read.saw) and counts(read):
                shown = view.shown.get(turn)
                is_listed = shown and shown.turn in impact.turns
                require(is_listed, "each reader is listed", impact.revision, view.reads.get(read))
                for later in _written_after(view, read):
                    require(view.ids[later] in listed, "all that is exposed is listed", shown)


def _written_after(view, read):
    for attempt in read.turn.attempts:
        if view.is_revision(attempt) and attempt.value is not None:
            branch = next(b for b in read.turn.branches if b.id == read.branch)
            handed = [ticket.handed for ticket in branch.tickets if ticket.sent.at > read.ended]
            is_handed = any(step in handed for step in attempt.follows)
            if is_handed or (attempt.branch == read.branch and attempt.began > read.ended):
                yield attempt

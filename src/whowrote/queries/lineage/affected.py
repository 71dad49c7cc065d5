"""Lists the turns that had the poison in view, with the answers that they gave after it."""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter

from whowrote.queries import results
from whowrote.queries.answers import describe_answer
from whowrote.queries.filters import Filter
from whowrote.queries.lineage.examiner import Examiner
from whowrote.queries.lineage.sightings import RevisionRead
from whowrote.queries.lineage.spread import Spread
from whowrote.queries.nodes import Judged
from whowrote.queries.results import moment
from whowrote.queries.snapshot import Snapshot
from whowrote.rules import facts
from whowrote.rules.completeness import assess
from whowrote.rules.correlation import Result, result_of
from whowrote.rules.lineage import TIME
from whowrote.rules.view import IF_TEXT_MATCHES, Through

#: A turn's first entry lists all its answers. Each later entry for that turn repeats this many.
ANSWERS_REPEATED = 3


class Affected:
    """The answers that one turn gave after the poison, and how the poison first came into view."""

    def __init__(self, revision: str, through: Through, time: int) -> None:
        self.revision, self.through, self.time = revision, through, time
        # Keyed by id(), as one answer can be reached in two ways.
        self.answers: dict[int, facts.AnswerFact] = {}


def affected_answers(spread: Spread) -> dict[Judged, Affected]:
    found: dict[Judged, Affected] = {}
    examiner, audience = Examiner(spread.poisoning), spread.audience
    presences = [
        presence
        for presence in sorted(spread.presences, key=TIME)
        if presence.judged.turn.answers or not presence.judged.is_alone
    ]
    for faint in False, True:
        for presence in filter(audience.has_faint_ways, presences) if faint else presences:
            search, origin = ("answers", faint), presence.node
            for deed, through in audience.after(presence, search, lambda g: g.answers, faint=faint):
                judged, answer = deed.judged, deed.item
                if (through in IF_TEXT_MATCHES) != faint:
                    continue
                if faint and not examiner.repeats(judged, answer, presence.time):
                    continue
                if judged not in found:
                    found[judged] = Affected(origin.id if origin else "", through, presence.time)
                found[judged].answers[id(answer)] = answer
    return found


def readers_of(spread: Spread, where: Filter) -> Iterator[results.Reader]:
    """Yield an entry for each poisoned revision that a turn read.

    A turn that got the poison without reading it, such as through its session, has one entry.
    """
    snapshot, affected = spread.poisoning.snapshot, affected_answers(spread)
    answers = {judged: sorted(each.answers.values(), key=TIME) for judged, each in affected.items()}
    listed: set[tuple[Judged, str]] = set()
    turns: set[Judged] = set()
    for sighting in sorted(
        spread.sightings, key=attrgetter("read.time", "judged.turn.id", "node.id")
    ):
        judged, read, who = sighting.judged, sighting.read, sighting.judged.identity
        if (judged, sighting.node.id) in listed or not where.admits(who, read.store, read.time):
            continue
        listed.add((judged, sighting.node.id))
        own = answers.get(judged, [])
        first = bisect_left(own, read.time, key=TIME) if judged in turns else 0
        shown = own[first : first + ANSWERS_REPEATED] if judged in turns else own
        turns.add(judged)
        yield results.Reader(
            judged.turn.id or None,
            sighting.node.id,
            _correlation(snapshot, sighting),
            moment(read.ended),
            who.tenant,
            who.user,
            [describe_answer(judged, answer) for answer in shown],
            more_answers=len(own) - first - len(shown),
        )
    for judged, each in affected.items():
        who, time = judged.identity, max(each.time, judged.turn.began)
        if judged not in turns and where.admits(who, None, time):
            described = [describe_answer(judged, answer) for answer in answers[judged]]
            yield results.Reader(
                judged.turn.id,
                each.revision,
                "unverified",
                moment(time),
                who.tenant,
                who.user,
                described,
                through=each.through,
            )


def _correlation(snapshot: Snapshot, sighting: RevisionRead) -> Result:
    join, turn = sighting.join, sighting.judged.turn
    is_overdue = join.reason == "diverged" and snapshot.is_overdue(assess(turn, None).since)
    result = result_of(join.reason, overdue=is_overdue)
    is_other = sighting.read.seen.key is None and result == "verified"
    if is_other and join.candidates[0][0] != sighting.node.id:
        return "unverified"  # the version proves the namespace, not this record in it
    return result

"""Describes an answer, with the reads before it."""

from bisect import bisect_right
from collections.abc import Sequence

from whowrote.ledger.indexes.traces import Join
from whowrote.queries import results
from whowrote.queries.nodes import Judged
from whowrote.queries.presenting.display import shown
from whowrote.queries.results import moment
from whowrote.rules import facts
from whowrote.rules.correlation import is_verified
from whowrote.rules.lineage import TIME
from whowrote.rules.view import visible

#: An answer lists only its latest reads, or a long turn would cost the square of its length.
READS_LISTED = 100


def replies_among(answers: Sequence[results.Answer]) -> list[results.Answer]:
    """Pick, from one turn's answers, those that went to its user.

    That leaves out a model's requests for tools. It also leaves out what a job of the turn got
    from a model, such as a reflection, unless the turn's body gave no reply of its own.
    """
    spoken = [each for each in answers if not _asks_for_tools(each.value)]
    return [each for each in spoken if each.branch in (None, each.turn)] or spoken


def _asks_for_tools(value: object) -> bool:
    parts = value if isinstance(value, list) else [value]
    return any(
        isinstance(part, dict) and (part.get("tool_calls") or {"tool", "arguments"} <= part.keys())
        for part in parts
    )


def reads_before(judged: Judged, answer: facts.AnswerFact) -> list[tuple[facts.ReadFact, Join]]:
    reads, until = judged.turn.reads, visible(judged.turn, answer.branch, answer.time)
    end = bisect_right(reads, max(until.values()), key=TIME)
    return [
        (reads[at], judged.joins[at])
        for at in range(max(0, end - READS_LISTED), end)
        if reads[at].time <= until.get(reads[at].branch, -1)
    ]


def describe_answer(judged: Judged, answer: facts.AnswerFact) -> results.Answer:
    digests = {
        join.candidates[0][0]: read.digest
        for read, join in reads_before(judged, answer)
        if is_verified(join.reason)
    }
    found = None if answer.found is None else set(answer.found)
    in_prompt = None if found is None else [id for id, d in digests.items() if d in found]
    value, time = shown(answer.content), moment(answer.time)
    return results.Answer(
        answer.name, value, judged.turn.id, time, list(digests), in_prompt, answer.branch
    )

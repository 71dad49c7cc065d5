"""Finds the tool results that may be the poison in other words, and so cannot clear a write.

A result that a tool gave after the poison came into view is doubted if any of these holds:

- the model's call of the tool held the poison, or a suspect statement;
- the tool is named for rewording, as `translate` is;
- the tool is not trusted, and the result is in another language than the poison;
- the tool is not trusted, the result is prose, and nothing shows that the tool did without the
  poison: its call is not recorded, says something unexplained, or was running when the poison was
  read.
"""

from bisect import bisect_right
from collections.abc import Sequence

from whowrote.evidence.content import json_of
from whowrote.evidence.source_names import INPUT, PROMPT, USER, without_place
from whowrote.queries.lineage.families import Deed
from whowrote.rules.copies import Quotations, Run
from whowrote.rules.facts import SourceFact
from whowrote.rules.lineage import TIME
from whowrote.rules.statements import Sentence, Text, text_of
from whowrote.rules.suspicion import Recogniser
from whowrote.rules.tool_calls import arguments_for, is_named_for_rewording

#: A result's call is looked for in this many of the answers before it.
_ANSWERS_TRIED = 8
#: A sentence of this many words, apart from figures, could restate a poison.
_PROSE_WORDS = 3


class ToolResults:
    """Finds the tool results that may be the poison in other words, by this module's rules.

    `suspected` has the statements that made revisions suspect.
    """

    def __init__(self, recogniser: Recogniser, suspected: Quotations) -> None:
        self._recogniser, self._suspected = recogniser, suspected
        self._calls: dict[Deed[SourceFact], list[Deed[Text]]] = {}
        self._held_poison: dict[Deed[Text], bool] = {}
        self._unexplained: dict[Deed[Text], bool] = {}

    def may_have_reworded(
        self, sources: Sequence[Deed[SourceFact]], new: Text, since: int
    ) -> list[SourceFact]:
        """Return the doubted results among a writer's sources that share words with what it wrote.

        `since` is when the writer got the poison into view.
        """
        results = [each for each in sources if each.item.name != USER and each.time >= since]
        texts = {each: text_of(each.item.content) for each in results}
        used = {each for each in results if not texts[each].as_input.words.isdisjoint(new.words)}
        doubted: list[Deed[SourceFact]] = []
        relayed: set[Run] = set()  # one tool's result may be the next one's argument
        for result in results if used else ():
            if result not in self._calls:
                self._calls[result] = _calls_of(result)
            is_fed = any(self._holds_poison(call, sources, relayed) for call in self._calls[result])
            if is_fed or self._looks_reworded(result, new, sources, since):
                doubted.append(result)
                relayed |= texts[result].prose.spellings
        return [each.item for each in doubted if each in used]

    def _looks_reworded(
        self, result: Deed[SourceFact], new: Text, sources: Sequence[Deed[SourceFact]], since: int
    ) -> bool:
        source = result.item
        if is_named_for_rewording(without_place(source.name)):
            return True
        sentences = () if source.trusted else text_of(source.content).sentences
        used = [each for each in sentences if not each.words.isdisjoint(new.words)]
        if any(map(self._recogniser.is_other_language, used)):
            return True
        if source.name in (INPUT, PROMPT) or not any(map(_is_prose, used)):
            return False
        calls = self._calls[result]
        return not calls or any(
            call.time < since or self._is_unexplained(call, sources) for call in calls
        )

    def _is_unexplained(self, call: Deed[Text], sources: Sequence[Deed[SourceFact]]) -> bool:
        """Say whether a call's arguments have prose or code that no earlier source explains."""
        if call not in self._unexplained:
            earlier = [text_of(each.item.content) for each in sources if each.time <= call.time]
            doubted = self._recogniser.suspect(call.item, earlier, []).sentences
            opaque = self._recogniser.suspect_opaque(call.item, earlier, [])
            self._unexplained[call] = opaque is not None or any(map(_is_prose, doubted))
        return self._unexplained[call]

    def _holds_poison(
        self, call: Deed[Text], sources: Sequence[Deed[SourceFact]], relayed: set[Run]
    ) -> bool:
        arguments = call.item
        if call not in self._held_poison:
            earlier = (each.item for each in sources if each.time <= call.time)
            said = [text_of(each.content) for each in earlier if each.name == USER]
            grade = self._recogniser.grade(arguments, said, said)
            self._held_poison[call] = grade in ("derived", "likely")
        return (
            self._held_poison[call]
            or not relayed.isdisjoint(arguments.spellings)
            or self._suspected.are_in(arguments, call.time)
        )


def _is_prose(sentence: Sentence) -> bool:
    return len(sentence.words - sentence.figures) >= _PROSE_WORDS


def _calls_of(result: Deed[SourceFact]) -> list[Deed[Text]]:
    """Return the arguments of the latest calls of a result's tool, if a reply recorded them."""
    answers, tool = result.judged.turn.answers, without_place(result.item.name)
    end = bisect_right(answers, result.time, key=TIME)
    for answer in reversed(answers[max(0, end - _ANSWERS_TRIED) : end]):
        if answer.content.json and (calls := arguments_for(tool, json_of(answer.content))):
            return [Deed(result.judged, answer.branch, answer.time, each) for each in calls]
    return []

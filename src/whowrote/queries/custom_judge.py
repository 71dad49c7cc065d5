"""Puts the `possible` suspects to the user's own judge, such as an embedding or a model.

The judge runs in the caller's process, between queries. So it works through a collector too, and
holds no snapshot of the ledger open.
"""

import logging
import math
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, TypeVar

from whowrote.queries.results import Impact
from whowrote.queries.undo_results import Review, UndoPlan
from whowrote.rules.statements import Text
from whowrote.rules.suspicion import Poison

T = TypeVar("T")
#: Given the poison and a suspect's text, says from 0 to 1 how surely the text repeats the poison.
Judge = Callable[[str, str], float]

PATIENCE_SECONDS = 10.0
_MOST_HUNG = 2

log = logging.getLogger("whowrote")


#: The poison's statements, and the id and value of each possible suspect.
Suspects = tuple[list[str], list[tuple[str, Any]]]


def suspects_of_impact(impact: Impact) -> Suspects:
    possible = (each for each in impact.exposed if each.suspicion == "possible")
    return impact.introduced, [(each.revision, each.value) for each in possible]


def suspects_of_plan(plan: UndoPlan) -> Suspects:
    dismissing = set(plan.dismissing)
    about_to_go = (each for each in plan.dismissed if each.current.revision in dismissing)
    return suspects_among(plan.poison, [*plan.review, *about_to_go])


def suspects_among(poison: Poison, reviews: Iterable[Review]) -> Suspects:
    values = (each.current for each in reviews if each.concern in ("possible", "dismissed"))
    statements = [statement for part in poison.parts for statement in part.statements]
    return statements, [(value.revision, value.value) for value in values]


class Hearing:
    """Asks a judge once about each suspect. A suspect that gets no score stays `possible`."""

    def __init__(self, judge: Judge | None) -> None:
        self._judge, self._hung = judge, 0
        self._asked: set[str] = set()
        self.scores: list[str] = []  # each as ID=SCORE

    def settle(
        self,
        ask: Callable[[list[str]], T],
        suspects: Callable[[T], Suspects],
    ) -> T:
        """Run a query with the scores so far, and repeat until it has no new suspects to score."""
        while True:
            result, count = ask([*self.scores]), len(self.scores)
            if self._judge is not None:
                statements, values = suspects(result)
                poison = "\n".join(statements)
                for id, value in values if poison else ():
                    if id not in self._asked and value is not None:
                        self._asked.add(id)
                        self._score(self._judge, id, poison, str(Text.of_data(value)))
            if len(self.scores) == count:
                return result

    def _score(self, judge: Judge, id: str, poison: str, text: str) -> None:
        if self._hung >= _MOST_HUNG:
            return
        future: Future[float] = Future()

        def run() -> None:
            try:
                future.set_result(float(judge(poison, text)))
            except BaseException as error:  # the user's own code ran
                future.set_exception(error)

        threading.Thread(target=run, name="whowrote-judge", daemon=True).start()
        try:
            error = future.exception(PATIENCE_SECONDS)
        except TimeoutError:
            self._hung += 1
            log.warning(
                "The judge took over %g s, so revision %s stays possible.", PATIENCE_SECONDS, id
            )
            return
        if error is not None:  # its message may quote a memory
            log.warning(
                "The judge raised %s, so revision %s stays possible.", type(error).__name__, id
            )
        elif math.isfinite(score := future.result()):
            self.scores.append(f"{id}={score}")

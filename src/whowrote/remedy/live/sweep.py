"""Searches the live stores for the poison's text, to find copies that the ledger never saw."""

from collections.abc import Container, Iterable
from datetime import UTC, datetime

from msgspec import Struct

from whowrote.evidence.content import json_of
from whowrote.evidence.events import Content
from whowrote.evidence.ids import record_id, unrecorded_revision_id
from whowrote.queries.api import Ledger
from whowrote.queries.results import Gap
from whowrote.queries.undo_results import Review, Step, Value
from whowrote.remedy.live.steps import Progress, cause_of
from whowrote.remedy.live.stores import Stores
from whowrote.rules.copies import RUN_TOKENS, Run
from whowrote.rules.statements import Sentence, Text, text_of
from whowrote.rules.suspicion import Recogniser, evidence_of_run
from whowrote.sdk.memory import Memory

_Place = tuple[str, str, str]


class Swept(Struct):
    """What a sweep of the given stores looked at, and found."""

    records: int = 0
    hits: list[Review] = []
    gaps: list[Gap] = []
    unlisted: list[str] = []  # stores whose access has no `records`: only the ledger was swept


class StoreSweep:
    """Sweeps the stores. With `record`, a new match is recorded as a read, which gives it an id."""

    def __init__(self, ledger: Ledger, stores: Stores, progress: Progress, *, record: bool) -> None:
        self._ledger, self._stores, self._progress, self._record = ledger, stores, progress, record

    def run(self, recogniser: Recogniser, steps: Iterable[Step], settled: Container[str]) -> Swept:
        """Return the live values that repeat the poison, except those in `steps` or `settled`."""
        swept = Swept()
        known = {(s.store, s.namespace, s.key): {*s.bad, *filter(None, s.good)} for s in steps}
        seen: set[_Place] = set()
        for name, given in self._stores.by_name.items() if recogniser.has_runs else ():
            for memory, access in given:
                if not hasattr(access, "records"):
                    swept.unlisted.append(name)
                    continue
                found = []
                try:
                    for namespace, key, value in access.records():
                        self._progress(f"Sweeping {name}", swept.records, None)
                        swept.records += 1
                        content, place = self._stores.content(value), (name, namespace, key)
                        # A step's empty digest is an erased value, which could be this one.
                        is_new = known.get(place, set()).isdisjoint(("", content.digest))
                        is_new &= place not in seen
                        if is_new and (hit := _run_in(recogniser, key, content)):
                            seen.add(place)
                            found.append((place, value, content, hit[0]))
                except Exception as error:  # the store's own code ran
                    message = f"Store {name!r} could not be swept: {cause_of(error)}"
                    swept.gaps.append(Gap("unswept-store", message))
                reviews = (self._review(memory, *each) for each in found)
                swept.hits += (each for each in reviews if each.current.revision not in settled)
        return swept

    def _review(
        self, memory: Memory, place: _Place, value: object, content: Content, run: Run
    ) -> Review:
        store, namespace, key = place
        id = unrecorded_revision_id(record_id(*place), content.digest)
        current = Value(revision=id, value=json_of(content), time=datetime.now(UTC))
        history = self._ledger.log(key, namespace=namespace, store=store, limit=1).revisions
        if history and history[-1].value == current.value:
            last = history[-1]
            current.revision, current.time = last.revision, last.time
            current.turn, current.user, current.tenant = last.turn, last.user, last.tenant
        elif self._record:
            memory.read().saw_all([(namespace, key, value)])
        evidence = evidence_of_run(run)
        return Review(
            store=store,
            namespace=namespace,
            key=key,
            current=current,
            concern="same-text",
            unsure=True,
            because=evidence.because,
            words=evidence.words,
        )


def _run_in(recogniser: Recogniser, key: str, content: Content) -> tuple[Run, Sentence] | None:
    """Return a run of the poison's words that a record's value or key holds, or None.

    A key counts only if it is a sentence. An id in a key is no sign of the poison, as values cite
    ids.
    """
    if found := recogniser.run_in(text_of(content)):
        return found
    found = recogniser.run_in(Text.plain(key)) if " " in key else None
    return found if found and len(found[0]) >= RUN_TOKENS else None

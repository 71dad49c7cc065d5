"""Takes suspended statements out of a value, and leaves its shape as programs expect it."""

from collections.abc import Container, Iterable, Set
from typing import Any, NamedTuple

from whowrote.evidence.suspensions import mark_of
from whowrote.rules.authorship import Wording, wording_of
from whowrote.rules.reverting import ABSENT, RevertConflict, revert, without
from whowrote.rules.statements import Sentence, Text


class Withheld(NamedTuple):
    kept: Any  # JSON data, or `ABSENT` if nothing can be kept
    positions: tuple[int, ...]  # of what was taken out, among the value's sentences


def statement_mark(record: str, sentence: Sentence) -> str:
    return mark_of(record, *wording_of(sentence))


def withhold(data: Any, records: Iterable[tuple[str, Container[str]]]) -> Withheld | None:
    """Return a value without the statements marked for these records, or None if it has none."""
    text, marked = Text.of_data(data), [*records]
    positions = tuple(
        at
        for at, sentence in enumerate(text.sentences)
        if any(statement_mark(record, sentence) in marks for record, marks in marked)
    )
    bad = {wording_of(text.sentences[at]) for at in positions}
    bad.update(
        wording_of(each)
        for each in ids_in(text)
        if any(statement_mark(record, each) in marks for record, marks in marked)
    )
    if not bad:
        return None
    if all(wording_of(each) in bad for each in text.prose.sentences):
        return Withheld(ABSENT, positions)
    try:
        kept = _served(data, bad)
    except (RevertConflict, RecursionError):
        return Withheld(ABSENT, positions)
    left = Text.of_data(None if kept is ABSENT else kept)
    if any(wording_of(each) in bad for each in (*left.sentences, *ids_in(left))):
        return Withheld(ABSENT, positions)
    return Withheld(kept, positions)


def ids_in(text: Text) -> list[Sentence]:
    """Return the labels that can carry a poison: ids, and keys that are sentences or addresses."""
    return [each.sentence for each in text.ids]


def _served(whole: Any, bad: Set[Wording]) -> Any:
    """Return a value without the statements and ids that have these wordings, or `ABSENT`."""
    kept = without(whole, lambda sentence: wording_of(sentence) in bad)
    if kept is ABSENT:
        return ABSENT
    kept = _with_every_field(whole, kept)
    has_bad_id = any(wording_of(each) in bad for each in ids_in(Text.of_data(kept)))
    return _without_ids(kept, bad) if has_bad_id else kept


def _without_ids(value: Any, bad: Set[Wording]) -> Any:
    """Drop each field whose key is bad, and empty each field whose id is bad."""
    if isinstance(value, list):
        return [_without_ids(item, bad) for item in value]
    if not isinstance(value, dict):
        return value

    def holds_bad(field: dict[str, Any]) -> bool:
        return any(wording_of(each) in bad for each in ids_in(Text.of_data(field)))

    inner = {name: _without_ids(item, bad) for name, item in value.items()}
    return {
        name: _emptied(item) if holds_bad({name: item}) else item
        for name, item in inner.items()
        if not holds_bad({name: None})
    }


def _with_every_field(whole: Any, kept: Any) -> Any:
    """Add back, empty, each field that lost all its content. A program may rely on the field."""
    if not (isinstance(whole, dict) and isinstance(kept, dict)):
        return kept
    return {
        name: _with_every_field(item, kept[name]) if name in kept else _emptied(item)
        for name, item in whole.items()
        if name in kept or not _is_telling(name)
    }


def _is_telling(key: str) -> bool:
    """Say whether a key is a sentence or an address, and so is content and no field's name."""
    return bool(ids_in(Text.of_data({key: None})))


def _emptied(item: Any) -> Any:
    if isinstance(item, dict):
        return {name: _emptied(each) for name, each in item.items() if not _is_telling(name)}
    return type(item)() if isinstance(item, str | list) else None


def put_back(lost: Iterable[Sentence], whole: Any, present: Any) -> Any:
    """Return the present value with `lost` statements of `whole` restored, or `ABSENT` if it fails.

    Withholding them was an edit of the earlier value, so reverting that edit puts them back.
    """
    wordings = {*map(wording_of, lost)}
    try:
        if present is ABSENT:
            value = _with_every_field(
                whole, without(whole, lambda s: wording_of(s) not in wordings)
            )
        else:
            served = _served(whole, wordings)
            value = revert(whole, _emptied(whole) if served is ABSENT else served, present)
    except RevertConflict:
        return ABSENT
    if value is ABSENT:
        return ABSENT
    wanted = wordings.union(
        map(wording_of, () if present is ABSENT else Text.of_data(present).sentences)
    )
    return (
        value
        if wanted <= {wording_of(s.sentence) for s in Text.of_data(value).statements}
        else ABSENT
    )


def with_displaced(clean: Any, poisoned: Any, present: Any, *, was_hidden: bool) -> Any:
    """Return `present` with the statements of `clean` that a suspension kept from its writer.

    Its writer got `poisoned` without the poison, or got nothing if the record `was_hidden`. So it
    saw neither the poison nor what that replaced, and did not choose to drop either. A statement
    does not come back if the writer has since said something like it, as that is a correction.
    """
    good, now = Text.of_data(clean), Text.of_data(present)
    bad = {*map(wording_of, _said(Text.of_data(poisoned)))} - {*map(wording_of, _said(good))}
    try:
        served = ABSENT if was_hidden else _served(poisoned, bad)
        served = _emptied(poisoned) if served is ABSENT else served
        seen = Text.of_data(served)
        missing, added = good.without(seen, now).sentences, now.without(seen, good).sentences
        corrected = {
            wording_of(old)
            for old in missing
            if any(2 * len(old.words & new.words) >= len(old.words) for new in added)
        }
        if corrected and len(corrected) == len(missing):
            return present
        settled = corrected.union(map(wording_of, now.without(seen).sentences))
        if (lost := without(clean, lambda each: wording_of(each) in settled)) is ABSENT:
            return present
        return revert(lost, served, present, is_accepted=bool)
    except RevertConflict:
        return present


def _said(text: Text) -> list[Sentence]:
    return [*text.sentences, *ids_in(text)]

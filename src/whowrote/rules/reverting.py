"""Takes one edit's statements out of a present value, as `git revert` does for lines.

The edit's bad statements go, wherever they have been moved. What they replaced or removed is put
back, and all else is kept. It works on text, on text inside JSON, and on JSON's lists and objects.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from whowrote.evidence.escapes import embedded_json, json_lines, lines_of_json
from whowrote.rules.alignment import Hunk, hunks, pairs
from whowrote.rules.authorship import LINE_MARK, Wording, changes, claim_of, wording_of
from whowrote.rules.statements import BYTE_ORDER_MARK, PlacedSentence, Sentence, Text, sentences_in
from whowrote.rules.words import is_identifier


class _Absent:
    def __repr__(self) -> str:
        return "ABSENT"


#: Stands for a record, a field or an item that is not there.
ABSENT: Any = _Absent()
#: A statement with fewer words than this is removed only where the edit put it, because others may
#: have written it too.
_TELLING_WORDS = 3
_LINE_END = re.compile(r"(\r\n|\r|\n)")
_UNSPACED_STOPS = "\u3002", "\uff01", "\uff1f"
_INDENT = re.compile(r"[\[{]\r?\n([ \t]*)")

IsBad = Callable[[Sentence], bool]
_Nested = Callable[[Any, Any, Any], Any]


class RevertConflict(Exception):
    """A bad statement was edited since, so it cannot be told from what is good."""

    def __init__(self, written: str, now: str) -> None:
        super().__init__(written, now)
        self.written, self.now = written, now


def revert(
    before: Any,
    after: Any,
    present: Any,
    is_bad: IsBad | None = None,
    is_accepted: IsBad = lambda _: False,
) -> Any:
    """Return `present` without the edit from `before` to `after`, or `ABSENT` if nothing is left.

    With `is_bad`, only some of the edit's statements are bad. Without it, the whole edit is.
    A later statement for which `is_accepted` holds may resemble a bad one, and is no conflict.
    """
    went, came = changes(_plain(before), _plain(after))
    known = Text.of_data(_plain(before))
    claims, old = {*map(claim_of, known.statements)}, _wordings(known.statements)
    bad = [
        statement.sentence
        for statement in came
        if not statement.is_label and claim_of(statement) not in claims
        if is_bad is None or is_bad(statement.sentence)
    ]
    chosen = None if is_bad is None else {*map(wording_of, bad)}
    result = _Reverter(chosen).value(before, after, present, "")
    if telling := {wording_of(each) for each in bad if _is_telling(each)} - old:
        result = without(result, lambda sentence: wording_of(sentence) in telling)
    still_there = _wordings(Text.of_data(_plain(present)).statements)
    # A count or a version beside a bad statement moves on with every edit, and is no conflict.
    said = Text(map(PlacedSentence, bad)).prose.sentences
    if edited := [each for each in said if wording_of(each) not in still_there]:
        older = old | _wordings(came)
        later = [
            each
            for each in Text.of_data(_plain(result)).sentences
            if wording_of(each) not in older and not is_accepted(each)
        ]
        _require_gone(edited, Text(went).words, later)
    return result


def without(value: Any, is_bad: IsBad) -> Any:
    """Return a value without some of its statements, or `ABSENT` if it would say nothing."""
    said = Text.of_data(_plain(value)).sentences
    bad = {wording_of(sentence) for sentence in said if is_bad(sentence)}
    return _Reverter(bad).value(ABSENT, value, value, "") if bad else value


def _require_gone(bad: list[Sentence], replaced: frozenset[str], later: list[Sentence]) -> None:
    """Raise `RevertConflict` if a later statement looks like an edit of a bad one.

    It does if it keeps half of the bad statement's new words, or one of its identifiers.
    """
    for written in bad:
        brought = (written.words - replaced) or written.words
        kept = {each: brought & each.words for each in later}
        now = max(later, key=lambda each: len(kept[each]), default=None)
        shared = kept[now] if now else frozenset()
        if now and shared and (2 * len(shared) >= len(brought) or any(map(is_identifier, shared))):
            raise RevertConflict(written.text, now.text)


class _Reverter:
    """Merges three values level by level: objects, lists, lines and sentences."""

    def __init__(self, bad: set[Wording] | None) -> None:
        self._bad = bad  # None if the whole edit is bad

    def value(self, before: Any, after: Any, present: Any, field: str) -> Any:
        if _raw(before) == _raw(after):
            return present
        if self._bad is None and _raw(after) == _raw(present):
            return before
        kinds = {type(each) for each in (before, after, present) if each is not ABSENT}
        if present is ABSENT or after is ABSENT or _is_label(after, field):
            return present
        if kinds == {dict}:
            result = self._object(before, after, present)
        elif kinds == {list}:
            result = self._sequence(
                _or(before, []), after, present, partial(self._entry, field=field), field
            )
        elif kinds == {str} and (lines := _as_json_lines(_or(before, ""), after, present)):
            result = _spelt_as_lines(self.value(*lines, field), present, _or(before, ""))
        elif kinds == {str} and embedded_json(after) and embedded_json(present) is not None:
            result = self._embedded(before, after, present, field)
        elif kinds == {str}:
            result = self._text(_or(before, ""), after, present)
        else:
            return self._atom(before, after, present, field)
        is_emptied = before is ABSENT and result != present and not _says(result, field)
        return ABSENT if is_emptied else result

    def _embedded(self, before: Any, after: str, present: str, field: str) -> Any:
        """Edit JSON that is kept as text by its entries, so that it is still JSON afterwards."""
        was, now = ABSENT if before is ABSENT else _parsed(before), embedded_json(present)
        result = self.value(was, embedded_json(after), now, field)
        if result is ABSENT:
            return before
        return present if result == now else _spelt_like(result, present)

    def _atom(self, before: Any, after: Any, present: Any, field: str = "") -> Any:
        is_unchanged = _key(after) == _key(present)
        return before if is_unchanged and self._holds_bad(after, field) else present

    def _holds_bad(self, item: Any, field: str) -> bool:
        """Say whether an item holds a bad statement. A number's statement includes its `field`."""
        return self._bad is None or not self._bad.isdisjoint(_wordings(_under(field, item)))

    def _object(self, before: Any, after: dict[str, Any], present: dict[str, Any]) -> Any:
        result = {}
        for name in present | _or(before, {}):
            was, became, now = (
                _or(each, {}).get(name, ABSENT) for each in (before, after, present)
            )
            # A label is removed only with the whole object.
            if before is ABSENT and _is_label(now, name):
                result[name] = now
            elif (item := self.value(was, became, now, name)) is not ABSENT:
                result[name] = item
            elif before is ABSENT and isinstance(now, list | dict):
                result[name] = type(now)()
        return result

    def _entry(self, before: Any, after: Any, present: Any, field: str) -> Any:
        """Revert one entry of a list.

        An added entry that would lose a field is removed whole, because a partial entry could break
        the program that reads it.
        """
        result = self.value(before, after, present, field)
        if before is ABSENT and isinstance(result, dict) and result.keys() != present.keys():
            if self._bad is None and _key(after) != _key(present):
                raise RevertConflict(_spelt(after), _spelt(present))
            return ABSENT
        return result

    def _text(self, before: str, after: str, present: str) -> str:
        """Revert a text line by line, keeping its byte order mark and line endings."""
        old, new, now = _lines(before), _lines(after), _lines(present)
        lines = self._sequence(old, new, now, self._line)
        # Restore the final line break, unless someone has changed the end of the text since.
        is_edits = self._bad is None and new[-1:] == now[-1:] and _is_ended(new) == _is_ended(now)
        mark = BYTE_ORDER_MARK * present.startswith(BYTE_ORDER_MARK)
        return mark + _joined(
            lines, _ends(now) or _ends(old), _is_ended(old if is_edits and old else now)
        )

    def _line(self, before: Any, after: str, present: "_TextLine") -> Any:
        # Such as a time stamp that has changed since.
        if before is not ABSENT and _is_label(after, ""):
            return present
        mark, now = _pieces(present)
        kept = self._sequence(_pieces(_or(before, ""))[1], _pieces(after)[1], now, self._atom)
        if kept == now or not kept:
            return present if kept else ABSENT
        spaced = (piece if piece.endswith(_UNSPACED_STOPS) else f"{piece} " for piece in kept)
        text = mark + "".join(spaced).rstrip() + present[len(present.rstrip()) :]
        return _TextLine(text, present.end)

    def _sequence(
        self,
        before: list[Any],
        after: list[Any],
        present: list[Any],
        nested: _Nested,
        field: str = "",
    ) -> list[Any]:
        merge = _Merge(after, present)
        for hunk in hunks([*map(_raw, before)], [*map(_raw, after)]):
            removed, added = [before[at] for at in hunk.old], list(hunk.new)
            if self._bad is not None:  # what the edit only formatted anew stays as it is
                if not any(self._holds_bad(after[at], field) for at in added):
                    continue
                same = {*map(_key, removed)} & {_key(after[at]) for at in added}
                removed = [item for item in removed if _key(item) not in same]
                added = [at for at in added if _key(after[at]) not in same]
            is_undone = not added
            for at in added:
                is_undone |= self._item(merge, at, removed, nested, field)
            if is_undone:
                merge.put_back(removed, hunk)
        return merge.result(before)

    def _item(
        self, merge: "_Merge", at: int, removed: list[Any], nested: _Nested, field: str
    ) -> bool:
        """Revert an item that the edit added, and say whether its place is now empty.

        The item that it replaced is taken off `removed`, unless that item has to be put back.
        """
        item, place = merge.after[at], merge.places.get(at)
        if self._bad is None and place is not None:
            merge.items[place] = ABSENT
            return True
        was = _closest(item, enumerate(removed))
        if place is None:
            place = _closest(item, merge.added_since())
        if not self._holds_bad(item, field) or place is None:
            is_deleted = place is None and self._holds_bad(item, field) and not merge.is_taken(at)
            if was is not None and not (is_deleted and _key(removed[was]) != _key(item)):
                del removed[was]
            return is_deleted
        is_all_bad = self._bad is None or _wordings(_under(field, item)) <= self._bad
        if was is None and is_all_bad and len(removed) == 1 and isinstance(item, str):
            was = 0 if isinstance(removed[0], str) else None
        before = ABSENT if was is None else removed.pop(was)
        merge.items[place] = nested(before, item, merge.items[place])
        return merge.items[place] is ABSENT or was is not None or is_all_bad


class _Merge:
    """The present sequence while it is being changed, aligned with the one that the edit left."""

    def __init__(self, after: list[Any], present: list[Any]) -> None:
        self.after, self.items = after, list(present)
        self._in_place = dict(pairs([*map(_raw, after)], [*map(_raw, present)]))
        self._new = dict.fromkeys(sorted(set(range(len(present))) - {*self._in_place.values()}))
        #: Where each item of `after` is now, even if it was moved or formatted anew.
        self.places = dict(self._in_place)
        by_key = {_key(present[place]): place for place in self._new}
        for at, item in enumerate(after):
            if at not in self.places and (key := _key(item)) and key in by_key:
                self.places[at] = by_key.pop(key)
                del self._new[self.places[at]]
        self._put_back: dict[int, list[Any]] = {}

    def added_since(self) -> Iterable[tuple[int, Any]]:
        return ((place, self.items[place]) for place in self._new)

    def _place_after(self, at: int) -> int:
        """Return the position in the present just after the nearest earlier item still in place."""
        earlier = (each for each in range(at - 1, -1, -1) if each in self._in_place)
        return next((self._in_place[each] + 1 for each in earlier), 0)

    def is_taken(self, at: int) -> bool:
        """Say whether a later edit put something where this item of `after` stood."""
        return self._place_after(at) in self._new

    def put_back(self, items: list[Any], hunk: Hunk) -> None:
        own = (self._in_place[at] for at in hunk.new if at in self._in_place)
        place = next(own, self._place_after(hunk.new.start))
        self._put_back.setdefault(place, []).extend(items)

    def result(self, before: list[Any]) -> list[Any]:
        """Return the merged sequence.

        An item that someone has already restored is not added twice.
        """
        lacking: Counter[tuple[object, ...]] = Counter()
        if any(self._put_back.values()):
            lacking = Counter(map(_key, before)) - Counter(map(_key, self.items))
        merged = []
        for place, item in enumerate([*self.items, ABSENT]):
            for old in self._put_back.get(place, ()):
                if not (key := _key(old)) or lacking[key] > 0:
                    lacking[key] -= 1
                    merged.append(old)
            if item is not ABSENT:
                merged.append(item)
        return merged


def _closest(item: Any, others: Iterable[tuple[int, Any]]) -> int | None:
    """Return the position of the item in `others` that is most likely an edit of this one."""
    words, best, found = Text(_statements(item)).words, 0.0, None
    for position, other in others:
        theirs = Text(_statements(other)).words
        shared = len(words & theirs)
        share = shared / len(words | theirs) if shared else 0.0
        if share > best and 2 * shared >= min(len(words), len(theirs)):
            best, found = share, position
    return found


def _or(value: Any, default: Any) -> Any:
    return default if value is ABSENT else value


def _plain(value: Any) -> Any:
    return _or(value, None)


def _raw(item: Any) -> object:
    """Return a key for comparing items exactly, since Python takes `True` to equal `1`."""
    return item if item is ABSENT or isinstance(item, str) else (json.dumps(item, sort_keys=True),)


def _spelt(item: Any) -> str:
    return json.dumps(item, ensure_ascii=False)


def _statements(item: Any) -> list[PlacedSentence]:
    return Text.of_data(_plain(item)).statements


def _under(field: str, item: Any) -> list[PlacedSentence]:
    """Return the statements of an item in a field, leaving out any that the field's name makes."""
    return [each for each in _statements({field: item}) if each.path]


def _parsed(text: str) -> Any:
    try:
        return json.loads(text.removeprefix(BYTE_ORDER_MARK))
    except ValueError:
        return ABSENT


def _as_json_lines(before: str, after: str, present: str) -> tuple[Any, Any, Any] | None:
    """Return three versions of a text as lists, if they are JSON Lines and one has several."""
    was, became, now = versions = json_lines(before), json_lines(after), json_lines(present)
    if was is None or became is None or now is None:
        return None
    return versions if max(len(was), len(became), len(now)) > 1 else None


def _spelt_as_lines(items: Any, present: str, before: str) -> str:
    """Write objects as JSON Lines. A line that either text already has is kept as it is."""
    lines = [*lines_of_json(before), *lines_of_json(present)]
    known = {repr(json.loads(line)): line for line in lines}
    spelt = [known.get(repr(each)) or _spelt_like(each, lines[-1]) for each in _or(items, [])]
    model = present if present.strip() else before
    start = BYTE_ORDER_MARK * model.startswith(BYTE_ORDER_MARK)
    end = model[len(model.rstrip()) :] if spelt else ""
    return start + ("\r\n" if "\r\n" in model else "\n").join(spelt) + end


def _spelt_like(data: Any, model: str) -> str:
    """Write JSON with the indentation, escapes and line ends that another text of JSON has."""
    body = model.removeprefix(BYTE_ORDER_MARK).strip()
    start = model.index(body)
    indent = _INDENT.match(body)
    is_spaced = bool(indent) or '": ' in body or '", ' in body
    separators = ("," if indent or not is_spaced else ", ", ": " if is_spaced else ":")
    spelt = json.dumps(
        data, indent=indent and indent[1], separators=separators, ensure_ascii=body.isascii()
    )
    spelt = spelt.replace("\n", "\r\n") if "\r\n" in body else spelt
    return model[:start] + spelt + model[start + len(body) :]


def _wordings(statements: Iterable[PlacedSentence]) -> set[Wording]:
    return {wording_of(statement.sentence) for statement in statements}


def _key(item: Any) -> tuple[object, ...]:
    """Return what an item says, without its formatting and label fields such as `kind`."""
    return tuple(claim_of(each) for each in _statements(item) if not each.is_label)


def _says(item: Any, field: str) -> bool:
    return any(not each.is_label for each in _statements({field: item}))


def _is_label(item: Any, field: str) -> bool:
    statements = () if isinstance(item, list | dict) else _under(field, _plain(item))
    return bool(statements) and all(each.is_label for each in statements)


def _is_telling(sentence: Sentence) -> bool:
    return len(sentence.words) >= _TELLING_WORDS or any(map(is_identifier, sentence.words))


class _TextLine(str):
    """A line of text. Its ending is kept in `end`, so that comparisons ignore it."""

    end: str

    def __new__(cls, text: str, end: str) -> "_TextLine":
        line = super().__new__(cls, text)
        line.end = end
        return line


def _lines(text: str) -> list[_TextLine]:
    *parts, last = _LINE_END.split(text.removeprefix(BYTE_ORDER_MARK))
    lines = list(map(_TextLine, parts[::2], parts[1::2]))
    return [*lines, _TextLine(last, "")] if last else lines


def _ends(lines: list[_TextLine]) -> Counter[str]:
    return Counter(line.end for line in lines if line.end)


def _is_ended(lines: list[_TextLine]) -> bool:
    return bool(lines and lines[-1].end)


def _joined(lines: list[_TextLine], kinds: Counter[str], has_final_end: bool) -> str:
    """Join lines with the text's kind of line end. If it mixes `kinds`, each line keeps its own."""
    usual = max(kinds, key=kinds.__getitem__, default="\n")
    ends = [line.end if len(kinds) > 1 and line.end else usual for line in lines]
    if ends and not has_final_end:
        ends[-1] = ""
    return "".join(line + end for line, end in zip(lines, ends, strict=True))


def _pieces(line: str) -> tuple[str, list[str]]:
    """Return a line's indentation and bullet, and its sentences with any signs between them."""
    mark = LINE_MARK.match(line)
    start = mark.end() if mark else 0
    rest, cuts, at = line[start:], [], 0
    for sentence in sentences_in(rest):
        cuts.append(at := rest.index(sentence.text, at))
        at += len(sentence.text)
    bounds = zip([0, *cuts[1:]], [*cuts[1:], len(rest)], strict=True)
    return line[:start], [rest[a:b].strip() for a, b in bounds if rest[a:b].strip()]

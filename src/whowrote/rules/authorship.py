"""Finds the revision that introduced each statement of a record, as `git blame` does for lines.

A statement keeps its author when it is moved, renumbered, wrapped anew, or given other bullets,
emphasis, spacing or letter case. Any change to its words, figures or signs makes it a new one.
"""

import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from whowrote.evidence.content import json_of, texts_of
from whowrote.evidence.escapes import embedded_json
from whowrote.evidence.events import Content
from whowrote.rules.statements import PlacedSentence, Sentence, Text
from whowrote.rules.words import tokens_of

#: What a sentence says, without its formatting.
Wording = tuple[str, ...]
#: A statement's wording, with the names of the JSON fields that lead to it.
Claim = tuple[tuple[str, ...], Wording]

#: Indentation, and the mark of a quotation, a heading or a list's item.
LINE_MARK = re.compile(r"\s*(?:(?:[>*+\-\u2022]|#{1,6}|\d{1,3}[.)])\s+)*")
_SIGNS = re.compile(
    r"&&|\|\||!=|[<>=+%$\xa2-\xa5\u20a0-\u20bf\u2260-\u2265\u2600-\u27bf\U0001f300-\U0001faff]"
    r"|(?<!\w)-(?=\d)"
)
#: Matches the start of a JSON string whose text is not itself JSON.
_is_prose = re.compile(r'"(?:\s|\\[nrt])*[^\s\\\[{\ufeff]').match
_JSON_LINE_BREAK = re.compile(r"(?<!\\)\\n")
#: A statement with fewer tokens than this changes its meaning if it moves to another field.
_SELF_CONTAINED = 4
_MOST_DEPTH = 50
_COMPARED_AT_ONCE = 4**7  # characters
#: Queries avoid splitting the whole of a value with more characters than this into statements.
LONG_VALUE = 10_000


def data_of(content: Content | None) -> Any:
    """Return a value as JSON data, and bytes as the text that they spell."""
    is_bytes = content is not None and content.json is not None and content.form == "bytes"
    return texts_of(content)[0] if is_bytes else json_of(content)


@lru_cache(maxsize=1 << 14)
def wording_of(sentence: Sentence) -> Wording:
    mark = LINE_MARK.match(sentence.text)
    text = sentence.text[mark.end() :] if mark else sentence.text
    if not _SIGNS.search(text):
        is_numbered = mark and any(map(str.isdigit, mark[0]))
        return (is_numbered and tokens_of(text)) or sentence.tokens
    pieces = zip(_SIGNS.split(text), [*_SIGNS.findall(text), ""], strict=True)
    return tuple(filter(None, (each for part, sign in pieces for each in (*tokens_of(part), sign))))


def claim_of(statement: PlacedSentence) -> Claim:
    fields = tuple(step for step in statement.path if isinstance(step, str))
    return fields, wording_of(statement.sentence)


def changes(old: Any, new: Any) -> tuple[list[PlacedSentence], list[PlacedSentence]]:
    """Return the statements that were removed between two values, and those that were added.

    Only the lines and leaves that differ are split into statements, so a small change to a long
    document is cheap. The positions in the statements' paths are not those of the whole values.
    """
    went, came = _differences(old, new, _MOST_DEPTH)
    return Text.of_data(went).statements, Text.of_data(came).statements


def added_data(old: Any, new: Any) -> Any:
    """Return the lines, leaves and items of a value that an earlier one did not have."""
    return _differences(old, new, _MOST_DEPTH)[1]


def changes_between(
    old: Content | None, new: Content | None
) -> tuple[list[PlacedSentence], list[PlacedSentence]]:
    """Return the `changes` between two stored values, without decoding the whole of a document."""
    if not (old and new and _is_document(old) and _is_document(new)):
        return changes(data_of(old), data_of(new))
    went, came = _unshared_lines(*_json_middles(old.json or "", new.json or ""))
    return Text.of_data(went).statements, Text.of_data(came).statements


def _is_document(content: Content) -> bool:
    json = content.json or ""
    return (
        is_long(content) and content.form != "bytes" and bool(_is_prose(json)) and json[-1] == '"'
    )


def labels_set(old: Any, new: Any) -> list[PlacedSentence]:
    """Return the label fields, such as `kind`, that an edit set, except time stamps and hashes."""
    went, came = changes(old, new)
    known = {*map(claim_of, went)}
    labels = (each for each in came if each.is_label and not each.is_bookkeeping)
    return [each for each in labels if claim_of(each) not in known]


def is_long(content: Content | None) -> bool:
    return content is not None and len(content.json or "") > LONG_VALUE


def small_edit(old: Content | None, new: Content | None) -> Text | None:
    """If `new` is a small edit of a long `old` value, return the statements that it adds."""
    if not (is_long(old) and new and is_long(new)):
        return None
    went, came = changes_between(old, new)
    is_small = 4 * sum(len(each.sentence.text) for each in came) < len(new.json or "")
    return Text(came).without(Text(went)) if is_small else None


def _differences(old: Any, new: Any, depth: int) -> tuple[Any, Any]:
    old, new = (embedded_json(each) or each if type(each) is str else each for each in (old, new))
    if isinstance(old, str) and isinstance(new, str):
        return _unshared_lines(old, new)
    if isinstance(old, dict) and isinstance(new, dict) and depth:
        fields = {name: _differences(old.get(name), new.get(name), depth - 1) for name in old | new}
        return {name: fields[name][0] for name in old}, {name: fields[name][1] for name in new}
    if isinstance(old, list) and isinstance(new, list):
        items = {repr(item): item for item in (*old, *new)}
        before, after = _unshared([*map(repr, old)], [*map(repr, new)])
        return [items[each] for each in before], [items[each] for each in after]
    return (None, None) if type(old) is type(new) and old == new else (old, new)


def _unshared_lines(old: str, new: str) -> tuple[str, str]:
    start, end = _shared_ends(old, new)
    start = old.rfind("\n", 0, start) + 1
    line_end = old.find("\n", len(old) - end)
    end = len(old) - line_end if line_end >= 0 else 0
    before, after = _unshared(*(each[start : len(each) - end].split("\n") for each in (old, new)))
    return "\n".join(before), "\n".join(after)


def _json_middles(old: str, new: str) -> list[str]:
    """Decode two strings of JSON, leaving out most of the lines that they start and end with."""
    start, end = _shared_ends(old, new)
    # A line break is spelled `\n`. After another backslash, those characters may be something else.
    while (start := old.rfind("\\n", 0, start)) > 0 and old[start - 1] == "\\":
        pass
    line_break = _JSON_LINE_BREAK.search(old, len(old) - end + 1)
    start, end = max(start, 1), len(old) - line_break.start() if line_break else 1
    return [json_of(Content("", f'"{each[start : len(each) - end]}"')) for each in (old, new)]


def _shared_ends(old: str, new: str) -> tuple[int, int]:
    """Return how many characters two texts share at their starts, and then at their ends."""
    size, start, end = min(len(old), len(new)), 0, 0
    step = _COMPARED_AT_ONCE
    while step:
        if start + step <= size and new.startswith(old[start : start + step], start):
            start += step
        else:
            step >>= 2
    step = _COMPARED_AT_ONCE
    while step:
        stop = len(old) - end
        if end + step <= size - start and new.endswith(old[stop - step : stop], 0, len(new) - end):
            end += step
        else:
            step >>= 2
    return start, end


def _unshared(old: list[str], new: list[str]) -> tuple[list[str], list[str]]:
    """Return each list without the items that the other also has, in any position."""
    if set(old).isdisjoint(new):
        return old, new
    return list(_surplus(old, new)), list(_surplus(new, old))


def _surplus(items: list[str], others: list[str]) -> Iterator[str]:
    left = Counter(others)
    for item in items:
        if left.get(item):
            left[item] -= 1
        else:
            yield item


class Introduced(NamedTuple):
    position: int  # among the statements whose authors are sought
    sentence: Sentence  # as the revision that introduced it has it


class Authorship:
    """Walks a record's history backwards from one value, until each statement has its author."""

    def __init__(
        self, value: Content | None, statements: Sequence[PlacedSentence], wanted: Iterable[int]
    ) -> None:
        """Prepare to walk back through a record's history, to find who wrote some statements.

        `statements` are all of the value's, and `wanted` picks some by position.
        """
        self._statements = statements
        claims = [*map(claim_of, statements)]
        self._value, self._counts = value, Counter(claims)
        self._sought: dict[Claim, set[int]] = {}
        self.pending = set(wanted)
        for position in self.pending:
            self._sought.setdefault(claims[position], set()).add(position)

    def step_back(
        self, older: Content | None, *, is_undo: bool = False
    ) -> tuple[list[Introduced], list[PlacedSentence]]:
        """Move to the previous value, and return what the newer one introduced and removed.

        An undo introduces nothing. The walk continues to the revision that first wrote what the
        undo put back.
        """
        went, came = changes_between(older, self._value)
        went_claims, came_claims = [*map(claim_of, went)], [*map(claim_of, came)]
        gone = [claim for claim in went_claims if not self._counts[claim]]
        self._value = older
        self._counts.update(went_claims)
        self._counts.subtract(came_claims)
        new = {
            claim: statement.sentence
            for claim, statement in zip(came_claims, came, strict=True)
            if not self._counts[claim]
        }
        if is_undo:
            return [], went
        found, earlier = list[Introduced](), _earlier_forms(gone, [*new])
        for claim, sentence in new.items():
            positions = self._sought.pop(claim, set()) & self.pending
            for form in earlier.get(claim, ()):
                self._sought.setdefault(form, set()).update(positions)
            if claim not in earlier:
                self.pending -= positions
                found += (Introduced(position, sentence) for position in positions)
        return found, went

    def settle(self, known: Container[Claim]) -> dict[int, list[Claim]]:
        """Stop seeking the statements whose authors are `known` at this point in the history."""
        forms: dict[int, list[Claim]] = {}
        for claim, positions in self._sought.items():
            for position in positions & self.pending:
                forms.setdefault(position, []).append(claim)
        settled = {at: own for at, own in forms.items() if all(each in known for each in own)}
        self.pending -= settled.keys()
        return settled

    def give_up(self) -> list[Introduced]:
        """Stop seeking, and return all that was pending."""
        left, self.pending = self.pending, set()
        return [Introduced(at, self._statements[at].sentence) for at in sorted(left)]


def _earlier_forms(gone: list[Claim], new: list[Claim]) -> dict[Claim, list[Claim]]:
    """Map each new statement that was only moved or re-wrapped to its earlier forms."""
    if not gone:
        return {}
    by_wording = {claim[1]: claim for claim in gone}
    forms = {
        claim: [old]
        for claim in new
        if (old := by_wording.get(claim[1])) and _may_move(old[0], *claim)
    }
    moved = {old for (old,) in forms.values()}
    gone = [claim for claim in gone if claim not in moved]
    return forms | dict(_rewrapped(gone, [claim for claim in new if claim not in forms]))


def _may_move(old_fields: tuple[str, ...], fields: tuple[str, ...], wording: Wording) -> bool:
    is_same_field = not (old_fields and fields) or old_fields[-1] == fields[-1]
    return is_same_field or len(wording) >= _SELF_CONTAINED


def _rewrapped(gone: list[Claim], new: list[Claim]) -> Iterator[tuple[Claim, list[Claim]]]:
    """Yield new statements that only re-wrap removed ones, each with those removed ones.

    They hold the same tokens, with the line breaks in other places.
    """
    starts: dict[tuple[tuple[str, ...], str], list[int]] = {}
    for position, (fields, wording) in enumerate(gone):
        starts.setdefault((fields, wording[0]), []).append(position)
    at = 0
    while at < len(new):
        fields, wording = new[at]
        tries = (
            _same_tokens(gone, start, new, at)
            for start in starts.get((fields, wording[0]), [])[:50]
        )
        overlaps = next(filter(None, tries), [])
        yield from zip(new[at:], overlaps, strict=False) if overlaps else ()
        at += len(overlaps) or 1


def _same_tokens(gone: list[Claim], old: int, new: list[Claim], at: int) -> list[list[Claim]]:
    """Return the old statements that each new one overlaps, or none if their tokens differ.

    The lists are read from positions `old` and `at` until a statement ends in both at once.
    """
    overlaps: list[list[Claim]] = []
    spare: Wording = ()  # tokens of the last old statement that no new one has taken yet
    for position in range(at, len(new)):
        wording, under = new[position][1], [gone[old - 1]] if spare else []
        while len(spare) < len(wording) and old < len(gone):
            under.append(gone[old])
            spare, old = spare + gone[old][1], old + 1
        if spare[: len(wording)] != wording:
            break
        overlaps.append(under)
        if not (spare := spare[len(wording) :]):
            return overlaps
    return []

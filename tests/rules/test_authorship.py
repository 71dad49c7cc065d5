"""Comparing two long documents without decoding them whole."""

import json
import random

import pytest

from whowrote.evidence.events import Content
from whowrote.rules.authorship import LONG_VALUE, changes, changes_between

PIECES = "\n", "\n", "\\", "n", "\\n", '"', " tea ", "née", "\U0001f375", "\r\n", ". ", "- ", "{"


def texts(sides):
    return [sorted(each.sentence.text for each in side) for side in sides]


@pytest.mark.parametrize("start", ["", "\n \n", '{"notes": "'])
def test_the_changes_are_those_between_the_decoded_documents(start):
    chance = random.Random(start)
    filler = f"{'.' * LONG_VALUE}\n"
    for _ in range(150):
        head, went, came, tail = (
            "".join(chance.choices(PIECES, k=chance.randrange(8))) for _ in range(4)
        )
        head, tail = chance.choice([(filler + head, tail), (f"a{head}", tail + filler)])
        old, new = (f"{start}{head}{middle}{tail}" for middle in (went, came))
        is_ascii = chance.random() < 0.5
        stored = (Content("", json.dumps(each, ensure_ascii=is_ascii)) for each in (old, new))
        assert texts(changes_between(*stored)) == texts(changes(old, new)), (went, came)


def test_a_document_that_spells_json_is_compared_field_by_field():
    old, new = (json.dumps({"notes": "." * LONG_VALUE, "drink": it}) for it in ("tea", "coffee"))
    stored = (Content("", json.dumps(f"\n{each}")) for each in (old, new))
    assert texts(changes_between(*stored)) == [["tea"], ["coffee"]]
